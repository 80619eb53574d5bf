"""Gated MLPs: recognising one by what its `forward` does, and running its first half as one kernel."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, NamedTuple

import torch
from torch import fx, nn
from torch.nn import functional
from torch.nn.modules import module as hooks

from .._gemm import Gating
from . import _direct
from ._layers import Linear
from ._quantised import QuantisedLinear

_LAYERS = (Linear, QuantisedLinear)
_GATINGS: dict[Gating, Callable[[torch.Tensor], torch.Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu-tanh": partial(functional.gelu, approximate="tanh"),
}
_ACTIVATION_MODULES = ("torch.nn.modules.activation", "transformers.activations")
_FUNCTIONAL_NAMES = {"torch", "nn", "functional", "F", "silu", "gelu"}


class Parts(NamedTuple):
    """Of down(activation(gate(x)) * up(x)), with the names of the three layers."""

    gate: str
    up: str
    down: str
    gating: Gating
    activation: dict[str, Any]
    """By name, if it is an attribute."""


class GatedMlp(nn.Module):
    """Comes before the class of an MLP, whose own `forward` takes any call that the kernel cannot."""

    gated_parts: Parts | None = None

    def _fused_forward(self, x: Any) -> torch.Tensor | None:
        parts = self.gated_parts
        if parts is None or hooks._global_forward_hooks or hooks._global_forward_pre_hooks:
            return None
        # Since the conversion, a child may have been replaced, as by LoRA, or given a hook.
        gate: Any = self._modules[parts.gate]
        up: Any = self._modules[parts.up]
        if type(gate) is not type(up) or type(up) not in _LAYERS:
            return None
        if gate.bias is not None or up.bias is not None or _is_watched(gate) or _is_watched(up):
            return None
        for name, it in parts.activation.items():
            if getattr(self, name) is not it or (isinstance(it, nn.Module) and _is_watched(it)):
                return None
        if type(up) is Linear:
            hidden = _direct.gated(x, up.weight, gate.weight, parts.gating, up.batch_invariant)
        else:
            options = up.batch_invariant, gate.shared(), parts.gating
            hidden = _direct.launch(x, up.shared(), None, None, None, *options)
        return None if hidden is None else getattr(self, parts.down)(hidden)

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        # No module has its class by name.
        return _new, (type(self).__bases__[1],), self.__getstate__()


def _is_watched(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


@cache
def _fused(kind: Any) -> type:
    @wraps(kind.forward)
    def forward(self: GatedMlp, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and not keywords and not torch.compiler.is_compiling():
            result = self._fused_forward(arguments[0])
            if result is not None:
                return result
        return kind.forward(self, *arguments, **keywords)

    members = {"__module__": kind.__module__, "forward": forward}
    return type(kind.__name__, (GatedMlp, kind), members)


def _new(kind: type) -> Any:
    return object.__new__(_fused(kind))


class _Children(fx.Tracer):
    """Records the calls of a module's children, and does not enter them."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True


def _gating_of(activation: Any) -> Gating | None:
    """Libraries have many classes for each, so it is known by its values."""
    if isinstance(activation, nn.Module):
        if type(activation).__module__ not in _ACTIVATION_MODULES or list(activation.parameters()):
            return None
        activation = activation.forward
    elif activation not in _GATINGS.values():
        return None
    x = torch.linspace(-20, 20, 401, dtype=torch.float64, device="cpu")
    found = activation(x.clone())
    return next((name for name, it in _GATINGS.items() if found.allclose(it(x))), None)


def _parts(mlp: nn.Module) -> Parts | None:
    layers = {
        name
        for name, it in mlp._modules.items()
        if isinstance(it, _LAYERS) and type(it) in _LAYERS and it.bias is None
    }
    code = type(mlp).forward.__code__
    # A `forward` that names anything else may branch on it or change it, which no trace shows.
    others = {it for it in code.co_names if it not in mlp._modules and it not in _FUNCTIONAL_NAMES}
    if code.co_freevars or any(vars(mlp).get(it) not in _GATINGS.values() for it in others):
        return None
    x, *calls, product, down, result = _Children().trace(mlp).nodes
    if len(calls) != 3 or product.target is not operator.mul:
        return None
    if down.op != "call_module" or down.args != (product,) or result.args != (down,):
        return None
    up, activation = product.args if product.args[0].target in layers else product.args[::-1]
    (gate,) = activation.args
    if any(it.target not in layers or it.args != (x,) for it in (gate, up)):
        return None
    if any(it.kwargs.keys() - {"inplace"} for it in (*calls, down)):
        return None
    if getattr(mlp, gate.target).weight.shape != getattr(mlp, up.target).weight.shape:
        return None
    is_child = activation.op == "call_module"
    gating = _gating_of(getattr(mlp, activation.target) if is_child else activation.target)
    named = {it: getattr(mlp, it) for it in ([activation.target] if is_child else others)}
    return None if gating is None else Parts(gate.target, up.target, down.target, gating, named)


def fuse(module: nn.Module) -> None:
    """Makes `module` a `GatedMlp` if it is one whose three layers are converted, and otherwise none."""
    if isinstance(module, GatedMlp):
        module.gated_parts = None
        if type(module).__bases__[0] is GatedMlp:
            module.__class__ = type(module).__bases__[1]
    if sum(type(it) in _LAYERS for it in module.children()) != 3 or "forward" in vars(module):
        return
    try:
        parts = _parts(module)
    except Exception:  # noqa: BLE001 (a `forward` of another form may raise anything)
        return
    if parts is not None:
        kind: Any = type(module)
        module.__class__ = _fused(kind)
        vars(module)["gated_parts"] = parts
