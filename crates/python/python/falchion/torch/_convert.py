"""Moving a model's linear layers to Falchion."""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn

from ._gated import GatedMlp, fuse
from ._layers import Linear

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

    def __str__(self) -> str:
        total = len(self.converted) + len(self.left)
        lines = [f"Falchion runs {len(self.converted)} of {total} linear layers."]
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
    classes, result = _replacements(), Report([], {}, [])
    for name, layer in model.named_modules():
        if isinstance(layer, tuple(classes.values())):
            result.converted.append(name)
        elif isinstance(layer, tuple(classes)):
            result.left[name] = _obstacle(layer, classes) or "it has not been converted"
        elif isinstance(layer, GatedMlp) and layer.gated_parts is not None:
            result.fused.append(name)
    return result


def convert(model: Model, *, batch_invariant: bool = False, quiet: bool = False) -> Model:
    """Makes the linear layers of `model` run on Falchion, in place, and gives the model.

    Only their class changes, and that of each gated MLP,
    so parameters, `state_dict`, tied weights, hooks and optimisers stay
    as they were. Convert before wrapping a model for FSDP.

    Args:
        model: It may be on any device, as long as it is on a GPU when it is called.
        batch_invariant: Gives a token the same bits, whatever other tokens there are.
        quiet: Does not print the `report` to standard error.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"`model` is a {type(model).__name__}, and needs to be a `torch.nn.Module`")
    classes = _replacements()
    for layer in model.modules():
        if isinstance(layer, tuple(classes)) and _obstacle(layer, classes) is None:
            layer.__class__ = classes[type(layer)]
        if isinstance(layer, tuple(classes.values())):
            vars(layer)["batch_invariant"] = batch_invariant
    for module in model.modules():
        fuse(module)
    if not quiet:
        print(report(model), file=sys.stderr)
    return model
