"""Quantised matrices: from floats, or from a checkpoint."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from typing import Any, Literal

from . import _native
from ._emulator import is_emulating
from ._frameworks import framework_of
from ._operands import BlockScaled, Operand

_BLOCK = 128
_ELEMENTS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}


@dataclass(frozen=True)
class Scheme:
    """How to `quantise` a weight."""

    codes: Literal["int4", "int8", "e2m1", "e4m3"] = "int4"
    """With `group=32`, 'e2m1' is MXFP4."""
    group: int | None = 128
    """The inputs that share a scale: 16 or more, or None for a whole row."""
    zero_points: bool = False
    """Lets integer codes span from a group's least value to its greatest."""

    def __post_init__(self) -> None:
        if self.group is not None and (not isinstance(self.group, Integral) or self.group < 1):
            raise ValueError(f"`group` is {self.group!r}, and needs to be a count or None")


@dataclass(frozen=True)
class Quantised(Operand):
    """A weight of 4 or 8 bits, or a batch of them, for activations of float16 or bfloat16.

    Its rows run along the axis that is summed, so it is `a` or a `weight`, and its transpose is
    `b`. It has no gradient. How its `words` hold it may change with a release.
    """

    words: Any
    _layout: _native.Layout
    is_transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents of its values."""
        *batch, rows, columns = self._layout.shape
        return (*batch, columns, rows) if self.is_transposed else (*batch, rows, columns)

    @property
    def T(self) -> Quantised:
        """The transpose of each matrix."""
        return replace(self, is_transposed=not self.is_transposed)

    def expand(self) -> Any:
        """Its values, as float32. They go by way of the host."""
        upload = framework_of(self.words, "words").uploader(self.words, "float32")
        values = upload(self._values(), tuple(self._layout.shape))
        return values.swapaxes(-1, -2) if self.is_transposed else values

    def __repr__(self) -> str:
        return f"Quantised({self._layout}){'.T' if self.is_transposed else ''}"

    def _values(self) -> bytes:
        shared, stream = framework_of(self.words, "words").share(self.words)
        return self._layout.expand(shared, stream, is_emulating.get())

    def _arrays(self) -> dict[str, Any]:
        return {"": self.words}

    def _map(self, change: Callable[[Any], Any]) -> Quantised:
        return replace(self, words=change(self.words))

    def _shared(self, share: Callable[[Any], Any]) -> tuple[Any, bool, Any]:
        return share(self.words), self.is_transposed, self._layout


def _beside(like: Any, layout: _native.Layout, words: bytes) -> Quantised:
    upload = framework_of(like, "like").uploader(like, "int32")
    return Quantised(upload(words, (len(words) // 4,)), layout)


def quantise(weight: Any, scheme: Scheme | None = None) -> Quantised:
    """Rounds a `weight` of shape (n, k), or a batch of them, to the nearest codes. It waits for the GPU."""
    scheme = Scheme() if scheme is None else scheme
    if not isinstance(scheme, Scheme):
        raise TypeError(f"`scheme` is {scheme!r}, and needs to be a `falchion.Scheme`")
    shared, stream = framework_of(weight, "weight").share(weight)
    fields = scheme.codes, scheme.group, bool(scheme.zero_points)
    return _beside(weight, *_native.quantise(shared, fields, stream, is_emulating.get()))


def quantise_blocks(x: Any, *, rows: Literal[1, 128] = 1) -> BlockScaled:
    """Queues the rounding of `x` to e4m3, with a scale for each 128 columns of so many `rows`."""
    framework = framework_of(x, "x")
    if rows not in (1, _BLOCK):
        raise ValueError(f"`rows` is {rows!r}, and needs to be 1 or {_BLOCK}")
    if len(x.shape) < 2:
        raise ValueError("`x` needs at least two axes")
    *batch, m, k = x.shape
    result = BlockScaled(
        framework.empty(x, "float8_e4m3fn", tuple(x.shape)),
        framework.empty(x, "float32", (*batch, -(m // -rows), -(k // -_BLOCK))),
    )
    (floats, stream), (codes, _), (scales, _) = map(
        framework.share, (x, result.codes, result.scales)
    )
    _native.quantise_blocks(floats, codes, scales, stream, is_emulating.get())
    return result


class Checkpoint:
    """A safetensors, GGUF or .npz file, an index of shards, or their folder."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._tensors = _native.Checkpoint(path)

    @property
    def names(self) -> list[str]:
        """Those of its tensors."""
        return self._tensors.names()

    def weight(self, name: str, *, like: Any) -> Any:
        """The weight of the layer or tensor of this `name`, n by k, with the framework and device of `like`.

        It is `Quantised` if it is stored so, and otherwise an array with the type of `like`.
        """
        shape, has_codes = self._tensors.describe(name)
        if not has_codes:
            return self._floats(name, tuple(shape), like)
        shared, stream = framework_of(like, "like").share(like)
        return _beside(like, *self._tensors.prepare(name, shared, stream, is_emulating.get()))

    def _floats(self, name: str, shape: tuple[int, ...], like: Any) -> Any:
        framework, dtype = framework_of(like, "like"), str(like.dtype).removeprefix("torch.")
        if dtype not in _ELEMENTS:
            raise TypeError(f"`like` is {dtype}, and needs to be one of {', '.join(_ELEMENTS)}")
        return framework.uploader(like, dtype)(self._tensors.read(name, _ELEMENTS[dtype]), shape)
