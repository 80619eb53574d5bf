"""Times attention beside cuDNN's, through PyTorch, on a GPU, in bfloat16.

Graphs take turns, the inputs rotate through twice L2, and the median round counts. Each result is
checked against the other side's.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import falchion

Side = Callable[[Tensor, Tensor, Tensor], Callable[[], Tensor]]
"""Prepares a call on q, k and v."""


class Shape(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    width: int
    causal: bool = False


PREFILL = [
    Shape(4, 16, 16, 4096, 4096, 128),
    Shape(4, 16, 16, 4096, 4096, 128, True),
    Shape(1, 32, 8, 16384, 16384, 128, True),
    Shape(4, 32, 32, 4096, 4096, 64),
    Shape(32, 12, 12, 512, 512, 64),
]
DECODE = [Shape(32, 32, 8, 1, 4096, 128), Shape(1, 32, 8, 1, 16384, 128)]
PAGE = 64
ROUNDS = 7
ROUND_MILLISECONDS = 10


def ours(shape: Shape, q: Tensor, k: Tensor, v: Tensor) -> Callable[[], Tensor]:
    return partial(falchion.attention, q, k, v, causal=shape.causal)


def paged(shape: Shape, q: Tensor, k: Tensor, v: Tensor) -> Callable[[], Tensor]:
    table = torch.randperm(shape.batch * shape.keys // PAGE, device="cuda")
    # A page has all the heads of each of its tokens together, as a server's does.
    pages = (it.transpose(1, 2).reshape(-1, PAGE, shape.key_heads, shape.width) for it in (k, v))
    return partial(
        falchion.attention,
        q,
        *(it.contiguous()[table.argsort()].transpose(1, 2) for it in pages),
        causal=shape.causal,
        page_table=table.view(shape.batch, -1).int(),
        key_lengths=torch.full((shape.batch,), shape.keys, device="cuda").int(),
    )


def cudnn(shape: Shape, q: Tensor, k: Tensor, v: Tensor) -> Callable[[], Tensor]:
    return partial(scaled_dot_product_attention, q, k, v, is_causal=shape.causal, enable_gqa=True)


def cudnn_packed(shape: Shape, q: Tensor, k: Tensor, v: Tensor) -> Callable[[], Tensor]:
    """For one query, the heads that share their keys can go as the queries of one head."""
    rows = q.view(shape.batch, shape.key_heads, -1, shape.width)
    return lambda: scaled_dot_product_attention(rows, k, v).reshape(q.shape)


def milliseconds(work: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def race(shape: Shape, sides: list[Side]) -> list[float]:
    """The microseconds of each side."""
    batch, heads, key_heads, queries, keys, width, _ = shape
    extents = [(batch, heads, queries, width), *[(batch, key_heads, keys, width)] * 2]
    size = 2 * sum(torch.Size(it).numel() for it in extents)
    count = 1 + 2 * torch.cuda.get_device_properties().L2_cache_size // size
    sets = [[torch.randn(it, device="cuda").bfloat16() for it in extents] for _ in range(count)]
    calls = [[side(*it) for it in sets] for side in sides]
    first, *others = (it[0]().float() for it in calls)
    for other in others:
        error = torch.dist(first, other) / other.norm()
        assert error < 0.01, f"{shape} is off by {error}"

    launches = count * (1 + int(ROUND_MILLISECONDS / count / milliseconds(calls[0][0])))
    graphs = [torch.cuda.CUDAGraph() for _ in sides]
    for graph, own in zip(graphs, calls, strict=True):
        with torch.cuda.graph(graph):
            for turn in range(launches):
                own[turn % count]()
    rounds = [[milliseconds(it.replay) for it in graphs] for _ in range(ROUNDS)]
    return [1e3 * statistics.median(it) / launches for it in zip(*rounds, strict=True)]


def rate(shape: Shape, microseconds: float) -> str:
    elements = shape.batch * shape.keys * shape.width
    if shape.queries == 1:
        return f"{4 * elements * shape.key_heads / microseconds / 1e6:.2f} TB/s"
    operations = (2 if shape.causal else 4) * elements * shape.heads * shape.queries
    return f"{operations / microseconds / 1e6:.0f} TFLOP/s"


def main() -> None:
    for shape in PREFILL + DECODE:
        sides = [ours, paged, cudnn, cudnn_packed][: 4 if shape.queries == 1 else 3]
        own, in_pages, *peers = race(shape, [partial(it, shape) for it in sides])
        ratios = f"{min(peers) / own:.3f} of cuDNN's speed; paged, {own / in_pages:.3f} of ours"
        print(f"{shape}: {own:.1f} µs, {rate(shape, own)}, {ratios}")


if __name__ == "__main__":
    torch.manual_seed(1)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        main()
