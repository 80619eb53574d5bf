"""What a call on tensors goes through: autocast, autograd, the operator, or straight to a launch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad

from .._frameworks import imported
from .._gemm import ZERO_POINTS, Gemm
from .._operands import Sparse
from . import _autograd, _launch, _operator
from ._direct import PLAIN, is_observed

share, uploader, empty = _launch.share, _launch.uploader, _launch.empty
is_writable = _launch.is_writable

AUTOCAST = (torch.float32, torch.float16, torch.bfloat16)
_FOR_F32 = ("tf32", "fast_f32")


def _autocast(gemm: Gemm, device: str) -> Gemm:
    if not torch.is_autocast_enabled(device):
        return gemm
    # A sparse operand cannot be cast, so the other follows it.
    fixed = [it.dtype for it in (gemm.a, gemm.b) if isinstance(it, Sparse) and it.dtype in AUTOCAST]
    dtype = fixed[0] if fixed else torch.get_autocast_dtype(device)
    a, b, gate = (
        it.to(dtype) if isinstance(it, Tensor) and it.dtype in AUTOCAST else it
        for it in (gemm.a, gemm.b, gemm.options.get("gate"))
    )
    is_cast = getattr(a, "dtype", None) == dtype
    options = {name: it for name, it in gemm.options.items() if name not in _FOR_F32 or not is_cast}
    return gemm._replace(a=a, b=b, options=options if gate is None else options | {"gate": gate})


def has_tangent(tensors: Iterable[Tensor]) -> bool:
    """Whether a derivative in forward mode is asked of any."""
    return forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(it).tangent is not None for it in tensors
    )


def run(gemm: Gemm, out: Tensor | None, dtype: Any) -> Tensor:
    for name, it in gemm.arrays().items():
        if it.is_nested:
            raise TypeError(f"`{name}` is a nested tensor, and needs to be a dense one")
    gemm = _with_conjugates_as_views(gemm)
    device = next(iter(gemm.arrays().values())).device.type
    gemm = _autocast(gemm, device) if out is None and device != "meta" else gemm
    if out is not None or dtype is None:
        dtype = getattr(torch, gemm.default_dtype()) if out is None else out.dtype
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"`dtype` is {dtype!r}, and needs to be one of PyTorch's")

    tensors = [*gemm.arrays().values(), *([] if out is None else [out])]
    are_dense = all(isinstance(it, Tensor) for it in gemm.arguments().values())
    are_plain = all(type(it) in PLAIN and not it.is_meta for it in tensors)
    uses_operator = not are_plain or is_observed()
    if uses_operator and (not are_dense or any(it in gemm.options for it in ZERO_POINTS)):
        # On this, `torch.compile` leaves the call out of its graph. A tracer would miss the launch.
        raise TypeError(
            "a packed, sparse or quantised operand needs plain tensors, and cannot be traced"
        )
    if not are_plain and imported("torch.distributed.tensor", "DTensor") != ():
        from . import _sharding  # noqa: F401

    is_dual = has_tangent(tensors)
    has_gradients = is_dual or (is_grad_enabled() and any(it.requires_grad for it in tensors))
    if "gate" in gemm.options and are_dense and (has_gradients or uses_operator):
        return run(_with_gate_as_alpha(gemm, dtype), out, dtype)
    if has_gradients or uses_operator:
        if "triangle" in gemm.options:
            return _triangle_of_whole(gemm, out, dtype)
        gemm = _with_complex_factors_as_tensors(gemm, dtype)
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


def _with_conjugates_as_views(gemm: Gemm) -> Gemm:
    """PyTorch then knows of them, in gradients and in traces."""
    options = dict(gemm.options)
    a, b = (
        it.conj() if options.pop(name, False) and isinstance(it, Tensor) else it
        for name, it in (("conjugate_a", gemm.a), ("conjugate_b", gemm.b))
    )
    return gemm._replace(a=a, b=b, options=options)


def _with_complex_factors_as_tensors(gemm: Gemm, dtype: torch.dtype) -> Gemm:
    """The operator's numbers are real."""
    factors = {name: it for name, it in gemm.options.items() if isinstance(it, complex)}
    if factors and not dtype.is_complex:
        raise TypeError(f"`{next(iter(factors))}` is complex, and the result is {dtype}")
    tensors = {name: gemm.a.new_full((), it) for name, it in factors.items()}
    return gemm._replace(options=gemm.options | tensors)


def _triangle_of_whole(gemm: Gemm, out: Tensor | None, dtype: torch.dtype) -> Tensor:
    """For a gradient or a trace, PyTorch takes the triangle of the whole product."""
    options = dict(gemm.options)
    triangle, shape = options.pop("triangle"), gemm.shape()
    if min(gemm.a.dim(), gemm.b.dim()) < 2 or shape[-1] != shape[-2]:
        raise ValueError(f"the result has shape {shape}, and only a square one has a triangle")
    whole = run(gemm._replace(options=options), None, dtype)
    keep = torch.tril if triangle == "lower" else torch.triu
    if out is None:
        return keep(whole)
    if whole.requires_grad or out.shape != whole.shape:
        raise ValueError(f"`out` needs the shape {shape}, and cannot have a gradient")
    return out.copy_(torch.where(keep(torch.ones_like(whole, dtype=torch.bool)), whole, out))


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
    shared = {name: it for name, it in options.items() if name in (*_FOR_F32, "batch_invariant")}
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
                f"`{name}` is not a tensor, so the product has no gradient: use `torch.no_grad()`"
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
