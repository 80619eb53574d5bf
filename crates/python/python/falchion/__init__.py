"""Tensor-core matrix multiplication for NVIDIA GPUs, on PyTorch, CuPy and JAX arrays.

d = falchion.matmul(a, b)
y = falchion.linear(x, w, bias, residual=skip, activation="gelu-tanh")
model = falchion.torch.convert(model)
"""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._attention import RotaryPairs, attention
from ._emulator import emulator
from ._functions import linear, matmul
from ._gemm import Activation, Gating, Options
from ._grouped import grouped_matmul, moe
from ._operands import BlockScaled, Packed, Sparse
from ._quantised import Checkpoint, Quantised, Scheme, quantise, quantise_blocks
from ._sparse import compress, prune

if TYPE_CHECKING:
    from . import torch as torch

__all__ = [
    "Activation",
    "BlockScaled",
    "Checkpoint",
    "Gating",
    "Options",
    "Packed",
    "Quantised",
    "RotaryPairs",
    "Scheme",
    "Sparse",
    "attention",
    "compress",
    "emulator",
    "grouped_matmul",
    "linear",
    "matmul",
    "moe",
    "prune",
    "quantise",
    "quantise_blocks",
]


def __getattr__(name: str) -> ModuleType:
    # PyTorch is optional, and takes seconds to import.
    if name == "torch":
        return importlib.import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
