"""Gated MLPs: recognising one by what its `forward` does, and running its first half as one kernel."""

from __future__ import annotations

import operator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import fx, nn
from torch.nn import functional
from torch.nn.modules import module as hooks

from .._gemm import Gating
from ._dispatch import direct_gated
from ._layers import Linear

_GATINGS: dict[Gating, Any] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu-tanh": lambda it: functional.gelu(it, approximate="tanh"),
}
_ACTIVATION_MODULES = ("torch.nn.modules.activation", "transformers.activations")


class Parts(NamedTuple):
    """Of down(activation(gate(x)) * up(x)): the names of the children, and what the activation is."""

    gate: str
    up: str
    down: str
    activation: str | None
    gating: Gating


class GatedMlp(nn.Module):
    """Comes before the class of an MLP, whose own `forward` takes any call that the kernel cannot."""

    gated_parts: Parts

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and not keywords and not torch.compiler.is_compiling():
            hidden = self._hidden(arguments[0])
            if hidden is not None:
                return self._modules[self.gated_parts.down](hidden)  # type: ignore[misc]
        return super().forward(*arguments, **keywords)

    def _hidden(self, x: Any) -> torch.Tensor | None:
        parts, children = self.gated_parts, self._modules
        gate, up = children[parts.gate], children[parts.up]
        # Since the conversion, a child may have been wrapped, as by LoRA, or given a hook.
        if not (isinstance(gate, Linear) and isinstance(up, Linear)):
            return None
        if hooks._global_forward_hooks or hooks._global_forward_pre_hooks:
            return None
        for it in (gate, up, children.get(parts.activation or "")):
            if it is not None and (it._forward_hooks or it._forward_pre_hooks or "forward" in vars(it)):
                return None
        return direct_gated(
            x, up.weight, gate.weight, gating=parts.gating, batch_invariant=up.batch_invariant
        )

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        # No module has its class by name.
        return _new, (type(self).__bases__[1],), self.__getstate__()


@cache
def _fused(kind: type) -> type:
    return type(kind.__name__, (GatedMlp, kind), {"__module__": kind.__module__})


def _new(kind: type) -> Any:
    return object.__new__(_fused(kind))


class _Children(fx.Tracer):
    """Records the calls of a module's children, and does not enter them."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True


def _gating_of(activation: Any) -> Gating | None:
    """Libraries have many classes for each, so it is known by its values."""
    if isinstance(activation, nn.Module) and (
        type(activation).__module__ not in _ACTIVATION_MODULES or list(activation.parameters())
    ):
        return None
    x = torch.linspace(-20, 20, 401, dtype=torch.float64, device="cpu")
    found = getattr(activation, "forward", activation)(x.clone())
    close = (name for name, it in _GATINGS.items() if found.shape == x.shape and found.allclose(it(x)))
    return next(close, None)


def _parts(mlp: nn.Module) -> Parts | None:
    try:
        nodes = list(_Children().trace(mlp).nodes)
    except Exception:  # A `forward` that looks at its input may raise anything.
        return None
    if len(nodes) != 7 or any(it.kwargs.keys() - {"inplace"} for it in nodes):
        return None
    x, *_, product, down, result = nodes
    if product.target is not operator.mul or down.args != (product,) or result.args != (down,):
        return None

    def is_layer(node: Any) -> bool:
        layer = mlp._modules.get(getattr(node, "target", ""))
        return type(layer) is Linear and layer.bias is None and node.args == (x,)

    up, activation = product.args if is_layer(product.args[0]) else product.args[::-1]
    if not is_layer(up) or len(getattr(activation, "args", ())) != 1 or down.target not in mlp._modules:
        return None
    (gate,), child = activation.args, mlp._modules.get(activation.target)
    if not is_layer(gate) or (child is None and activation.target not in _GATINGS.values()):
        return None
    if mlp._modules[gate.target].weight.shape != mlp._modules[up.target].weight.shape:  # type: ignore[union-attr]
        return None
    gating = _gating_of(activation.target if child is None else child)
    name = None if child is None else activation.target
    return None if gating is None else Parts(gate.target, up.target, down.target, name, gating)


def fuse(module: nn.Module) -> None:
    """Makes `module` a `GatedMlp`, if it is one whose three layers are converted."""
    layers = sum(type(it) is Linear for it in module.children())
    if layers != 3 or isinstance(module, GatedMlp) or "forward" in vars(module):
        return
    was_training, found = module.training, set()
    for module.training in (False, True):  # noqa: B020
        found.add(_parts(module))
    module.training = was_training
    if len(found) == 1 and None not in found:
        module.__class__ = _fused(type(module))
        vars(module)["gated_parts"] = found.pop()
