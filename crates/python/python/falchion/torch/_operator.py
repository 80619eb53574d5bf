"""The product as an operator, for whatever looks at a program's operators: compilers and subclasses."""

from __future__ import annotations

from typing import Any

import torch

from .._gemm import FACTORS, Gemm
from . import _gradients, _launch

torch.library.define(
    "falchion::gemm",
    "(Tensor a, Tensor b, bool is_linear, Tensor? c, Tensor? bias, str? activation, ScalarType dtype,"
    " Tensor? alpha_from, Tensor? beta_from, Tensor? row_scales, Tensor? column_scales, *,"
    " float? alpha=None, float? beta=None, float? slope=None, float[]? clamp=None, bool tf32=False,"
    " bool fast_accumulation=False, bool batch_invariant=False, str? op_class=None,"
    " str? kernel=None, int? split_k=None) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout],
)


def call(gemm: Gemm, dtype: torch.dtype) -> torch.Tensor:
    tensors = {name: it for name, it in gemm.options.items() if isinstance(it, torch.Tensor)}
    others = {name: it for name, it in gemm.options.items() if name not in tensors}
    factors = [tensors.get(name) for name in FACTORS]
    a, b, is_linear, c, bias, activation, _ = gemm
    return torch.ops.falchion.gemm(a, b, is_linear, c, bias, activation, dtype, *factors, **others)


def parsed(arguments: tuple[Any, ...], others: dict[str, Any]) -> tuple[Gemm, torch.dtype]:
    """The inverse of `call`."""
    options = [*others.items(), *zip(FACTORS, arguments[7:], strict=True)]
    given = {name: it for name, it in options if it is not None}
    return Gemm._make((*arguments[:6], given)), arguments[6]


@torch.library.impl("falchion::gemm", ("cpu", "cuda"))
def _run(*arguments: Any, **others: Any) -> torch.Tensor:
    gemm, dtype = parsed(arguments, others)
    return _launch.launch(gemm, _launch.result_of(gemm, dtype))


@torch.library.register_fake("falchion::gemm")
def _describe(*arguments: Any, **others: Any) -> torch.Tensor:
    return _launch.result_of(*parsed(arguments, others))


def _save(
    ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: Any
) -> None:
    gemm, _ = parsed(inputs, keyword_only_inputs)
    is_affine = gemm.activation is None and "clamp" not in gemm.options
    if not is_affine or any(it is not None for it in inputs[7:]):
        raise NotImplementedError("only `falchion.matmul` and `linear` differentiate an epilogue")
    _gradients.save(ctx, gemm)


def _backward(context: Any, gradient: torch.Tensor) -> tuple[_gradients.Gradient, ...]:
    needs = context.needs_input_grad
    a, b, c, bias = _gradients.backward(context, gradient, needs[:2] + needs[3:5])
    return a, b, None, c, bias, *[None] * 6


torch.library.register_autograd("falchion::gemm", _backward, setup_context=_save)
