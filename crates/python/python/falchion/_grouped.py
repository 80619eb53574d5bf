"""Grouped products, and the mixture-of-experts layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _native
from ._arguments import check_shape, common_framework, queue, shared
from ._frameworks import Framework, imported
from ._gemm import Gemm
from ._operands import Operand


def grouped_matmul(a: Any, b: Any, ends: Any, *, bias: Any = None) -> Any:
    """One product for each group, where group g lies from `ends[g - 1]`, or 0, up to `ends[g]`.

    Only the kernel reads the ends, so a captured graph replays with other sizes. The arrays are of
    PyTorch, CuPy or NumPy, in float16 or bfloat16, and may have any strides.

    Args:
        a: (rows, k), whose rows are in groups; or (m, rows), whose columns are.
        b: (groups, k, n) for the first, and (rows, n) for the second. The first may be the
            transpose of a `Quantised`, or both `a` and it `BlockScaled`.
        ends: (groups,), of int32.
        bias: (groups, n) or (n,).

    Returns:
        (rows, n), with zeros in the rows past the last end; or (groups, m, n).
    """
    framework = common_framework(a=a, b=b, ends=ends, **({} if bias is None else {"bias": bias}))
    check_shape("a", a, ("rows", "k"))
    check_shape("ends", ends, ("groups",))
    if str(ends.dtype).removeprefix("torch.") != "int32":
        raise TypeError(f"`ends` is {ends.dtype}, and needs to be int32")
    (groups,), k = ends.shape, a.shape[1]
    check_shape("b", b, (k, "n") if len(b.shape) == 2 else (groups, k, "n"), "`ends` and `a`")
    if bias is not None:
        check_shape("bias", bias, (groups, b.shape[-1])[len(bias.shape) == 1 :], "`ends` and `b`")
    if isinstance(ends, imported("torch", "Tensor")):
        from .torch import _grouped

        return _grouped.grouped_matmul(a, b, ends, bias)
    return launch_grouped(framework, a, b, ends, bias)


def moe(x: Any, gate_up: Any, down: Any, chosen: Any, weights: Any) -> Any:
    """For each token, the weighted sum of its experts' down(silu(gate(x)) * up(x)).

    It never waits for the GPU, and the same arguments give the same bits.

    Args:
        x: (tokens, d), in float16 or bfloat16.
        gate_up: (experts, 2n, d), with all the gate's rows first. It has the type of `x`, or is
            `Quantised` or `BlockScaled`.
        down: (experts, d, n), with the same choice.
        chosen: (tokens, top), of int32 or int64. A number that is no expert's means none.
        weights: (tokens, top), in float16, bfloat16 or float32.
    """
    framework = common_framework(x=x, gate_up=gate_up, down=down, chosen=chosen, weights=weights)
    for name, it in (("x", x), ("chosen", chosen), ("weights", weights)):
        if isinstance(it, Operand):
            raise TypeError(f"`{name}` is a {type(it).__name__}, which only a weight can be")
    check_shape("x", x, ("tokens", "d"))
    check_shape("down", down, ("experts", x.shape[1], "n"), "`x`")
    experts, d, n = down.shape
    check_shape("gate_up", gate_up, (experts, 2 * n, d), "`down`")
    check_shape("chosen", chosen, (x.shape[0], "top"), "`x`")
    check_shape("weights", weights, tuple(chosen.shape), "`chosen`")
    if isinstance(x, imported("torch", "Tensor")):
        from .torch import _moe

        return _moe.moe(x, gate_up, down, chosen, weights)
    return launch_moe(framework, x, gate_up, down, chosen, weights)


def _transposed(weight: Any) -> Any:
    return weight.swapaxes(1, 2) if hasattr(weight, "swapaxes") else weight.T


def empty_product(framework: Framework, a: Any, b: Any, ends: Any) -> Any:
    """The result of `grouped_matmul`, unwritten."""
    shape = (ends.shape[0], a.shape[0], b.shape[-1])[len(b.shape) - 2 :]
    return framework.empty(ends, Gemm(a, b, False, None, None, None, {}).default_dtype(), shape)


def launch_grouped(framework: Framework, a: Any, b: Any, ends: Any, bias: Any) -> Any:
    """`grouped_matmul`, with no regard to gradients or tracing."""
    out = empty_product(framework, a, b, ends)
    bias = None if bias is None else bias[..., None, :]
    result, *arguments, bias = shared(framework, out, a, b, ends[None], bias)
    _native.grouped_matmul(result, arguments, bias, len(b.shape) == 3, queue(framework, out))
    return out


def launch_moe(framework: Framework, x: Any, *others: Any) -> Any:
    """The same for `moe`."""
    y = framework.empty(x, str(x.dtype).removeprefix("torch."), tuple(x.shape))
    launch_moe_stage(framework, "launch", (x, *others), (), (y,))
    return y


def launch_moe_stage(
    framework: Framework,
    stage: str,
    layer: Sequence[Any],
    reads: Sequence[Any],
    writes: Sequence[Any],
) -> None:
    """Queues a method of Rust's `Moe`, for the arguments of a `layer`, with the method's own."""

    def padded(arrays: Sequence[Any], count: int) -> list[Any]:
        # Only the experts' weights, and the gradients of those, have three axes.
        turned = [it if it is None or len(it.shape) == 2 else _transposed(it) for it in arrays]
        return shared(framework, *turned) + [None] * (count - len(arrays))

    _native.moe(
        stage, padded(layer, 5), padded(reads, 2), padded(writes, 3), queue(framework, layer[0])
    )
