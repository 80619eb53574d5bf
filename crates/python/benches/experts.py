"""Times grouped products and the mixture-of-experts layer beside PyTorch's, on a GPU, in bfloat16.

Each is timed with random routing, and with a skewed one in which a tenth of the experts get half
of the slots. The sides take turns, back to back, and the median round counts.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import falchion

# The experts, rows, n and k.
PRODUCTS = [(8, 8192, 14336, 4096), (32, 8192, 4096, 7168), (128, 32768, 1536, 2048)]
PRODUCTS += [(128, 32768, 2048, 768), (128, 512, 1536, 2048), (8, 64, 14336, 4096)]
# The experts, those of each token, d and n.
LAYERS = {"Qwen3-30B-A3B": (128, 8, 2048, 768), "Mixtral": (8, 2, 4096, 14336)}
TOKENS = (16, 512, 4096, 32768)
ROUNDS = 5
ROUND_MILLISECONDS = 10


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16).div_(shape[-1] ** 0.5)


def choose(tokens: int, top: int, experts: int, is_skewed: bool) -> Tensor:
    odds, few = torch.ones(tokens, experts, device="cuda"), max(1, experts // 10)
    if is_skewed:
        odds[:, :few] = (experts - few) / few
    return torch.multinomial(odds, top)


def pytorch(x: Tensor, gate_up: Tensor, down: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    experts, order = chosen.flatten().sort()
    ends = torch.searchsorted(experts, torch.arange(len(down), device="cuda"), right=True).int()
    gate, up = torch._grouped_mm(x[order // chosen.shape[1]], gate_up.mT, ends).chunk(2, 1)
    outputs = torch._grouped_mm(torch.nn.functional.silu(gate) * up, down.mT, ends)
    rows = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device="cuda"))
    return (outputs[rows.view_as(chosen)] * weights[..., None]).sum(1)


def timed(work: Callable[[], Any], count: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(count):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / count


def race(label: str, operations: int, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    peaks, results = [], []
    for work in (ours, theirs):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        results.append(work())
        peaks.append((torch.cuda.max_memory_allocated() - before) >> 20)
    for found, expected in zip(*results, strict=True):
        error = torch.dist(found, expected) / expected.norm()
        assert error < 0.02, f"{label} is off by {error}"
    count = 1 + int(ROUND_MILLISECONDS / timed(theirs, 1))
    rounds = [(timed(ours, count), timed(theirs, count)) for _ in range(ROUNDS)]
    own, other = (statistics.median(it) for it in zip(*rounds, strict=True))
    rate = f"{1e3 * own:.0f} µs, {operations / own / 1e9:.0f} TFLOP/s"
    print(f"{label}: {rate}, ratio {other / own:.2f}; {peaks[0]} MiB beside {peaks[1]}")


def alone(function: Callable[..., Tensor], *arguments: Tensor) -> list[Tensor]:
    return [function(*arguments)]


def gradients(layer: Callable[..., Tensor], *arguments: Tensor) -> Any:
    leaves = [it.detach().requires_grad_(it.is_floating_point()) for it in arguments]
    return torch.autograd.grad(layer(*leaves), [it for it in leaves if it.requires_grad], leaves[0])


def products() -> None:
    for experts, rows, n, k in PRODUCTS:
        a, b = normal(rows, k), normal(experts, n, k).mT
        for routing in ("random", "skewed"):
            chosen = choose(rows, 1, experts, routing == "skewed").flatten()
            ends = chosen.bincount(minlength=experts).cumsum(0).int()
            sides = (falchion.grouped_matmul, torch._grouped_mm)
            label = f"{experts} experts, {rows}x{n}x{k}, {routing}"
            race(label, 2 * rows * n * k, *(partial(alone, it, a, b, ends) for it in sides))


def layers(peer: Callable[..., Tensor]) -> None:
    for name, (experts, top, d, n) in LAYERS.items():
        gate_up, down = normal(experts, 2 * n, d), normal(experts, d, n)
        for tokens, routing in ((it, kind) for it in TOKENS for kind in ("random", "skewed")):
            chosen = choose(tokens, top, experts, routing == "skewed")
            arguments = (normal(tokens, d) * d**0.5, gate_up, down, chosen, normal(tokens, top))
            label, operations = f"{name}, {tokens} tokens, {routing}", 6 * tokens * top * d * n
            race(
                label, operations, *(partial(alone, it, *arguments) for it in (falchion.moe, peer))
            )
            if tokens >= 4096:
                sides = (partial(gradients, it, *arguments) for it in (falchion.moe, pytorch))
                race(f"{label}, with gradients, to eager", 3 * operations, *sides)


if __name__ == "__main__":
    torch.manual_seed(1)
    products()
    layers(torch.compile(pytorch, dynamic=False))
