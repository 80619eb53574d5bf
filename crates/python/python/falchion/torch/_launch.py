"""Launching on tensors that have memory, with no regard to gradients or tracing."""

from typing import Any

import torch

from .._gemm import Gemm


def workspace(size: int, like: torch.Tensor) -> torch.Tensor:
    return like.new_empty(size, dtype=torch.uint8)


def _resolved(tensor: torch.Tensor) -> torch.Tensor:
    """DLPack cannot say that a tensor is negated or all zeros, which PyTorch may only note."""
    return tensor.clone() if tensor.is_neg() or tensor._is_zerotensor() else tensor


def share(array: torch.Tensor) -> tuple[Any, int | None]:
    return _resolved(array), None


def result_of(gemm: Gemm, dtype: torch.dtype) -> torch.Tensor:
    return next(iter(gemm.arrays().values())).new_empty(gemm.shape(), dtype=dtype)


def launch(gemm: Gemm, out: torch.Tensor) -> torch.Tensor:
    result = _resolved(out)
    gemm.map(_resolved).launch(result, lambda it: it, None, workspace)
    return out if result is out else out.copy_(result)
