"""Attention's forward pass."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, get_args

from . import _native
from ._arguments import check_shape, common_framework, queue, shared
from ._frameworks import Framework, imported
from ._operands import Operand

RotaryPairs = Literal["halves", "adjacent"]
"""Which columns turn together: those half a head apart, as in transformers, or neighbours."""

_ROTARY_PAIRS = get_args(RotaryPairs)


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    key_lengths: Any = None,
    left_padding: Any = None,
    page_table: Any = None,
    query_offsets: Any = None,
    key_offsets: Any = None,
    appending: tuple[Any, Any] | None = None,
    rotary: Any = None,
    rotary_pairs: RotaryPairs = "halves",
    log_sum_exp: bool = False,
    split_keys: int | None = None,
    kernel: str | None = None,
) -> Any:
    """softmax(scale * q @ k.T) @ v for each head, without storing the scores. It has no gradient.

    The arrays are of PyTorch, CuPy or NumPy, and may have any strides. Lengths, offsets and page
    numbers are int32 or int64. Only kernels read them, so one captured graph serves every step.

    Args:
        q: (batch, heads, queries, width), in float16 or bfloat16. The width is a multiple of 8, up
            to 256.
        k: (batch, key heads, keys, width), whose heads divide those of `q`.
        v: As `k`.
        causal: A query sees no later key. The last query has the last key's place.
        scale: 1 / sqrt(width) by default.
        window: A query sees only keys that are fewer than so many places from its own.
        key_lengths: (batch,). What lies past a sequence's length may hold anything.
        left_padding: (batch,): the rows before its first key, which its length includes.
        page_table: (batch, pages of each). `k` and `v` are then (pages, key heads, page size,
            width), and need `key_lengths`.
        query_offsets: (batch + 1,). `q` then has a batch of 1, in which the sequences follow each
            other between these offsets.
        key_offsets: The same for `k` and `v`.
        appending: The keys and the values of these queries, each (batch, key heads, queries,
            width). They are first written to `k` and `v`, in place, at the end of each sequence,
            whose length includes them. Those need contiguous rows that are aligned to 16 bytes.
        rotary: (width / 2,) of float32: the radians by which each pair of columns turns from one
            place to the next. It turns the queries and the appended keys on their way.
        rotary_pairs: Which columns are a pair. "halves" needs a width that is a multiple of 16.
        log_sum_exp: Also gives that of each query's scores, as (batch, heads, queries) of float32.
        split_keys: How many blocks share a query's keys. By default that follows from the shapes.
        kernel: The name of the one to use.

    Returns:
        An array like `q`, with zeros for a query that sees no key. Its heads lie side by side in
        memory, so `transpose(1, 2)` makes it contiguous.
    """
    if appending is not None and not (isinstance(appending, tuple | list) and len(appending) == 2):
        raise TypeError("`appending` needs to be a pair of arrays: the new keys and values")
    if rotary_pairs not in _ROTARY_PAIRS:
        raise ValueError(
            f"`rotary_pairs` is {rotary_pairs!r}, and needs to be one of {_ROTARY_PAIRS}"
        )
    new = {} if appending is None else {"appending[0]": appending[0], "appending[1]": appending[1]}
    optional = {
        "key_lengths": key_lengths,
        "left_padding": left_padding,
        "page_table": page_table,
        "query_offsets": query_offsets,
        "key_offsets": key_offsets,
        "rotary": rotary,
    }
    given = {"q": q, "k": k, "v": v} | new
    given |= {name: it for name, it in optional.items() if it is not None}
    for name, it in given.items():
        if isinstance(it, Operand) or not hasattr(it, "shape"):
            kind = type(it).__name__
            raise TypeError(f"`{name}` is a {kind}, and needs to be of PyTorch, CuPy or NumPy")
    framework = common_framework(**given)
    _check_shapes(given)
    settings = (
        bool(causal),
        None if scale is None else float(scale),
        _count("window", window),
        bool(log_sum_exp),
        _count("split_keys", split_keys),
        kernel,
        rotary_pairs,
    )
    arrays = [q, k, v, *optional.values(), *(appending or (None, None))]
    if isinstance(q, imported("torch", "Tensor")):
        from .torch import _attention

        results = _attention.attention(arrays, settings)
    else:
        results = launch(framework, arrays, settings)
    return tuple(results) if log_sum_exp else results[0]


Settings = tuple[bool, float | None, int | None, bool, int | None, str | None, RotaryPairs]
"""The arguments that are not arrays, in their order."""


def _count(name: str, value: int | None) -> int | None:
    if value is not None and not hasattr(value, "__index__"):
        raise TypeError(f"`{name}` is {value!r}, and needs to be one integer")
    if value is not None and not 1 <= operator.index(value) < 2**63:
        raise ValueError(f"`{name}` is {value}, and needs to be from 1 to 2^63")
    return None if value is None else operator.index(value)


def _check_shapes(given: dict[str, Any]) -> None:
    q, k, offsets = given["q"], given["k"], given.get("query_offsets")
    check_shape("q", q, ("batch" if offsets is None else 1, "heads", "queries", "width"))
    batch = q.shape[0]
    if offsets is not None:
        check_shape("query_offsets", offsets, ("batch + 1",))
        batch = max(offsets.shape[0] - 1, 0)
    matrices = "pages" if "page_table" in given else 1 if "key_offsets" in given else batch
    check_shape("k", k, (matrices, "key heads", "keys", q.shape[3]), "`q`")
    check_shape("v", given["v"], tuple(k.shape), "`k`")
    if k.shape[1] == 0 or q.shape[1] == 0 or q.shape[1] % k.shape[1]:
        raise ValueError(
            f"`q` has {q.shape[1]} heads, and needs a multiple of the {k.shape[1]} that `k` has"
        )
    for name in ("appending[0]", "appending[1]"):
        if name in given:
            check_shape(name, given[name], (q.shape[0], k.shape[1], *q.shape[2:]), "`q` and `k`")
    if "rotary" in given:
        if "appending[0]" not in given:
            raise ValueError("`rotary` needs `appending`: the keys in a cache are turned already")
        check_shape("rotary", given["rotary"], (q.shape[3] // 2,), "the width")
    needed: dict[str, tuple[int | str, ...]] = {
        "key_lengths": (batch,),
        "left_padding": (batch,),
        "page_table": (batch, "pages of each"),
        "key_offsets": (batch + 1,),
    }
    for name, shape in needed.items():
        if name in given:
            check_shape(name, given[name], shape, "the batch")


def empty_results(framework: Framework, q: Any, log_sum_exp: bool) -> list[Any]:
    """Those of `attention`, unwritten."""
    (batch, heads, queries, width), dtype = q.shape, str(q.dtype).removeprefix("torch.")
    o = framework.empty(q, dtype, (batch, queries, heads, width)).swapaxes(1, 2)
    return [o, framework.empty(q, "float32", (batch, heads, queries))] if log_sum_exp else [o]


def launch(framework: Framework, arrays: Sequence[Any], settings: Settings) -> list[Any]:
    """`attention`, with no regard to gradients or tracing."""
    q, k, v, *_, new_values = arrays
    causal, scale, window, log_sum_exp, split_keys, kernel, rotary_pairs = settings
    results = empty_results(framework, q, log_sum_exp)
    reads = [it[None] if it is not None and len(it.shape) == 1 else it for it in arrays]
    writes = [results[0], results[1] if log_sum_exp else None, None, None]
    if new_values is not None:
        for name, it in (("k", k), ("v", v)):
            if not framework.is_writable(it):
                raise ValueError(
                    f"`{name}` cannot be written where it lies: append to a copy, "
                    "or in JAX update the cache before the call"
                )
        reads[1:3], writes[2:] = (None, None), (k, v)
    others = {
        "heads": (q.shape[1], k.shape[1]),
        "causal": causal,
        "scale": scale,
        "window": window,
        "split_keys": split_keys,
        "kernel": kernel,
        "has_adjacent_pairs": rotary_pairs == "adjacent",
    }
    reads, writes = shared(framework, *reads), shared(framework, *writes)
    _native.attention(reads, writes, others, queue(framework, q))
    return results
