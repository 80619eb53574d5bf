"""Grouped products and the mixture-of-experts layer as operators, with their gradients."""

from typing import Any

import torch
from torch import Tensor

from .. import _grouped
from . import _dispatch
from ._direct import PLAIN, is_observed


def _autocast(device: str, *arguments: Any) -> list[Any]:
    dtype = (
        torch.get_autocast_dtype(device)
        if device != "meta" and torch.is_autocast_enabled(device)
        else None
    )
    return [
        it.to(dtype) if dtype and isinstance(it, Tensor) and it.dtype in _dispatch.AUTOCAST else it
        for it in arguments
    ]


def _are_dense(*arguments: Any) -> bool:
    """If not, it raises unless the call can do without an operator."""
    if all(it is None or isinstance(it, Tensor) for it in arguments):
        return True
    tensors = [array for it in arguments if it is not None for array in _grouped.arrays(it)]
    if torch.is_grad_enabled() and any(it.requires_grad for it in tensors):
        raise TypeError("a quantised product has no gradient: use `torch.no_grad()`")
    if is_observed() or any(type(it) not in PLAIN for it in tensors):
        raise TypeError("a quantised operand needs plain tensors, and cannot be traced")
    return False


def grouped_matmul(a: Any, b: Any, ends: Tensor, bias: Tensor | None) -> Any:
    a, b = _autocast(ends.device.type, a, b)
    if _are_dense(a, b, bias):
        return _product(a, b, ends, bias)
    return _grouped.launch_grouped(_dispatch, a, b, ends, bias)


def moe(x: Tensor, gate_up: Any, down: Any, chosen: Tensor, weights: Tensor) -> Any:
    arguments = (*_autocast(x.device.type, x, gate_up, down), chosen, weights)
    return (
        _layer(*arguments) if _are_dense(*arguments) else _grouped.launch_moe(_dispatch, *arguments)
    )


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


@torch.library.custom_op("falchion::moe", mutates_args=())
def _layer(x: Tensor, gate_up: Tensor, down: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    return _grouped.launch_moe(_dispatch, x, gate_up, down, chosen, weights)


@_layer.register_fake
def _(x: Tensor, *_: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def _empty_gradients(arguments: list[Tensor], needs: list[bool]) -> list[Tensor]:
    x, gate_up, down, _, weights, _ = arguments
    all = zip((x, gate_up, down, weights), needs, strict=True)
    return [it.new_empty(it.shape) for it, is_needed in all if is_needed]


def _in_place(gradients: list[Tensor], needs: list[bool]) -> list[Tensor | None]:
    given = iter(gradients)
    return [next(given) if it else None for it in needs]


@torch.library.custom_op("falchion::moe_backward", mutates_args=())
def _layer_gradients(arguments: list[Tensor], needs: list[bool]) -> list[Tensor]:
    gradients = _empty_gradients(arguments, needs)
    _grouped.launch_moe_backward(_dispatch, _in_place(gradients, needs), *arguments)
    return gradients


def _layer_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    needs = [*ctx.needs_input_grad[:3], ctx.needs_input_grad[4]]
    *first, weights = _in_place(_layer_gradients([*ctx.saved_tensors, gradient], needs), needs)
    return *first, None, weights


def _save(ctx: Any, inputs: tuple[Tensor | None, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


_layer_gradients.register_fake(_empty_gradients)
_product.register_autograd(_product_backward, setup_context=_save)
_layer.register_autograd(_layer_backward, setup_context=_save)
