"""The derivatives of alpha·a·b + beta·c + bias, which are products too."""

from __future__ import annotations

from typing import Any, TypeAlias

import torch

from .._frameworks import run
from .._gemm import Gemm

Gradient: TypeAlias = torch.Tensor | None

_PRECISION = ("alpha", "tf32", "batch_invariant", "op_class")
"""The options that hold for the backward products too."""


def save(context: Any, gemm: Gemm) -> None:
    """Keeps what `backward` needs. Both operands have at least two axes."""
    context.is_linear, context.options = gemm.is_linear, gemm.options
    context.addends = [None if it is None else (it.shape, it.dtype) for it in (gemm.c, gemm.bias)]
    context.save_for_backward(gemm.a, gemm.b)


def backward(context: Any, gradient: torch.Tensor, needs: tuple[bool, ...]) -> list[Gradient]:
    """Those of a, b, c and the bias, as far as the caller `needs` each."""
    a, b = context.saved_tensors
    options = {name: it for name, it in context.options.items() if name in _PRECISION}
    # An fp8 gradient would have no scales.
    dtype = a.dtype if a.dtype.itemsize > 1 else gradient.dtype

    def product(left: torch.Tensor, right: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
        gemm = Gemm(left.to(dtype), right.to(dtype), False, None, None, None, options)
        return run(gemm, None).sum_to_size(like.shape).to(like.dtype)

    of_a = of_b = None
    with torch.autocast(gradient.device.type, enabled=False):
        if needs[0]:
            of_a = product(gradient, b if context.is_linear else b.mT, a)
        if needs[1]:
            # With one b for the batch, the sum over that is a part of the product.
            x, dy = (it.flatten(0, -2) if b.dim() == 2 else it for it in (a, gradient))
            of_b = product(dy.mT, x, b) if context.is_linear else product(x.mT, dy, b)
    addends: list[Gradient] = []
    for is_needed, addend, factor in zip(
        needs[2:], context.addends, (context.options.get("beta", 1), 1), strict=True
    ):
        total = gradient.sum_to_size(addend[0]).to(addend[1]) if is_needed else None
        addends.append(total if total is None or factor == 1 else factor * total)
    return [of_a, of_b, *addends]
