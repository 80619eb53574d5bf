"""The commonest calls, with as little Python as can be. Each gives None for a call that it leaves."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _dispatch_tls_is_dispatch_key_included,
    _is_any_autocast_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch._C._dynamo.guards import _empty_strided_cuda
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.nn import Parameter
from torch.utils import _python_dispatch

from .. import _functions, _native
from .._gemm import Gating, Gemm
from . import _autograd
from ._launch import workspace

PLAIN = (Tensor, Parameter)
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch

# A mode that comes before dispatch is not on the stack. This knows of it, but is true for all threads.
_has_any_mode = partial(getattr, _python_dispatch, "_is_in_torch_dispatch_mode")
# They are all written in C, since a frame of Python takes as long as two of them.
_MODES: list[tuple[Any, object]] = [
    (_len_torch_dispatch_stack, 0),
    (_has_any_mode, False),
    (_are_functorch_transforms_active, False),
    (_is_tracing, False),
    (_is_any_autocast_enabled, False),
    (partial(getattr, forward_ad, "_current_level"), -1),
]
# A build of PyTorch for the CPU has only the slower.
_current_gpu = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
_launch = _native.TorchLinear(
    PLAIN, _MODES, _empty_strided_cuda, _current_gpu, is_grad_enabled, workspace
).run


def launch(*arguments: Any) -> Any:
    # `substitute_in_graph` would save this frame, but takes seconds to import the compiler.
    return None if is_dynamo_compiling() else _launch(*arguments)


def is_observed() -> bool:
    """Whether something records or transforms the operators that are called."""
    return bool(
        is_compiling()
        or _len_torch_dispatch_stack()
        or (_has_any_mode() and _dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH))
        or _are_functorch_transforms_active()
        or _is_tracing()
    )


def _has_modes() -> bool:
    return is_compiling() or any(mode() != when_off for mode, when_off in _MODES)


def _needs_gradients(*tensors: Any) -> bool:
    return is_grad_enabled() and any(it is not None and it.requires_grad for it in tensors)


def _affine(x: Tensor, weight: Any, bias: Any, residual: Any, activation: str | None) -> Any:
    """A layer in training."""
    if _has_modes() or activation is not None or type(weight) not in PLAIN:
        return None
    if any(it is not None and type(it) not in PLAIN for it in (bias, residual)):
        return None
    is_dense = x.is_cuda and not x.is_nested and x.itemsize > 1 and x.ndim > 1 and weight.ndim == 2
    if is_dense and _needs_gradients(x, weight, bias, residual):
        return _autograd.eager_affine(Gemm(x, weight, True, residual, bias, None, {}), x.dtype)
    return None


_functions.direct_linears[Tensor] = launch, _affine


def gated(x: Any, up: Tensor, gate: Tensor, gating: Gating, batch_invariant: bool) -> Any:
    """A gated linear unit in one launch, unless a gradient or anything else needs its parts."""
    if type(x) is not Tensor or x.itemsize != 2 or type(up) not in PLAIN or type(gate) not in PLAIN:
        return None
    if up.stride() != gate.stride():
        return None
    if not x.is_cpu:
        return launch(x, up, None, None, None, batch_invariant, gate, gating)
    if _has_modes() or x.is_nested or _needs_gradients(x, up, gate):
        return None
    return _functions.linear(x, up, gate=gate, gating=gating, batch_invariant=batch_invariant)
