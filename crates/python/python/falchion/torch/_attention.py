"""Attention as an operator, which refuses to give a gradient."""

from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor

from .. import _attention
from . import _dispatch
from ._direct import PLAIN, is_observed
from ._grouped import are_dense, autocast


def register_attention() -> None:
    """Lets a model of transformers be loaded or set with `attn_implementation="falchion"`."""
    from . import _masks

    _masks.register()


def attention(arrays: list[Any], settings: _attention.Settings) -> list[Tensor]:
    appends = arrays[-1] is not None
    # To cast a cache would copy it, and lose what is appended.
    for index in (0, -2, -1) if appends else (0, 1, 2):
        [arrays[index]] = autocast(arrays[0].device.type, arrays[index])
    are_dense(*arrays)
    is_tracked = torch.is_grad_enabled() and any(
        it is not None and it.requires_grad for it in arrays
    )
    # An operator that writes to its arguments can have no backward pass to refuse in.
    if is_tracked and (appends or torch._C._are_functorch_transforms_active()):
        _refuse()
    is_plain = all(it is None or (type(it) in PLAIN and not it.is_meta) for it in arrays)
    if torch.compiler.is_compiling() or is_tracked or is_observed() or not is_plain:
        arguments = (*arrays, *settings)
        results = list((_appending if appends else _operator)(*arguments))
        return results if arguments[_LOG_SUM_EXP] else results[:1]
    results = _attention.launch(_dispatch, arrays, settings)
    if appends:
        torch.autograd.graph.increment_version(arrays[1:3])
    return results


_OPTIONAL = (
    "Tensor? key_lengths, Tensor? left_padding, Tensor? page_table, Tensor? query_offsets, "
    "Tensor? key_offsets, Tensor? rotary, Tensor? new_keys, Tensor? new_values, bool causal, "
    "float? scale, int? window, bool log_sum_exp, int? split_keys, str? kernel, str rotary_pairs"
)
_ARRAYS = 11
_LOG_SUM_EXP = _ARRAYS + 3


@torch.library.custom_op(
    "falchion::attention",
    mutates_args=(),
    schema=f"(Tensor q, Tensor k, Tensor v, {_OPTIONAL}) -> Tensor[]",
)
def _operator(*arguments: Any) -> list[Tensor]:
    return _launch(arguments)


@_operator.register_fake
def _(*arguments: Any) -> list[Tensor]:
    return _attention.empty_results(_dispatch, arguments[0], arguments[_LOG_SUM_EXP])


# The compiler takes no list from an operator that writes, so an unwanted log-sum-exp is empty.
_WRITES = f"(Tensor q, Tensor(a!) k, Tensor(b!) v, {_OPTIONAL}) -> (Tensor, Tensor)"
torch.library.define("falchion::append_and_attend", _WRITES, tags=[torch.Tag.pt2_compliant_tag])
_appending = torch.ops.falchion.append_and_attend.default


@torch.library.impl("falchion::append_and_attend", "CompositeImplicitAutograd")
def _(q: Tensor, k: Tensor, v: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    """Inductor copies an input to be written if another shares its storage, and in PyTorch 2.11
    reads that from the wrong place unless it starts the storage. So those are copied here."""
    written = [_copy(it) if _is_in_offset_input(it) else it for it in (k, v)]
    results: tuple[Tensor, Tensor] = _in_place(q, *written, *others)
    for cache, copy in zip((k, v), written, strict=True):
        if copy is not cache:
            cache.copy_(copy)
    return results


def _is_in_offset_input(cache: Tensor) -> bool:
    # While a graph is made functional, only a view that is taken inside it has a base.
    whole = cache if cache._base is None else cache._base
    return isinstance(cache, FunctionalTensor) and bool(whole.storage_offset() != 0)


# The compiler would drop a `clone`.
@torch.library.custom_op("falchion::copy", mutates_args=())
def _copy(cache: Tensor) -> Tensor:
    return cache.clone()


_copy.register_fake(torch.empty_like)


@torch.library.custom_op("falchion::attention_in_place", mutates_args=("k", "v"), schema=_WRITES)
def _in_place(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _pair(_launch(arguments))


@_in_place.register_fake
def _(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _pair(_attention.empty_results(_dispatch, arguments[0], arguments[_LOG_SUM_EXP]))


def _launch(arguments: Any) -> list[Tensor]:
    return _attention.launch(_dispatch, arguments[:_ARRAYS], arguments[_ARRAYS:])


def _pair(results: list[Tensor]) -> tuple[Tensor, Tensor]:
    return results[0], results[1] if len(results) == 2 else results[0].new_empty(0)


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
    ctx.others = len(inputs) - 3


def _backward(ctx: Any, gradients: list[Tensor]) -> tuple[Tensor | None, ...]:
    return *(_refusal(gradients[0], it) for it in ctx.shapes), *[None] * ctx.others


_operator.register_autograd(_backward, setup_context=_keep_shapes)
