"""Times 4-bit layers beside Falchion's own bfloat16 and PyTorch's 4-bit kernel, on a GPU.

The method is that of `falchion bench --models`: graphs take turns, weights rotate through twice
L2, and an element-wise kernel runs before each launch and is taken off its time.
"""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import falchion

Layer = Callable[[torch.Tensor], Any]
Maker = Callable[[torch.Tensor], Layer]
"""Prepares a weight of bfloat16, n by k."""

# The n and k of the four layers of Llama-3-8B and of Qwen2.5-7B.
LAYERS = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)]
LAYERS += [(4608, 3584), (3584, 3584), (37888, 3584), (3584, 18944)]
TOKENS = (1, 4, 8, 16, 32, 64, 256, 1024, 4096)
GROUP = 128
ROUNDS = 5


def ours(weight: torch.Tensor) -> Layer:
    scheme = falchion.Scheme("int4", GROUP, zero_points=True)
    return partial(falchion.linear, weight=falchion.quantise(weight, scheme))


def dense(weight: torch.Tensor) -> Layer:
    return partial(falchion.linear, weight=weight.clone())


def int4pack(weight: torch.Tensor) -> Layer:
    groups = weight.float().unflatten(1, (-1, GROUP))
    least = groups.amin(2, keepdim=True)
    scales = (groups.amax(2, keepdim=True) - least) / 15
    codes = ((groups - least) / scales).round().flatten(1).to(torch.uint8)
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    affine = torch.cat([scales, least + 8 * scales], 2).transpose(0, 1).contiguous().bfloat16()
    return lambda x: torch._weight_int4pack_mm(x, packed, GROUP, affine)


PEERS: dict[str, tuple[Maker, int]] = {"our bf16": (dense, 4096), "int4pack": (int4pack, 16)}
"""Each with the most tokens that it is timed at."""


def captured(layers: list[Layer], x: torch.Tensor, launches: int) -> torch.cuda.CUDAGraph:
    between = torch.zeros(256, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for turn in range(launches):
            between.add_(1)
            layers[turn % len(layers)](x)
    vars(graph)["between"] = between
    return graph


def race(graphs: list[torch.cuda.CUDAGraph]) -> list[float]:
    """The median milliseconds of each. They take turns, so that drift favours none."""
    order = [it for turn in range(1 + ROUNDS) for it in range(len(graphs))[:: turn % 2 * 2 - 1]]
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(order) + 1)]
    events[0].record()
    for index, end in zip(order, events[1:], strict=True):
        graphs[index].replay()
        end.record()
    torch.cuda.synchronize()
    times = defaultdict(list)
    for index, start, end in zip(order, events, events[1:], strict=False):
        times[index].append(start.elapsed_time(end))
    return [statistics.median(times[it][1:]) for it in range(len(graphs))]


def main() -> None:
    torch.manual_seed(1)
    ratios: dict[tuple[str, int], list[float]] = defaultdict(list)
    cache = torch.cuda.get_device_properties().L2_cache_size
    for n, k in LAYERS:
        weight = torch.randn(n, k, device="cuda", dtype=torch.bfloat16) / k**0.5
        copies = -(2 * cache // -(n * k // 2))
        makers = {"ours": (ours, max(TOKENS))} | PEERS
        prepared = {name: [it(weight) for _ in range(copies)] for name, (it, _) in makers.items()}
        for tokens in TOKENS:
            x = torch.randn(tokens, k, device="cuda", dtype=torch.bfloat16)
            sides = {name: it for name, it in prepared.items() if tokens <= makers[name][1]}
            exact = (x @ weight.T).float()
            for name, layers in sides.items():
                error = (layers[0](x).float() - exact).norm() / exact.norm()
                assert error < 0.15, f"{name} is off by {error} at {tokens}x{n}x{k}"
            launches = copies * (-(48 // -copies) if tokens <= 256 else 1)
            idle: list[Layer] = [lambda _: None]
            *times, between = race([captured(it, x, launches) for it in [*sides.values(), idle]])
            own, *others = ((it - between) / launches * 1e3 for it in times)
            for name, time in zip(list(sides)[1:], others, strict=True):
                ratios[name, tokens].append(time / own)
            print(f"{tokens}x{n}x{k}: {own:.1f} µs; others", *(f"{it:.1f}" for it in others))
    print("As fast as, by geometric mean (worst):")
    for (name, tokens), all in sorted(ratios.items()):
        print(f"{name}, {tokens} tokens: {statistics.geometric_mean(all):.2f} ({min(all):.2f})")


if __name__ == "__main__":
    main()
