"""Making 2:4 sparse matrices."""

from typing import Any

from . import _native
from ._emulator import is_emulating
from ._frameworks import framework_of
from ._operands import Sparse


def compress(dense: Any) -> Sparse:
    """Stores a matrix of which each four neighbours in a row have at most two that are not zero.

    It is float16, bfloat16, an 8-bit float, int8 or uint8. This waits for the GPU, and raises
    `ValueError` for the first group that has more values.
    """
    return _sparse(dense, prunes=False)


def prune(dense: Any) -> Sparse:
    """As `compress`, keeping the two largest magnitudes of each group."""
    return _sparse(dense, prunes=True)


def _sparse(dense: Any, prunes: bool) -> Sparse:
    framework = framework_of(dense, "dense")
    shared, stream = framework.share(dense)
    matrix = _native.Sparse(shared, prunes, stream, is_emulating.get())
    return Sparse(tuple(dense.shape), dense.dtype, matrix, framework.uploader(dense, None))
