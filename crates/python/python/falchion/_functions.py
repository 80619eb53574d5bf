"""The two products."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._frameworks import constant_when_compiled, run
from ._gemm import Activation, Gemm, Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

direct_linears: dict[type, tuple[Callable[[Any, Any, Any, Any, str | None], Any], ...]] = {}
"""For a type of `x`, quicker forms of `linear` without options. Each gives None for a call that it leaves."""


# A first call fills the table. Had the compiler read it by then, it would fail on the change.
@constant_when_compiled
def _has_direct_linears(kind: type) -> bool:
    return kind in direct_linears


def matmul(
    a: Any,
    b: Any,
    *,
    c: Any = None,
    bias: Any = None,
    activation: Activation | None = None,
    out: Any = None,
    **options: Unpack[Options],
) -> Any:
    """activation(a·b + c + bias), by NumPy's rules of shape and broadcast, rounded once.

    The arrays are all of PyTorch, CuPy or JAX and on one GPU, or on the CPU within `emulator`. They
    may have any strides. The work is queued on the framework's current stream, and the result is
    an array of the same kind.

    Args:
        a: (..., m, k), or (k,). It may be `Packed`, `Sparse`, `Quantised` or `BlockScaled`.
        b: (..., k, n), or (k,). It may be the transpose of one of those.
        c: Is added, and broadcasts to the result. It may be `out` itself.
        bias: The same, with a value for each column or for each row, which is faster.
        activation: Is applied last.
        out: Takes the result. It must overlap no other argument.
        **options: Scales, the result's type and more. See `Options`.

    Raises:
        TypeError, ValueError: An argument is wrong, and nothing is written.
    """
    return run(Gemm(a, b, False, c, bias, activation, dict(options)), out)


def linear(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    residual: Any = None,
    activation: Activation | None = None,
    out: Any = None,
    **options: Unpack[Options],
) -> Any:
    """activation(x·weightᵀ + bias + residual), in one kernel.

    `x` is (..., k), and `weight` is (n, k). The rest is as for `matmul`, whose `c` is the residual.
    """
    if out is None and not options and _has_direct_linears(type(x)):
        for direct in direct_linears[type(x)]:
            result = direct(x, weight, bias, residual, activation)
            if result is not None:
                return result
    return run(Gemm(x, weight, True, residual, bias, activation, dict(options)), out)
