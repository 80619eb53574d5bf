"""Checking and sharing the arguments of a call that takes its arrays whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._emulator import is_emulating
from ._frameworks import Framework, framework_of, imported
from ._operands import Operand


def arrays(argument: Any) -> list[Any]:
    """Those of its arrays that are in the framework's memory."""
    return [*argument._arrays().values()] if isinstance(argument, Operand) else [argument]


def common_framework(**arguments: Any) -> Framework:
    """The one that all these are of."""
    named = [(name, array) for name, it in arguments.items() for array in arrays(it)]
    framework = framework_of(named[0][1], named[0][0])
    for name, array in named:
        if framework_of(array, name) is not framework:
            raise TypeError(f"`{named[0][0]}` and `{name}` are arrays of different frameworks")
        if isinstance(array, imported("jax", "Array")) or hasattr(array, "mask"):
            raise TypeError(f"`{name}` needs to be a plain array of PyTorch, CuPy or NumPy")
    return framework


def check_shape(name: str, array: Any, needed: tuple[int | str, ...], others: str = "") -> None:
    """An axis that is `needed` by name may have any extent. The `others` give the rest."""
    found = tuple(array.shape)
    pairs = zip(found, needed, strict=False)
    if len(found) != len(needed) or any(not isinstance(it, str) and own != it for own, it in pairs):
        extents, reason = ", ".join(map(str, needed)), others and f" to go with {others}"
        raise ValueError(f"`{name}` has shape {found}, and needs ({extents}){reason}")


def shared(framework: Framework, *arguments: Any) -> list[Any]:
    """The extension's form of each."""

    def share(it: Any) -> Any:
        return None if it is None else framework.share(it)[0]

    return [it._shared(share) if isinstance(it, Operand) else share(it) for it in arguments]


def queue(framework: Framework, like: Any) -> tuple[Callable[[int], Any], int | None, bool]:
    """What the extension needs to queue work on the device of `like`."""
    stream = framework.share(like)[1]
    return lambda size: framework.empty(like, "uint8", (size,)), stream, is_emulating.get()
