"""Attention's forward pass."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arguments import check_shape, common_framework, queue, shared
from ._frameworks import Framework, imported
from ._operands import Operand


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
        log_sum_exp: Also gives that of each query's scores, as (batch, heads, queries) of float32.
        split_keys: How many blocks share a query's keys. By default that follows from the shapes.
        kernel: The name of the one to use.

    Returns:
        An array like `q`, with zeros for a query that sees no key. Its heads lie side by side in
        memory, so `transpose(1, 2)` makes it contiguous.
    """
    indices = {
        "key_lengths": key_lengths,
        "left_padding": left_padding,
        "page_table": page_table,
        "query_offsets": query_offsets,
        "key_offsets": key_offsets,
    }
    given = {"q": q, "k": k, "v": v} | {name: it for name, it in indices.items() if it is not None}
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
    )
    if isinstance(q, imported("torch", "Tensor")):
        from .torch import _attention

        results = _attention.attention([q, k, v, *indices.values()], settings)
    else:
        results = launch(framework, [q, k, v, *indices.values()], settings)
    return tuple(results) if log_sum_exp else results[0]


Settings = tuple[bool, float | None, int | None, bool, int | None, str | None]
"""The arguments that are not arrays, in their order."""


def _count(name: str, value: int | None) -> int | None:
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
    (q, k, *_), (causal, scale, window, log_sum_exp, split_keys, kernel) = arrays, settings
    results = empty_results(framework, q, log_sum_exp)
    matrices = [it[None] if it is not None and len(it.shape) == 1 else it for it in arrays]
    others = {
        "heads": (q.shape[1], k.shape[1]),
        "causal": causal,
        "scale": scale,
        "window": window,
        "split_keys": split_keys,
        "kernel": kernel,
    }
    writes = shared(framework, *results, None)[:2]
    _native.attention(shared(framework, *matrices), writes, others, queue(framework, q))
    return results
