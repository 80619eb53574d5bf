"""Attention for the transformers library, whose masks are tensors."""

from typing import Any

import torch
from torch import Tensor
from transformers import MODEL_MAPPING, AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask, sdpa_mask

from .._attention import attention

_ADVICE = "choose another `attn_implementation`"
_UNTRACEABLE = f"Falchion reads a mask on the host: allow a graph break, or {_ADVICE}"
_UNSUPPORTED = {
    "softcap": "a soft cap",
    "s_aux": "attention sinks",
    "sinks": "attention sinks",
    "indices": "chosen keys",
    "block_indices": "chosen keys",
    "position_bias": "a position bias",
    "head_mask": "a mask for each head",
    "cache": "transformers' own paged cache",
}


def register() -> None:
    AttentionInterface.register("falchion", _forward)
    AttentionMaskInterface.register("falchion", _mask)


def _mask(*arguments: Any, config: Any = None, **options: Any) -> Tensor | None:
    # An attention that is the model's own would get this mask too, and takes only the eager form.
    make = sdpa_mask if _calls_interface(type(config)) else eager_mask
    mask: Tensor | None = make(*arguments, config=config, **options)
    return None if mask is None else _shared(mask)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def _calls_interface(config: type) -> bool:
    """Whether its model is sure to. It raises for one that is known not to."""
    model = MODEL_MAPPING.get(config, None)
    if not isinstance(model, type):
        return False
    if not (model._supports_sdpa and model._can_set_attn_implementation()):  # type: ignore[attr-defined]
        raise NotImplementedError(
            f"{model.__name__} has an attention of its own, or a soft cap or the like: {_ADVICE}"
        )
    return True


@torch.compiler.disable(reason=_UNTRACEABLE)  # type: ignore[untyped-decorator, unused-ignore]
def _shared(mask: Tensor) -> Tensor:
    """It lasts for one forward pass, so all its layers can share one wait for its contents."""
    vars(mask)["_falchion_options"] = {}
    return mask


def _forward(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    given = [what for name, what in _UNSUPPORTED.items() if others.get(name) is not None]
    given += ["values of another width than its keys"] if value.shape[3] != key.shape[3] else []
    given += ["dropout"] if dropout > 0 else []
    given += ["`output_attentions` set"] if others.get("output_attentions") else []
    if given:
        raise NotImplementedError(f"{type(module).__name__} has {given[0]}: {_ADVICE}")
    batch, _, queries, _ = query.shape
    is_causal = getattr(module, "is_causal", None) if is_causal is None else is_causal
    if attention_mask is not None:
        options = _options_of(attention_mask, (batch, 1, queries, key.shape[2]))
    elif queries > 1 and is_causal is None:
        raise NotImplementedError(
            f"{type(module).__name__} does not say if it is causal: {_ADVICE}"
        )
    elif queries > 1 and is_causal:
        # Such a mask is aligned at the top left, and any further keys are an unused cache.
        key, value, options = key[:, :, :queries], value[:, :, :queries], {"causal": True}
        if key.shape[2] < queries:
            raise NotImplementedError(f"a causal mask has more queries than keys: {_ADVICE}")
    else:
        options = {}
    return attention(query, key, value, scale=scaling, **options).transpose(1, 2), None


@torch.compiler.disable(reason=_UNTRACEABLE)  # type: ignore[untyped-decorator, unused-ignore]
def _options_of(mask: Tensor, shape: tuple[int, ...]) -> dict[str, Any]:
    if torch.compiler.is_exporting():
        raise NotImplementedError(f"a pass with a mask cannot be exported: {_ADVICE}")
    known: dict[tuple[int, ...], dict[str, Any]] = vars(mask).get("_falchion_options", {})
    if shape not in known:
        known[shape] = _express(mask, shape)
    return known[shape]


def _express(mask: Tensor, shape: tuple[int, ...]) -> dict[str, Any]:
    """The options that hide exactly what `mask` does."""
    if mask.dim() != 4 or mask.shape[1] != 1:
        raise NotImplementedError(f"the mask is {tuple(mask.shape)}, and not {shape}: {_ADVICE}")
    batch, _, queries, keys = shape
    seen = (mask if mask.dtype == torch.bool else mask == 0)[:, 0].expand(batch, queries, keys)
    if mask.dtype != torch.bool and not ((mask == 0) | (mask <= torch.finfo(mask.dtype).min)).all():
        raise NotImplementedError(f"the mask adds a bias to the scores: {_ADVICE}")

    index, used = torch.arange(keys, device=mask.device), seen.any(1)
    starts, ends = index.where(used, keys).amin(1), (index + 1).where(used, 0).amax(1)
    places = ends[:, None, None] + torch.arange(-queries, 0, device=mask.device)[:, None]
    inside = ((starts[:, None] <= index) & (index < ends[:, None]))[:, None]
    # No query sees further back than the last does, unless there is no window to limit that.
    window = max(int(seen[:, -1].sum(1).max()), 1)
    for causal, reach in ((True, window), (False, keys + queries), (False, window)):
        near = (index > places - reach) & (index < places + (1 if causal else reach))
        if torch.equal(inside & near, seen):
            return {"causal": causal, "window": reach, "left_padding": starts, "key_lengths": ends}
    raise NotImplementedError(
        "the mask is more than padding, a causal mask and a sliding window, as are chunks and packed "
        f"sequences: {_ADVICE}, or if a causal model's batch is padded on the right, pad it on the left"
    )
