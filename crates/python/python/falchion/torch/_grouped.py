"""The grouped product as an operator, with its gradients."""

from typing import Any

import torch
from torch import Tensor

from .. import _grouped
from .._arguments import arrays
from . import _dispatch
from ._direct import PLAIN, is_observed


def autocast(device: str, *arguments: Any) -> list[Any]:
    dtype = (
        torch.get_autocast_dtype(device)
        if device != "meta" and torch.is_autocast_enabled(device)
        else None
    )
    return [
        it.to(dtype) if dtype and isinstance(it, Tensor) and it.dtype in _dispatch.AUTOCAST else it
        for it in arguments
    ]


def are_dense(*arguments: Any) -> bool:
    """If not, it raises unless the call can do without an operator."""
    tensors = [array for it in arguments if it is not None for array in arrays(it)]
    # An operator would drop the tangent, and say nothing.
    if _dispatch.has_tangent(tensors):
        raise NotImplementedError(
            "groups, experts and attention have no derivative in forward mode"
        )
    if all(it is None or isinstance(it, Tensor) for it in arguments):
        return True
    if torch.is_grad_enabled() and any(it.requires_grad for it in tensors):
        raise TypeError("a quantised product has no gradient: use `torch.no_grad()`")
    if is_observed() or any(type(it) not in PLAIN for it in tensors):
        raise TypeError("a quantised operand needs plain tensors, and cannot be traced")
    return False


def grouped_matmul(a: Any, b: Any, ends: Tensor, bias: Tensor | None) -> Any:
    a, b = autocast(ends.device.type, a, b)
    if are_dense(a, b, bias):
        return _product(a, b, ends, bias)
    return _grouped.launch_grouped(_dispatch, a, b, ends, bias)


@torch.library.custom_op("falchion::grouped_matmul", mutates_args=())
def _product(a: Tensor, b: Tensor, ends: Tensor, bias: Tensor | None) -> Tensor:
    return _grouped.launch_grouped(_dispatch, a, b, ends, bias)


@_product.register_fake
def _(a: Tensor, b: Tensor, ends: Tensor, bias: Tensor | None) -> Tensor:
    return _grouped.empty_product(_dispatch, a, b, ends)


def _product_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (a, b, ends, bias), (needs_a, needs_b, _, needs_bias) = ctx.saved_tensors, ctx.needs_input_grad
    has_ragged_rows, of_a, of_b, of_bias = b.dim() == 3, None, None, None
    if needs_a:
        of_a = (
            _product(gradient, b.mT, ends, None)
            if has_ragged_rows
            else _product(b, gradient.mT, ends, None).T
        )
    if needs_b:
        of_b = _product(a.T, gradient, ends, None)
    if needs_bias:
        ones = gradient.new_ones(1, gradient.shape[0])
        of_each = _product(ones, gradient, ends, None) if has_ragged_rows else gradient
        of_bias = of_each.sum(1 if bias.dim() == 2 else (0, 1), dtype=torch.float32).to(bias.dtype)
    return of_a, of_b, None, of_bias


def save_inputs(ctx: Any, inputs: tuple[Tensor | None, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


_product.register_autograd(_product_backward, setup_context=save_inputs)
