"""The derivatives of alpha·a·b + beta·c + bias, which are products too."""

from __future__ import annotations

from typing import Any, TypeAlias

import torch

from .._functions import linear, matmul
from .._gemm import Gemm

Gradient: TypeAlias = torch.Tensor | None

_PRECISION = ("alpha", "tf32", "fast_f32", "batch_invariant")
"""The options that hold for the backward products too."""


def save(context: Any, gemm: Gemm) -> None:
    """Keeps what `backward` needs. Both operands have at least two axes."""
    context.is_linear, context.options = gemm.is_linear, gemm.options
    context.kinds = [
        None if it is None else (it.shape, it.dtype) for it in (gemm.a, gemm.b, gemm.c, gemm.bias)
    ]
    context.is_b_transposed = gemm.b.stride(-1) > gemm.b.stride(-2)
    # Each operand is needed only for the other's gradient, so a frozen layer keeps no activations.
    of_a, of_b = context.needs_input_grad[:2]
    context.save_for_backward(gemm.a if of_b else None, gemm.b if of_a else None)


def backward(context: Any, gradient: torch.Tensor, needs: tuple[bool, ...]) -> list[Gradient]:
    """Those of a, b, c and the bias, as far as the caller `needs` each."""
    # That of a complex operand is conjugated, as PyTorch defines it.
    saved: list[Any] = [it if it is None else it.conj() for it in context.saved_tensors]
    a, b = saved
    options = {name: it for name, it in context.options.items() if name in _PRECISION}
    dtype = _type_of_products(context.kinds[0][1], gradient.dtype)

    def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        left, right = left.to(dtype), right.to(dtype)
        # Of the two, `linear` takes less of the host's time.
        return (
            linear(left, right.mT, **options)
            if right.dim() == 2
            else matmul(left, right, **options)
        )

    whole: list[Gradient] = [None, None, None, gradient if needs[3] else None]
    with torch._C._DisableAutocast():
        if needs[0]:
            whole[0] = product(gradient, b if context.is_linear else b.mT)
        if needs[1]:
            # With one b for the batch, the sum over that is a part of the product.
            x, dy = (
                it.flatten(0, -2) if len(context.kinds[1][0]) == 2 else it for it in (a, gradient)
            )
            left, right = (dy, x) if context.is_linear else (x, dy)
            # PyTorch would copy a gradient that does not lie as its parameter does.
            whole[1] = (
                product(right.mT, left).mT if context.is_b_transposed else product(left.mT, right)
            )
    if needs[2]:
        beta = context.options.get("beta", 1)
        whole[2] = gradient if beta == 1 else beta * gradient
    pairs = zip(whole, context.kinds, strict=True)
    return [None if it is None else it.sum_to_size(kind[0]).to(kind[1]) for it, kind in pairs]


def _type_of_products(operands: torch.dtype, gradient: torch.dtype) -> torch.dtype:
    """One that has the range of both."""
    if operands.itemsize == 1:
        return gradient
    return torch.promote_types(operands, gradient) if operands == torch.float16 else operands
