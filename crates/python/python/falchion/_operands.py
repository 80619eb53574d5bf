"""Operands that are not plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from . import _native


@dataclass(frozen=True)
class Packed:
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


@dataclass(frozen=True)
class Sparse:
    """A 2:4 sparse matrix, from `compress` or `prune`.

    Its rows run along the axis that is summed, so it is `a` or a `weight`, and its transpose is
    `b`. It is in memory of Falchion's own, and has no gradient.
    """

    shape: tuple[int, ...]
    dtype: Any
    _matrix: _native.Sparse
    _upload: Callable[[bytes], Any] = field(repr=False)
    is_transposed: bool = False

    @property
    def T(self) -> Sparse:
        """Its transpose."""
        return replace(self, shape=self.shape[::-1], is_transposed=not self.is_transposed)

    def expand(self) -> Any:
        """The dense matrix, as an array like the one that it was made from. It goes by way of the host."""
        dense = self._upload(self._matrix.expand())
        return dense.T if self.is_transposed else dense
