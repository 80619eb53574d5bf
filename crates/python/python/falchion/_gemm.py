"""One call, whatever its framework: its arguments, and the shape and type of its result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict

from . import _native
from ._emulator import is_emulating
from ._operands import Operand, Packed

Activation = Literal["relu", "leaky-relu", "gelu", "gelu-tanh", "sigmoid", "silu", "tanh"]
Gating = Literal["silu", "gelu", "gelu-tanh"]


class Options(TypedDict, total=False):
    """The further keywords of `matmul` and `linear`.

    An array among them broadcasts to the result, and is read on the device.
    """

    dtype: Any
    """The result's. By default it is the operands', bfloat16 for fp8, and int32 for integers."""
    alpha: Any
    """Scales the product. It is a number, which may be complex, or an array."""
    beta: Any
    """Scales `c` or the residual, in the same way."""
    row_scales: Any
    """Scale the product too: one for each row, as in shape (m, 1), or one for all."""
    column_scales: Any
    """The same for each column, as in shape (n,)."""
    a_zero_points: Any
    """Come off the bytes of `a` or `x`, exactly. They have that type, and a shape as `row_scales` do."""
    b_zero_points: Any
    """The same for `b` or a weight, with a shape as `column_scales` have."""
    gate: Any
    """A second `b` or weight, with the same shape and strides. The activation of its product scales that of the first."""
    gating: Gating
    """That activation. By default it is 'silu'."""
    slope: float
    """That of the leaky ReLU, in place of 0.01."""
    clamp: tuple[float, float]
    """The least and the most that an element may be, after the activation."""
    tf32: bool
    """Rounds float32 operands to 10 fraction bits, which is several times as fast."""
    fast_f32: bool
    """Lets Hopper's tensor cores multiply float32 by split products, with about the usual error."""
    conjugate_a: bool
    """Multiplies by the complex conjugate of `a` or `x`, with no copy. A tensor's `conj()` does so too."""
    conjugate_b: bool
    """The same for `b` or a weight."""
    triangle: Literal["lower", "upper"]
    """Computes only this triangle of each square matrix. The rest of `out` is kept, and that of a new result is zeros."""
    fast_accumulation: bool
    """Lets the sums of fp8 products keep only 14 bits."""
    batch_invariant: bool
    """Gives a row the same bits, whatever other rows there are."""
    bit_op: Literal["xor", "and", "sign-dot"]
    """What is summed of packed bits. By default it is 'xor', the Hamming distance."""
    op_class: Literal["simt", "wmma", "mma", "wgmma"]
    """Takes a kernel with these instructions."""
    kernel: str
    """Takes the kernel of this name."""
    split_k: int
    """Cuts each sum into at most so many parts."""
    cluster_split_k: int
    """The same among the blocks of a cluster."""
    stream_k: bool
    """Cuts the sums of the last wave of tiles."""
    tiling: tuple[int, int, int, int]
    """A tile's columns, the blocks of a cluster down and across, and the most stages."""


_Arguments = tuple[Any, Any, bool, Any, Any, str | None]
FACTORS = ("alpha", "beta", "row_scales", "column_scales")
"""The options that may be arrays which broadcast to the result."""
ZERO_POINTS = ("a_zero_points", "b_zero_points")


class Gemm(NamedTuple):
    """activation(a·b + c + bias). If it `is_linear`, `b` is a weight, and is transposed first."""

    a: Any
    b: Any
    is_linear: bool
    c: Any
    bias: Any
    activation: str | None
    options: dict[str, Any]

    def arguments(self) -> dict[str, Any]:
        """Its operands and other arrays, under the names that the caller knows."""
        names = ("x", "weight", "residual") if self.is_linear else ("a", "b", "c")
        given = {names[2]: self.c, "bias": self.bias}
        given |= {name: self.options[name] for name in self._array_options()}
        given = {name: array for name, array in given.items() if array is not None}
        return {names[0]: self.a, names[1]: self.b} | given

    def arrays(self) -> dict[str, Any]:
        """Those that are in the framework's memory."""
        return {
            name + ending: array
            for name, it in self.arguments().items()
            for ending, array in (it._arrays() if isinstance(it, Operand) else {"": it}).items()
        }

    def _array_options(self) -> list[str]:
        return [
            name
            for name in (*FACTORS, *ZERO_POINTS, "gate")
            if self.options.get(name) is not None
            and not (
                name in ("alpha", "beta") and isinstance(self.options[name], (int, float, complex))
            )
        ]

    def map(self, change: Callable[[Any], Any]) -> Gemm:
        """The same, with a `change` made to each of its `arrays`."""

        def changed(it: Any) -> Any:
            if isinstance(it, Operand):
                return it._map(change)
            return None if it is None else change(it)

        a, b, c, bias = (changed(it) for it in (self.a, self.b, self.c, self.bias))
        options = self.options | {
            name: changed(self.options[name]) for name in self._array_options()
        }
        return Gemm(a, b, self.is_linear, c, bias, self.activation, options)

    def shape(self) -> tuple[int, ...]:
        """The result's, if the operands agree. The extension says why they do not."""
        a, b = tuple(self.a.shape), tuple(self.b.shape)
        if len(b) < 2 or self.is_linear:
            return a[:-1] + b[:-1]
        axes = max(len(a), len(b)) - 2
        of_a, of_b = ((1,) * (axes - len(it)) + it for it in (a[:-2], b[:-2]))
        batch = tuple(other if one == 1 else one for one, other in zip(of_a, of_b, strict=True))
        return batch + a[-2:-1] + b[-1:]

    def default_dtype(self) -> str:
        """The name of the result's type, unless the caller gives one."""
        if isinstance(self.a, Packed):
            return "int32"
        # A quantised matrix has the type of the other operand. If that has none, the extension says so.
        dtype = getattr(self.a, "dtype", getattr(self.b, "dtype", "float32"))
        name = str(dtype).removeprefix("torch.")
        if name.startswith("float8"):
            return "bfloat16"
        return "int32" if name in ("int8", "uint8") else name

    def launch(
        self,
        out: Any,
        share: Callable[[Any], Any],
        stream: int | None,
        allocate: Callable[[int, Any], Any] | None,
    ) -> None:
        """Queues it on `stream`. `share` gives the extension's form of an array."""
        arguments, options = self._shared(share)
        _native.gemm(share(out), *arguments, allocate, stream, is_emulating.get(), **options)

    def check(self, out: Any, share: Callable[[Any], Any]) -> None:
        """Raises what `launch` would for the shapes, types and options."""
        arguments, options = self._shared(share)
        _native.check(share(out), *arguments, **options)

    def _shared(self, share: Callable[[Any], Any]) -> tuple[_Arguments, dict[str, Any]]:
        def shared(it: Any) -> Any:
            if isinstance(it, Operand):
                return it._shared(share)
            return None if it is None else share(it)

        a, b, c, bias = (shared(it) for it in (self.a, self.b, self.c, self.bias))
        options = self.options | {
            name: shared(self.options[name]) for name in self._array_options()
        }
        return (a, b, self.is_linear, c, bias, self.activation), options
