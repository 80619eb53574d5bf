"""A call that needs gradients: its affine part, and PyTorch's own operators for the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .._frameworks import run
from .._gemm import FACTORS, Gemm
from . import _gradients, _launch

Affine = Callable[[Gemm, torch.dtype], torch.Tensor]

_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu-tanh": lambda it: functional.gelu(it, approximate="tanh"),
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "tanh": torch.tanh,
}


class _Affine(torch.autograd.Function):
    """As the operator, in a fraction of the host's time."""

    @staticmethod
    def forward(context: Any, *arguments: Any) -> torch.Tensor:
        # The first four are the tensors again, where autograd sees them.
        gemm, dtype = arguments[4:]
        _gradients.save(context, gemm)
        context.save_for_forward(gemm.a, gemm.b)
        context.dtype = dtype
        return _launch.product(gemm, dtype)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[_gradients.Gradient, ...]:
        return *_gradients.backward(context, gradient, context.needs_input_grad[:4]), None, None

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> torch.Tensor:
        (a, b), (of_a, of_b, of_c, of_bias) = context.saved_tensors, tangents[:4]
        options = context.options | {"dtype": context.dtype}
        first = run(Gemm(of_a, b, context.is_linear, of_c, of_bias, None, options), None)
        return run(Gemm(a, of_b, context.is_linear, first, None, None, options | {"beta": 1}), None)


def eager_affine(gemm: Gemm, dtype: torch.dtype) -> torch.Tensor:
    return _Affine.apply(gemm.a, gemm.b, gemm.c, gemm.bias, gemm, dtype)


def differentiable(gemm: Gemm, dtype: torch.dtype, affine: Affine) -> torch.Tensor:
    """The gradient of an activation needs its input, so that is stored and rounded, as in PyTorch."""
    options = {name: it for name, it in gemm.options.items() if name not in ("slope", "clamp")}
    linear = gemm._replace(activation=None, options=options)
    is_plain = gemm.a.dim() > 1 and gemm.b.dim() > 1
    if is_plain and not any(isinstance(options.get(name), torch.Tensor) for name in FACTORS):
        result = affine(linear, dtype)
    else:
        result = _term_by_term(linear, dtype, affine)
    if gemm.activation == "leaky-relu":
        result = functional.leaky_relu(result, gemm.options.get("slope", 0.01))
    elif gemm.activation is not None:
        result = _ACTIVATIONS[gemm.activation](result)
    return result.clamp(*gemm.options["clamp"]) if "clamp" in gemm.options else result


def _term_by_term(gemm: Gemm, dtype: torch.dtype, affine: Affine) -> torch.Tensor:
    a, b, is_linear, c, bias, _, options = gemm
    a = a.unsqueeze(0) if a.dim() == 1 else a
    b = b.unsqueeze(0 if is_linear else 1) if b.dim() == 1 else b
    rest = {name: it for name, it in options.items() if name not in FACTORS}
    wide = torch.promote_types(dtype, torch.float32)
    result = affine(Gemm(a, b, is_linear, None, None, None, rest), wide).reshape(gemm.shape())
    for name in ("alpha", "row_scales", "column_scales"):
        result = result * options[name] if name in options else result
    if c is not None:
        beta = options.get("beta", 1)
        beta = beta if isinstance(beta, torch.Tensor) else result.new_full((), beta)
        # As in the kernel, a beta of zero hides a NaN.
        result = result + beta * torch.where((beta == 0) & ~c.isfinite(), 0, c).to(wide)
    return (result if bias is None else result + bias).to(dtype)
