"""The product as an operator, for whatever looks at a program's operators: compilers and subclasses."""

from __future__ import annotations

from typing import Any

import torch

from .._gemm import FACTORS, Gemm
from . import _gradients, _launch

# DTensor keeps a sharding for each value of the arguments from the first integer on, so `dtype` comes early.
torch.library.define(
    "falchion::gemm",
    "(Tensor a, Tensor b, ScalarType dtype, bool is_linear, Tensor? c, Tensor? bias,"
    " str? activation, float? least, float? most, Tensor? alpha_from, Tensor? beta_from,"
    " Tensor? row_scales, Tensor? column_scales, *,"
    " float? alpha=None, float? beta=None, float? slope=None, bool tf32=False,"
    " bool fast_accumulation=False, bool batch_invariant=False, str? op_class=None,"
    " str? kernel=None, int? split_k=None, int? cluster_split_k=None, bool stream_k=False,"
    " int[]? tiling=None, bool fast_f32=False) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout],
)


def call(gemm: Gemm, dtype: torch.dtype) -> torch.Tensor:
    tensors = {name: it for name, it in gemm.options.items() if isinstance(it, torch.Tensor)}
    others = {name: it for name, it in gemm.options.items() if name not in tensors}
    least, most = others.pop("clamp", (None, None))
    factors = [tensors.get(name) for name in FACTORS]
    a, b, is_linear, c, bias, activation, _ = gemm
    return torch.ops.falchion.gemm(
        a, b, dtype, is_linear, c, bias, activation, least, most, *factors, **others
    )


def parsed(arguments: tuple[Any, ...], others: dict[str, Any]) -> tuple[Gemm, torch.dtype]:
    """The inverse of `call`."""
    a, b, dtype, is_linear, c, bias, activation, least, most, *factors = arguments
    clamp = None if least is None else (least, most)
    options = [*others.items(), ("clamp", clamp), *zip(FACTORS, factors, strict=True)]
    given = {name: it for name, it in options if it is not None}
    return Gemm(a, b, is_linear, c, bias, activation, given), dtype


@torch.library.impl("falchion::gemm", ("cpu", "cuda"))
def _run(*arguments: Any, **others: Any) -> torch.Tensor:
    return _launch.product(*parsed(arguments, others))


@torch.library.register_fake("falchion::gemm")
def _describe(*arguments: Any, **others: Any) -> torch.Tensor:
    gemm, dtype = parsed(arguments, others)
    # One meta tensor among real ones is enough to bring a call here.
    (first, a), (second, b), *_ = gemm.arrays().items()
    for name, it in gemm.arrays().items():
        if it.device != a.device:
            raise ValueError(f"`{first}` is on {a.device}, and `{name}` is on {it.device}")
    torch._check_value(
        min(a.dim(), b.dim()) > 0
        and a.shape[-1] == b.shape[-1 if gemm.is_linear or b.dim() == 1 else -2],
        lambda: f"`{first}` has shape {tuple(a.shape)} and `{second}` has shape {tuple(b.shape)}",
    )
    return _launch.result_of(gemm, dtype)


def _save(
    ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: Any
) -> None:
    gemm, _ = parsed(inputs, keyword_only_inputs)
    is_affine = gemm.activation is None and "clamp" not in gemm.options
    if not is_affine or any(it is not None for it in inputs[9:]):
        raise NotImplementedError("under `torch.func`, only an affine epilogue has gradients")
    _gradients.save(ctx, gemm)


def _backward(context: Any, gradient: torch.Tensor) -> tuple[_gradients.Gradient, ...]:
    needs = context.needs_input_grad
    a, b, c, bias = _gradients.backward(context, gradient, needs[:2] + needs[4:6])
    return a, b, None, None, c, bias, *[None] * 7


torch.library.register_autograd("falchion::gemm", _backward, setup_context=_save)
