"""The layers of a converted model."""

from __future__ import annotations

from typing import Any

import torch

from .._frameworks import constant_when_compiled
from .._functions import linear


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on Falchion. As that does, it takes tf32 only if PyTorch is set to."""

    batch_invariant: bool = False

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return apply(self, input, self.weight)


def apply(layer: Any, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The result of a `layer` that has this n by k `weight`."""
    tf32 = x.dtype is torch.float32 and _allows_tf32()
    if tf32 or layer.batch_invariant:
        return linear(x, weight, layer.bias, tf32=tf32, batch_invariant=layer.batch_invariant)
    return linear(x, weight, layer.bias)


@constant_when_compiled
def _allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")
