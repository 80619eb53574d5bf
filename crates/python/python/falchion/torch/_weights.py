"""Giving a model quantised weights: its own, or a checkpoint's."""

from __future__ import annotations

import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._quantised import Checkpoint, Scheme, quantise
from . import _launch
from ._quantised import QuantisedLinear


def _n_by_k(layer: Any) -> tuple[Tensor, bool]:
    """Its weight, and whether that has been transposed."""
    is_transposed = not isinstance(layer, nn.Linear)
    return (layer.weight.t() if is_transposed else layer.weight).detach(), is_transposed


def _untied(model: nn.Module, layers: dict[str, Any]) -> dict[str, Any]:
    """To quantise a weight that another module has too would only take more memory."""
    owners = Counter(
        id(it) for module in model.modules() for it in module.parameters(recurse=False)
    )
    return {name: it for name, it in layers.items() if owners[id(it.weight)] == 1}


def _check_16_bits(layers: dict[str, Any]) -> None:
    for name, layer in layers.items():
        if layer.weight.itemsize != 2:
            raise TypeError(
                f"`{name or 'model'}` is {layer.weight.dtype}, and a quantised layer needs "
                "a model of float16 or bfloat16"
            )


def round_layers(
    model: nn.Module, layers: dict[str, Any], scheme: Scheme, keep: Collection[str]
) -> None:
    """Quantises the `layers` of `model`, but those whose names end in one that it is to `keep`."""
    layers = {
        name: it
        for name, it in _untied(model, layers).items()
        if not any(f".{name}".endswith(f".{ending}") for ending in keep)
    }
    _check_16_bits(layers)
    # No layer changes unless the scheme suits the longest rows, and so all.
    for layer in sorted(layers.values(), key=lambda it: -_n_by_k(it)[0].shape[1]):
        weight, is_transposed = _n_by_k(layer)
        QuantisedLinear.take_over(layer, quantise(weight, scheme), is_transposed)


def _find(checkpoint: Checkpoint, names: list[str]) -> tuple[str, tuple[int, ...], bool]:
    """The first of the `names` of one tensor that `checkpoint` has, its shape, and whether it has codes."""
    try:
        shape, has_codes = checkpoint._tensors.describe(names[0])
    except LookupError:
        if len(names) == 1:
            raise
        return _find(checkpoint, names[1:])
    return names[0], tuple(shape), has_codes


def _read(checkpoint: Checkpoint, name: str, old: Tensor, device: torch.device) -> Tensor:
    like = torch.empty(0, dtype=old.dtype, device=device)
    if old.is_floating_point():
        new = checkpoint._floats(name, tuple(old.shape), like)
    else:
        data = checkpoint._tensors.read(name, "s64")
        new = _launch.uploader(like, "int64")(data, tuple(old.shape)).to(old.dtype)
    return nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new


def _refuse_rotations(path: Path) -> None:
    """compressed-tensors can store weights whose layers must rotate their inputs or outputs."""
    file = (path if path.is_dir() else path.parent) / "config.json"
    config = json.loads(file.read_bytes()) if file.is_file() else {}
    quantisation = config.get("quantization_config") or {}
    groups = (quantisation.get("transform_config") or {}).get("config_groups") or {}
    for name, group in groups.items():
        if any(not it["location"].startswith("weight_") for it in group["apply"]):
            raise ValueError(
                f"{file} has a transform of activations, `{name}`, and none is applied"
            )


def _warn_of_unused(checkpoint: Checkpoint, used: Collection[str]) -> None:
    """A tensor beside one that is `used` may be its companion."""
    modules = {name.rpartition(".")[0] for name in used}
    unused = [name for name in checkpoint.names if name.rpartition(".")[0] not in modules]
    if unused:
        message = f"the model has no place for {len(unused)} of the checkpoint's tensors, such as `{unused[0]}`"
        warnings.warn(message, stacklevel=4)


def load(
    model: nn.Module, layers: dict[str, Any], path: str | PathLike[str], device: torch.device
) -> None:
    """Loads all of `model` to `device`. Its `layers` keep any codes that the checkpoint has for them."""
    checkpoint = Checkpoint(path)
    _refuse_rotations(Path(path))
    # `accelerate.init_empty_weights` unties those of transformers' models.
    if any(it.is_meta for it in model.parameters()) and callable(
        tie := getattr(model, "tie_weights", None)
    ):
        tie()
    state = model.state_dict(keep_vars=True)
    for name, buffer in model.named_buffers():
        if buffer.is_meta and name not in state:
            raise ValueError(
                f"`{name}` is on the meta device, and no checkpoint has it: "
                "make the model within `accelerate.init_empty_weights()`, or on a device"
            )
    # Some quantisers give a layer a bias that it did not have.
    stored = set(checkpoint.names)
    for name, layer in layers.items():
        if layer.bias is None and f"{name}.bias" in stored:
            state[f"{name}.bias"] = nn.Parameter(layer.weight.new_empty(_n_by_k(layer)[0].shape[0]))
    tied = defaultdict(list)
    for name, tensor in state.items():
        tied[id(tensor)].append(name)

    # Nothing changes until every name and shape is known to agree.
    weights = {f"{name}.weight".lstrip("."): it for name, it in _untied(model, layers).items()}
    quantised, dense = {}, {}
    for names in tied.values():
        name, found, has_codes = _find(checkpoint, names)
        needed = state[name].shape
        # A Conv1D's own `weight` is k by n, and so its scales would run across the groups.
        if has_codes and name in weights and not (_n_by_k(weights[name])[1] and name in stored):
            quantised[name], needed = weights[name], _n_by_k(weights[name])[0].shape
        else:
            dense[name] = names
        if found != needed:
            raise ValueError(
                f"the checkpoint's `{name}` has shape {found}, and needs {tuple(needed)}"
            )
    _check_16_bits(quantised)
    _warn_of_unused(checkpoint, state)

    for name, layer in quantised.items():
        weight = checkpoint.weight(name, like=torch.empty(0, device=device))
        QuantisedLinear.take_over(layer, weight, _n_by_k(layer)[1])
        del state[name]
    for name, names in dense.items():
        new = _read(checkpoint, name, state[name], device)
        for owner, _, attribute in (it.rpartition(".") for it in names):
            setattr(model.get_submodule(owner), attribute, new)
    model.to(device)
    # What `save_pretrained` writes is decoded.
    getattr(getattr(model, "config", None), "__dict__", {}).pop("quantization_config", None)
