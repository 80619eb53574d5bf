"""Attention as an operator, which refuses to give a gradient."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from .. import _attention
from . import _dispatch
from ._direct import PLAIN, is_observed
from ._grouped import are_dense, autocast


def attention(arrays: list[Any], settings: _attention.Settings) -> list[Tensor]:
    arrays[:3] = autocast(arrays[0].device.type, *arrays[:3])
    are_dense(*arrays)
    is_tracked = torch.is_grad_enabled() and any(it.requires_grad for it in arrays[:3])
    if is_tracked and torch._C._are_functorch_transforms_active():
        _refuse()
    is_plain = all(it is None or (type(it) in PLAIN and not it.is_meta) for it in arrays)
    if torch.compiler.is_compiling() or is_tracked or is_observed() or not is_plain:
        results: list[Tensor] = _operator(*arrays, *settings)
        return results
    return _attention.launch(_dispatch, arrays, settings)


_SCHEMA = (
    "(Tensor q, Tensor k, Tensor v, Tensor? key_lengths, Tensor? left_padding, Tensor? page_table, "
    "Tensor? query_offsets, Tensor? key_offsets, bool causal, float? scale, int? window, "
    "bool log_sum_exp, int? split_keys, str? kernel) -> Tensor[]"
)


@torch.library.custom_op("falchion::attention", mutates_args=(), schema=_SCHEMA)
def _operator(*arguments: Any) -> list[Tensor]:
    settings: Any = arguments[8:]
    return _attention.launch(_dispatch, arguments[:8], settings)


@_operator.register_fake
def _(*arguments: Any) -> list[Tensor]:
    return _attention.empty_results(_dispatch, arguments[0], arguments[11])


# An operator of its own, so that only running the backward pass raises, and not compiling it.
@torch.library.custom_op("falchion::attention_backward", mutates_args=())
def _refusal(gradient: Tensor, shape: list[int]) -> Tensor:
    _refuse()


@_refusal.register_fake
def _(gradient: Tensor, shape: list[int]) -> Tensor:
    return gradient.new_empty(shape)


def _refuse() -> NoReturn:
    raise NotImplementedError(
        "`falchion.attention` has no gradient: train with `scaled_dot_product_attention`"
    )


def _keep_shapes(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.shapes = [it.shape for it in inputs[:3]]


def _backward(ctx: Any, gradients: list[Tensor]) -> tuple[Tensor | None, ...]:
    return *(_refusal(gradients[0], it) for it in ctx.shapes), *[None] * 11


_operator.register_autograd(_backward, setup_context=_keep_shapes)
