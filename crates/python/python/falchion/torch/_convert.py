"""Moving a model's linear layers to Falchion."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from typing import TypeVar

import torch
from torch import nn

from .._quantised import Scheme
from . import _weights
from ._gated import GatedMlp, fuse
from ._layers import Linear
from ._quantised import QuantisedLinear

Model = TypeVar("Model", bound=nn.Module)

_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


@dataclass(frozen=True)
class Report:
    """Which linear layers of a model run on Falchion."""

    converted: list[str]
    """Their names."""
    left: dict[str, str]
    """The name of each other one, and why it is left."""
    fused: list[str]
    """The gated MLPs whose gate, up and activation are one kernel, in 16 bits and without gradients."""
    quantised: list[str]
    """Those of the converted layers whose weights are quantised."""

    def __str__(self) -> str:
        total = len(self.converted) + len(self.left)
        lines = [f"Falchion runs {len(self.converted)} of {total} linear layers."]
        if self.quantised:
            lines.append(f"Of those, {len(self.quantised)} are quantised.")
        if self.fused:
            lines.append(f"Gated MLPs that it fuses in 16-bit inference: {len(self.fused)}.")
        for reason, count in Counter(self.left.values()).items():
            first = next(name for name, it in self.left.items() if it == reason)
            others = f" and {count - 1} more" if count > 1 else ""
            lines.append(f"Left {first or 'the model'}{others}: {reason}.")
        return "\n".join(lines)


def _replacements() -> dict[type, type]:
    """Ours for each class of layer."""
    if "transformers.pytorch_utils" not in sys.modules:
        return {nn.Linear: Linear}
    from ._transformers import Conv1D

    return {nn.Linear: Linear, Conv1D.__base__ or Conv1D: Conv1D}


def _obstacle(layer: nn.Module, classes: dict[type, type]) -> str | None:
    if type(layer) not in classes:
        return f"it is a {type(layer).__name__}, which may compute something else"
    if "forward" in vars(layer):
        return "its `forward` has been replaced"
    if layer.weight.dtype not in _TYPES:
        return f"its weight is {layer.weight.dtype}"
    kind = type(layer.weight.data)
    if (
        kind is not torch.Tensor
        and kind.__name__ != "DTensor"
        or layer.weight.layout != torch.strided
    ):
        return "its weight is not a plain dense tensor"
    return None


def report(model: nn.Module) -> Report:
    """Tells which of the linear layers of `model` run on Falchion."""
    classes, result = _replacements(), Report([], {}, [], [])
    for name, layer in model.named_modules():
        if isinstance(layer, QuantisedLinear):
            result.converted.append(name)
            result.quantised.append(name)
        elif isinstance(layer, tuple(classes.values())):
            result.converted.append(name)
        elif isinstance(layer, tuple(classes)):
            result.left[name] = _obstacle(layer, classes) or "it has not been converted"
        elif isinstance(layer, GatedMlp) and layer.gated_parts is not None:
            result.fused.append(name)
    return result


def _device_for(model: nn.Module) -> torch.device:
    """Its own GPU, or else the current one."""
    found = next((it.device for it in model.parameters() if it.is_cuda), None)
    return found or torch.device("cuda" if torch.cuda.is_available() else "cpu")


def convert(
    model: Model,
    *,
    checkpoint: str | PathLike[str] | None = None,
    quantise: Scheme | None = None,
    keep: Collection[str] = ("lm_head",),
    batch_invariant: bool = False,
    quiet: bool = False,
) -> Model:
    """Makes the linear layers of `model` run on Falchion, in place, and gives the model.

    Unless it quantises them, only their class changes, and that of each gated MLP. So parameters,
    `state_dict`, tied weights, hooks and optimisers stay as they were. Convert before wrapping a
    model for FSDP.

    Args:
        model: It may be on any device, as long as it is on a GPU when it is called or quantised.
        checkpoint: A file or a folder to load all of the model from, by name, to its GPU or else the
            current one. Weights that are quantised there keep their codes.
        quantise: Rounds each other weight to this, unless it is tied.
        keep: The endings of the names of layers that are not rounded.
        batch_invariant: Gives a token the same bits, whatever other tokens there are.
        quiet: Does not print the `report` to standard error.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"`model` is a {type(model).__name__}, and needs to be a `torch.nn.Module`")
    if quantise is not None and not isinstance(quantise, Scheme):
        raise TypeError(f"`quantise` is {quantise!r}, and needs to be a `falchion.Scheme`")
    classes = _replacements()

    def dense() -> dict[str, nn.Module]:
        plain = {**classes, **{it: it for it in classes.values()}}
        return {name: it for name, it in model.named_modules() if _obstacle(it, plain) is None}

    if checkpoint is not None:
        _weights.load(model, dense(), checkpoint, _device_for(model))
    if quantise is not None:
        _weights.round_layers(model, dense(), quantise, [keep] if isinstance(keep, str) else keep)
    for layer in model.modules():
        if isinstance(layer, tuple(classes)) and _obstacle(layer, classes) is None:
            layer.__class__ = classes[type(layer)]
        if isinstance(layer, (*classes.values(), QuantisedLinear)):
            vars(layer)["batch_invariant"] = batch_invariant
    for module in model.modules():
        fuse(module)
    if not quiet:
        print(report(model), file=sys.stderr)
    return model
