"""Operands that are not plain arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from . import _native

Upload = Callable[[bytes, tuple[int, ...]], Any]
"""Makes an array of some shape from its bytes."""


class Operand(ABC):
    """What each of these has for a call."""

    @abstractmethod
    def _arrays(self) -> dict[str, Any]:
        """Those that are in the framework's memory, each by the ending of its name."""

    @abstractmethod
    def _map(self, change: Callable[[Any], Any]) -> Operand:
        """The same, with a `change` made to each of those in turn."""

    @abstractmethod
    def _shared(self, share: Callable[[Any], Any]) -> tuple[Any, bool, Any]:
        """The extension's form of it. `share` gives that of an array."""


@dataclass(frozen=True)
class Packed(Operand):
    """A matrix of 4-bit integers or of bits, or a batch of them, in an array of uint8 or uint32.

    Each row of `words` holds `columns` elements, the first in the lowest bits. The rows run along
    the axis that is summed, so it is `a` or a `weight`, and its transpose is `b`.
    """

    words: Any
    element: Literal["s4", "u4", "b1"]
    columns: int
    is_transposed: bool = False

    def __post_init__(self) -> None:
        if self.element not in ("s4", "u4", "b1"):
            raise ValueError(f"`element` is {self.element!r}, and needs to be 's4', 'u4' or 'b1'")
        if not isinstance(self.columns, int) or self.columns < 0:
            raise ValueError(f"`columns` is {self.columns!r}, and needs to be a count")
        if len(getattr(self.words, "shape", ())) < 2:
            raise ValueError("`words` needs to be an array of at least two axes")

    @property
    def shape(self) -> tuple[int, ...]:
        """Its extents, in elements."""
        *batch, rows, _ = self.words.shape
        return (*batch, self.columns, rows) if self.is_transposed else (*batch, rows, self.columns)

    @property
    def T(self) -> Packed:
        """The transpose of each matrix."""
        return replace(self, is_transposed=not self.is_transposed)

    def _arrays(self) -> dict[str, Any]:
        return {"": self.words}

    def _map(self, change: Callable[[Any], Any]) -> Packed:
        return replace(self, words=change(self.words))

    def _shared(self, share: Callable[[Any], Any]) -> tuple[Any, bool, Any]:
        return share(self.words), self.is_transposed, (self.element, self.columns)


@dataclass(frozen=True)
class BlockScaled(Operand):
    """Codes of float8_e4m3fn with scales of float32, each in any strides. The other operand is one too.

    Along the axis that is summed there is a scale for each 128 codes. Along the other there is one
    for each, or for each 128.
    """

    codes: Any
    scales: Any

    def __post_init__(self) -> None:
        if any(len(getattr(it, "shape", ())) < 2 for it in (self.codes, self.scales)):
            raise ValueError("`codes` and `scales` need to be arrays of at least two axes")

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its codes."""
        return tuple(self.codes.shape)

    @property
    def dtype(self) -> Any:
        """That of its codes."""
        return self.codes.dtype

    @property
    def T(self) -> BlockScaled:
        """The transpose of each matrix."""
        return self._map(lambda it: it.swapaxes(-1, -2))

    def _arrays(self) -> dict[str, Any]:
        return {"": self.codes, ".scales": self.scales}

    def _map(self, change: Callable[[Any], Any]) -> BlockScaled:
        return BlockScaled(change(self.codes), change(self.scales))

    def _shared(self, share: Callable[[Any], Any]) -> tuple[Any, bool, Any]:
        return share(self.codes), False, share(self.scales)


@dataclass(frozen=True)
class Sparse(Operand):
    """A 2:4 sparse matrix, from `compress` or `prune`.

    Its rows run along the axis that is summed, so it is `a` or a `weight`, and its transpose is
    `b`. It is in memory of Falchion's own, and has no gradient.
    """

    shape: tuple[int, ...]
    dtype: Any
    _matrix: _native.Sparse
    _upload: Upload = field(repr=False)
    is_transposed: bool = False

    @property
    def T(self) -> Sparse:
        """Its transpose."""
        return replace(self, shape=self.shape[::-1], is_transposed=not self.is_transposed)

    def expand(self) -> Any:
        """The dense matrix, as an array like the one that it was made from. It goes by way of the host."""
        stored = self.shape[::-1] if self.is_transposed else self.shape
        dense = self._upload(self._matrix.expand(), stored)
        return dense.T if self.is_transposed else dense

    def _arrays(self) -> dict[str, Any]:
        return {}

    def _map(self, change: Callable[[Any], Any]) -> Sparse:
        return self

    def _shared(self, share: Callable[[Any], Any]) -> tuple[Any, bool, Any]:
        return self._matrix, self.is_transposed, None
