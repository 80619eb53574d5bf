"""The mixture-of-experts layer as operators, with its gradients.

Training takes it in two halves, so that autograd frees what one has kept before the other needs room.
"""

from typing import Any

import torch
from torch import Tensor

from .._grouped import launch_moe, launch_moe_stage
from . import _dispatch
from ._grouped import are_dense, autocast, save_inputs

Gradients = tuple[Tensor | None, ...]


def moe(x: Tensor, gate_up: Any, down: Any, chosen: Tensor, weights: Tensor) -> Any:
    layer = (*autocast(x.device.type, x, gate_up, down), chosen, weights)
    if not are_dense(*layer):
        return launch_moe(_dispatch, *layer)
    if not (torch.is_grad_enabled() and any(it.requires_grad for it in layer)):
        return _whole(*layer)
    x, gate_up, down, _, weights = layer
    products = _gate_up(x, gate_up, down.detach(), chosen, weights.detach())
    return _down(x.detach(), gate_up.detach(), down, chosen, weights, products)


@torch.library.custom_op("falchion::moe", mutates_args=())
def _whole(x: Tensor, gate_up: Tensor, down: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    return launch_moe(_dispatch, x, gate_up, down, chosen, weights)


@torch.library.custom_op("falchion::moe_gate_up", mutates_args=())
def _gate_up(x: Tensor, gate_up: Tensor, down: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    layer = (x, gate_up, down, chosen, weights)
    launch_moe_stage(_dispatch, "gate_up", layer, (), [products := _empty_products(*layer)])
    return products


@torch.library.custom_op("falchion::moe_down", mutates_args=())
def _down(
    x: Tensor, gate_up: Tensor, down: Tensor, chosen: Tensor, weights: Tensor, products: Tensor
) -> Tensor:
    layer = (x, gate_up, down, chosen, weights)
    launch_moe_stage(_dispatch, "down", layer, [products], [y := _empty_like(x)])
    return y


@torch.library.custom_op("falchion::moe_backward", mutates_args=())
def _backward(
    stage: str, tensors: list[Tensor], wanted: list[int], places: list[int]
) -> list[Tensor]:
    """The `tensors` are the layer's and then those that the `stage` reads.

    It can write the gradients of those at some `places`, and gives the `wanted` ones.
    """
    gradients = dict(zip(wanted, _empty_gradients(stage, tensors, wanted, places), strict=True))
    launch_moe_stage(_dispatch, stage, tensors[:5], tensors[5:], [*map(gradients.get, places)])
    return [*gradients.values()]


def _empty_like(tensor: Tensor, *_: Tensor) -> Tensor:
    return tensor.new_empty(tensor.shape)


def _empty_products(x: Tensor, gate_up: Tensor, down: Tensor, chosen: Tensor, _: Tensor) -> Tensor:
    return x.new_empty(chosen.numel(), gate_up.shape[1])


def _empty_gradients(
    stage: str, tensors: list[Tensor], wanted: list[int], places: list[int]
) -> list[Tensor]:
    return [_empty_like(tensors[it]) for it in wanted]


def _gradients(
    stage: str, tensors: list[Tensor], needs: tuple[bool, ...], places: list[int]
) -> Gradients:
    wanted = [it for it in places if needs[it]]
    gradients = dict(zip(wanted, _backward(stage, tensors, wanted, places), strict=True))
    return tuple(map(gradients.get, range(len(needs))))


def _gate_up_backward(ctx: Any, of_products: Tensor) -> Gradients:
    tensors = [*ctx.saved_tensors, of_products]
    return _gradients("gate_up_backward", tensors, ctx.needs_input_grad, [0, 1])


def _down_backward(ctx: Any, of_y: Tensor) -> Gradients:
    needs = (*ctx.needs_input_grad[:5], True)
    return _gradients("down_backward", [*ctx.saved_tensors, of_y], needs, [5, 2, 4])


def _whole_backward(ctx: Any, of_y: Tensor) -> Gradients:
    """For a graph that was traced without gradients, and so has not kept the products."""
    layer, needs = ctx.saved_tensors, ctx.needs_input_grad
    tensors = [*layer, _gate_up(*layer), of_y]
    *second, of_products = _gradients("down_backward", tensors, (*needs, True), [5, 2, 4])
    first = _gradients("gate_up_backward", [*layer, of_products], needs, [0, 1])
    return (*first[:2], *second[2:])


def _refuse(ctx: Any, *_: Any) -> Gradients:
    raise NotImplementedError("the layer of experts has no second derivatives")


_backward.register_fake(_empty_gradients)
_backward.register_autograd(_refuse)
for _operator, _fake, _formula in (
    (_whole, _empty_like, _whole_backward),
    (_gate_up, _empty_products, _gate_up_backward),
    (_down, _empty_like, _down_backward),
):
    _operator.register_fake(_fake)
    _operator.register_autograd(_formula, setup_context=save_inputs)
