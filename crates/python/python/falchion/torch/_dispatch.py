"""What a call on tensors goes through: autocast, autograd, the operator, or straight to a launch."""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.nn import Parameter

from .. import _native
from .._emulator import is_emulating
from .._functions import direct_linears
from .._gemm import Gemm
from .._operands import Sparse
from . import _autograd, _launch, _operator
from ._launch import workspace

share, uploader = _launch.share, _launch.uploader

_PLAIN = (Tensor, Parameter)
_AUTOCAST = (torch.float32, torch.float16, torch.bfloat16)


def _is_observed() -> bool:
    """Whether something records or transforms the operators that are called."""
    return bool(
        is_compiling()
        or _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or _is_tracing()
    )


def _direct_linear(
    x: Tensor, weight: Any, bias: Any, residual: Any, activation: str | None
) -> Tensor | None:
    """The commonest call, with as little Python as can be."""
    if _is_observed() or _is_any_autocast_enabled() or forward_ad._current_level >= 0:
        return None
    needs_gradients = False
    for it in (x, weight, bias, residual):
        if it is not None:
            if type(it) not in _PLAIN or it.is_neg():
                return None
            needs_gradients |= it.requires_grad
    if not x.is_cuda or x.is_nested or x.itemsize == 1 or weight is None or weight.ndim != 2:
        return None
    if not (shape := [*x.shape]):
        return None
    if needs_gradients and is_grad_enabled():
        if activation is not None or len(shape) < 2:
            return None
        return _autograd.eager_affine(Gemm(x, weight, True, residual, bias, None, {}), x.dtype)
    shape[-1] = weight.shape[0]
    out = x.new_empty(*shape)
    _native.gemm(out, x, weight, True, residual, bias, activation, workspace, None, False)
    return out


direct_linears[Tensor] = _direct_linear


def direct_gated(x: Tensor, up: Tensor, gate: Tensor, **options: Any) -> Tensor | None:
    """A gated linear unit in one launch, or None if a gradient or anything else needs its parts."""
    if _is_observed() or _is_any_autocast_enabled() or forward_ad._current_level >= 0:
        return None
    if type(x) is not Tensor or type(up) not in _PLAIN or type(gate) not in _PLAIN:
        return None
    if is_grad_enabled() and (x.requires_grad or up.requires_grad or gate.requires_grad):
        return None
    if x.itemsize != 2 or x.is_nested or x.is_neg() or x.is_meta or up.stride() != gate.stride():
        return None
    out = x.new_empty(*x.shape[:-1], up.shape[0])
    emulates = is_emulating.get()
    _native.gemm(
        out, x, up, True, None, None, None, workspace, None, emulates, gate=gate, **options
    )
    return out


def _autocast(gemm: Gemm, device: str) -> Gemm:
    if not torch.is_autocast_enabled(device):
        return gemm
    # A sparse operand cannot be cast, so the other follows it.
    fixed = [
        it.dtype for it in (gemm.a, gemm.b) if isinstance(it, Sparse) and it.dtype in _AUTOCAST
    ]
    dtype = fixed[0] if fixed else torch.get_autocast_dtype(device)
    a, b, gate = (
        it.to(dtype) if isinstance(it, Tensor) and it.dtype in _AUTOCAST else it
        for it in (gemm.a, gemm.b, gemm.options.get("gate"))
    )
    is_cast = getattr(a, "dtype", None) == dtype
    options = {name: it for name, it in gemm.options.items() if name != "tf32" or not is_cast}
    return gemm._replace(a=a, b=b, options=options if gate is None else options | {"gate": gate})


def run(gemm: Gemm, out: Tensor | None, dtype: Any) -> Tensor:
    for name, it in gemm.arrays().items():
        if it.is_nested:
            raise TypeError(f"`{name}` is a nested tensor, and needs to be a dense one")
    device = next(iter(gemm.arrays().values())).device.type
    gemm = _autocast(gemm, device) if out is None and device != "meta" else gemm
    if out is not None or dtype is None:
        dtype = getattr(torch, gemm.default_dtype()) if out is None else out.dtype
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"`dtype` is {dtype!r}, and needs to be one of PyTorch's")

    tensors = [*gemm.arrays().values(), *([] if out is None else [out])]
    are_dense = isinstance(gemm.a, Tensor) and isinstance(gemm.b, Tensor)
    are_plain = all(type(it) in _PLAIN and not it.is_meta for it in tensors)
    uses_operator = not are_plain or _is_observed()
    if uses_operator and not are_dense:
        # On this, `torch.compile` leaves the call out of its graph. A tracer would miss the launch.
        raise TypeError("a packed or sparse operand needs plain tensors, and cannot be traced")
    if not are_plain and "torch.distributed.tensor" in sys.modules:
        from . import _sharding  # noqa: F401

    is_dual = forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(it).tangent is not None for it in tensors
    )
    has_gradients = is_dual or (is_grad_enabled() and any(it.requires_grad for it in tensors))
    if "gate" in gemm.options and (has_gradients or uses_operator):
        return run(_with_gate_as_alpha(gemm, dtype), out, dtype)
    if has_gradients:
        return _with_gradients(gemm, out, dtype, uses_operator, is_dual)
    if uses_operator:
        result = _operator.call(gemm, dtype)
        if out is not None and out.shape != result.shape:
            raise ValueError(
                f"`out` has shape {tuple(out.shape)}, and the result {tuple(result.shape)}"
            )
        return result if out is None else out.copy_(result)
    if out is None:
        return _launch.product(gemm, dtype)
    _launch.launch(gemm, out)
    torch.autograd.graph.increment_version(out)
    return out


def _with_gate_as_alpha(gemm: Gemm, dtype: torch.dtype) -> Gemm:
    """The gradients need the gate's own product, and the operator takes no gate."""
    options = dict(gemm.options)
    gate, gating = options.pop("gate"), options.pop("gating", "silu")
    if "alpha" in options:
        raise ValueError("`alpha` cannot go with a `gate`")
    if gate.shape != gemm.b.shape:
        raise ValueError(f"`gate` has shape {tuple(gate.shape)}, and needs {tuple(gemm.b.shape)}")
    if gate.dtype != gemm.b.dtype or gate.itemsize < 2:
        raise TypeError(f"`gate` is {gate.dtype}, and needs the weight's type, of 16 bits or more")
    shared = {name: it for name, it in options.items() if name in ("tf32", "batch_invariant")}
    alpha = run(Gemm(gemm.a, gate, gemm.is_linear, None, None, gating, shared), None, dtype)
    return gemm._replace(options=options | {"alpha": alpha})


def _with_gradients(
    gemm: Gemm, out: Tensor | None, dtype: torch.dtype, uses_operator: bool, is_dual: bool
) -> Tensor:
    if out is not None:
        raise ValueError("`out` cannot be given where a gradient is needed")
    for name, it in gemm.arguments().items():
        if not isinstance(it, Tensor):
            raise TypeError(
                f"`{name}` is packed or sparse, so the product has no gradient: use `torch.no_grad()`"
            )
    if uses_operator and is_dual:
        raise NotImplementedError("forward-mode gradients need plain tensors and no transform")
    if not uses_operator and (
        gemm.activation is not None or gemm.options or min(gemm.a.dim(), gemm.b.dim()) < 2
    ):
        # PyTorch's own operators take a part of the work, and would accept more.
        gemm.check(gemm.a.new_empty((), dtype=dtype).expand(gemm.shape()), lambda it: it)
    return _autograd.differentiable(
        gemm, dtype, _operator.call if uses_operator else _autograd.eager_affine
    )
