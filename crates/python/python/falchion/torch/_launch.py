"""Launching on tensors that have memory, with no regard to gradients or tracing."""

from typing import Any

import torch

from .. import _native
from .._gemm import Gemm
from .._operands import Upload


def workspace(size: int, like: torch.Tensor) -> torch.Tensor:
    return like.new_empty(size, dtype=torch.uint8)


def _is_lazy(tensor: torch.Tensor) -> bool:
    """DLPack cannot say that a tensor is negated, conjugated or all zeros, which PyTorch may only note."""
    return bool(tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor())


def _resolved(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone() if _is_lazy(tensor) else tensor


def share(array: torch.Tensor) -> tuple[Any, int | None]:
    return _resolved(array), None


def is_writable(array: torch.Tensor) -> bool:
    return not _is_lazy(array)


def uploader(like: torch.Tensor, dtype: str | None) -> Upload:
    element, device = like.dtype if dtype is None else getattr(torch, dtype), like.device

    def upload(data: bytes, shape: tuple[int, ...]) -> torch.Tensor:
        if not data:
            return torch.empty(shape, dtype=element, device=device)
        return torch.frombuffer(bytearray(data), dtype=element).reshape(shape).to(device)

    return upload


def empty(like: torch.Tensor, dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return like.new_empty(shape, dtype=getattr(torch, dtype))


def result_of(gemm: Gemm, dtype: torch.dtype) -> torch.Tensor:
    like = next(iter(gemm.arrays().values()))
    allocate = like.new_zeros if "triangle" in gemm.options else like.new_empty
    return allocate(gemm.shape(), dtype=dtype)


def _with_conjugates_as_options(gemm: Gemm) -> Gemm:
    """The kernel conjugates an operand as it reads it."""
    operands, options = {"a": gemm.a, "b": gemm.b}, dict(gemm.options)
    for name, it in operands.items():
        if isinstance(it, torch.Tensor) and it.is_conj():
            operands[name], options[f"conjugate_{name}"] = it.conj(), True
    return gemm._replace(a=operands["a"], b=operands["b"], options=options)


def launch(gemm: Gemm, out: torch.Tensor) -> torch.Tensor:
    for name, it in (gemm.arrays() | {"out": out}).items():
        # FSDP frees a parameter in this way. On a GPU, the driver knows that the address has no memory.
        if (
            it.is_cpu
            and it.layout == torch.strided
            and it.numel()
            and not it.untyped_storage().nbytes()
        ):
            raise ValueError(f"`{name}` has no memory")
    result = _resolved(out)
    _with_conjugates_as_options(gemm).map(_resolved).launch(result, lambda it: it, None, workspace)
    return out if result is out else out.copy_(result)


def product(gemm: Gemm, dtype: torch.dtype) -> torch.Tensor:
    """Launches into a new tensor."""
    a, b, is_linear, c, bias, activation, options = gemm
    tensors = [it for it in (a, b, c, bias) if it is not None]
    are_ready = all(
        isinstance(it, torch.Tensor) and it.is_cuda and not _is_lazy(it) for it in tensors
    )
    if options or not are_ready:
        return launch(gemm, result_of(gemm, dtype))
    # Such a call has nothing to convert, and to look for that takes longer than the launch.
    out = a.new_empty(gemm.shape(), dtype=dtype)
    _native.gemm(out, a, b, is_linear, c, bias, activation, workspace, None, False)
    return out
