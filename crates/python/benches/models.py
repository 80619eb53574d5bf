"""Times models on a GPU, each beside itself unconverted. It needs PyTorch and transformers.

The weights are seeded, in each model's published configuration, so nothing is downloaded.
"""

from __future__ import annotations

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import transformers

import falchion

Step = Callable[[], object]

CONFIGURATIONS = {
    "qwen3-1.7b": partial(
        transformers.Qwen3Config,
        hidden_size=2048,
        intermediate_size=6144,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    ),
    "llama-3-8b": partial(
        transformers.LlamaConfig,
        intermediate_size=14336,
        num_key_value_heads=8,
        vocab_size=128256,
    ),
    "gpt2": transformers.GPT2Config,
}
PREFILLS = (200, 520, 1800)
DECODE_BATCHES = (1, 16)
CONTEXT = 512
ROUNDS = 8


def race(steps: list[Step], calls: int = 1, waits: bool = True) -> list[float]:
    """The median seconds of each step. They take turns, so that drift favours none."""
    times: list[list[float]] = [[] for _ in steps]
    for turn in range(2 + ROUNDS):
        for step, own in list(zip(steps, times, strict=True))[:: 1 if turn % 2 else -1]:
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                step()
            if waits:
                torch.cuda.synchronize()
            own.append((time.perf_counter() - start) / calls)
    return [statistics.median(it[2:]) for it in times]


def peak_bytes(step: Step) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return int(torch.cuda.max_memory_allocated() - before)


def captured(step: Step) -> Step:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return lambda: graph.replay()


def pair(name: str) -> list[Any]:
    """PyTorch's model and ours, which share their weights."""
    torch.manual_seed(1)
    with torch.device("cuda"):
        theirs = transformers.AutoModelForCausalLM.from_config(
            CONFIGURATIONS[name](), dtype=torch.bfloat16
        )
    ours = copy.deepcopy(theirs, {id(it): it for it in theirs.parameters()})
    return [theirs, falchion.torch.convert(ours, quiet=True)]


def tokens(*shape: int) -> torch.Tensor:
    return torch.randint(50_000, shape, device="cuda")


def decode(model: Any, context: torch.Tensor) -> Step:
    cache = model(context, logits_to_keep=1).past_key_values
    last, position = context[:, -1:], torch.full((1, 1), CONTEXT, device="cuda")

    def step() -> object:
        # Each step starts from the same context.
        own = copy.copy(cache)
        own.layers = [copy.copy(it) for it in cache.layers]
        return model(last, past_key_values=own, position_ids=position).logits

    return step


def inference(name: str) -> Iterator[tuple[str, list[Step]]]:
    models = [it.eval() for it in pair(name)]
    for count in PREFILLS:
        prompt = tokens(1, count)
        yield f"prefill of {count}", [partial(it, prompt, logits_to_keep=1) for it in models]
    for batch in DECODE_BATCHES:
        context = tokens(batch, CONTEXT)
        yield f"decode at batch {batch}", [decode(it, context) for it in models]


def train(model: Any, optimiser: Any, batch: torch.Tensor) -> None:
    model(batch, labels=batch).loss.backward()
    optimiser.step()
    optimiser.zero_grad()


def show(label: str, times: list[float], more_bytes: int | None = None) -> None:
    theirs, ours = times
    memory = "" if more_bytes is None else f"{more_bytes / 2**20:+8.1f} MiB"
    print(
        f"{label:44}{theirs * 1e6:10.1f}{ours * 1e6:10.1f}{theirs / ours:7.3f}{memory}", flush=True
    )


def compare(label: str, steps: list[Step]) -> None:
    times = race(steps)
    show(label, times, peak_bytes(steps[1]) - peak_bytes(steps[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=CONFIGURATIONS, default=list(CONFIGURATIONS))
    names = parser.parse_args().models
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers {transformers.__version__}"
    )
    print(f"{'µs':44}{'PyTorch':>10}{'Falchion':>10}{'ratio':>7}{'peak':>12}")

    x, w, bias = (
        torch.randn(it, device="cuda").bfloat16() for it in ((1, 576), (576, 576), (576,))
    )
    for label, arguments in (("linear", (x, w)), ("linear with a bias", (x, w, bias))):
        calls: list[Step] = [
            partial(it, *arguments) for it in (torch.nn.functional.linear, falchion.linear)
        ]
        show(f"the host's time for {label}", race(calls, calls=200, waits=False))

    for name in names:
        if name == "gpt2":
            models, batch = [it.train() for it in pair(name)], tokens(8, 1024)
            optimiser = torch.optim.AdamW(models[0].parameters(), 1e-5, fused=True)
            compare(
                f"{name}, training on 8x1024",
                [partial(train, it, optimiser, batch) for it in models],
            )
            continue
        with torch.inference_mode():
            for label, steps in inference(name):
                compare(f"{name}, {label}, eager", steps)
                show(f"{name}, {label}, in a graph", race([captured(it) for it in steps], calls=3))


if __name__ == "__main__":
    main()
