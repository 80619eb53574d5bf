"""Which framework an array is of."""

import sys
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, get_args

from ._gemm import Activation, Gating, Gemm, Options
from ._operands import Operand, Upload

_OPTIONS = tuple(Options.__annotations__)
_ACTIVATIONS = get_args(Activation)
_GATINGS = get_args(Gating)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Framework(Protocol):
    """What the module for each framework has."""

    def run(self, gemm: Gemm, out: Any, dtype: Any) -> Any:
        """Queues `gemm`, and gives its result. That is `out`, or else new and of this `dtype`."""

    def share(self, array: Any) -> tuple[Any, int | None]:
        """The extension's form of an array to read, and the stream for work on it."""

    def is_writable(self, array: Any) -> bool:
        """Whether a write to what `share` gives would reach the array, and not a copy."""

    def uploader(self, like: Any, dtype: str | None) -> Upload:
        """For arrays on the device of `like`, which it does not keep. They have this type, or else that of `like`."""

    def empty(self, like: Any, dtype: str, shape: tuple[int, ...]) -> Any:
        """A new array on the device of `like`, to be written."""


def constant_when_compiled(function: _Function) -> _Function:
    """As `torch.compiler.assume_constant_result`, which takes seconds to import the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


# To trace it, the compiler would walk the table of modules, and fail if any thread imported one.
@constant_when_compiled
def imported(module: str, kind: str) -> Any:
    """That class, for `isinstance`. A framework that has not been imported has no arrays."""
    return getattr(sys.modules.get(module), kind, ())


def _is_a(array: Any, module: str, kind: str) -> bool:
    return isinstance(array, imported(module, kind))


def framework_of(array: Any, name: str) -> Framework:
    """That of the argument with this `name`."""
    if _is_a(array, "torch", "Tensor"):
        from .torch import _dispatch

        return _dispatch
    if _is_a(array, "numpy", "ndarray") or _is_a(array, "cupy", "ndarray"):
        from . import _numpy

        return _numpy
    if _is_a(array, "jax", "Array"):
        from . import _jax

        return _jax
    kind = type(array).__name__
    raise TypeError(
        f"`{name}` is a {kind}, and needs to be an array of PyTorch, CuPy, JAX or NumPy"
    )


def _checked(gemm: Gemm) -> Gemm:
    """The extension checks these too, but a framework may act on them first."""
    for name in gemm.options:
        if name not in _OPTIONS:
            raise TypeError(f"there is no option `{name}`")
    if gemm.activation is not None and gemm.activation not in _ACTIVATIONS:
        raise ValueError(
            f"`activation` is {gemm.activation!r}, and needs to be one of {_ACTIVATIONS}"
        )
    gating = gemm.options.get("gating")
    if gating is not None and (gating not in _GATINGS or gemm.options.get("gate") is None):
        raise ValueError(f"`gating` is {gating!r}, and needs a `gate` and to be one of {_GATINGS}")
    if gemm.options.get("triangle") not in (None, "lower", "upper"):
        raise ValueError(
            f"`triangle` is {gemm.options['triangle']!r}, and needs to be 'lower' or 'upper'"
        )
    given = ((name, it) for name, it in gemm.options.items() if it is not None)
    return gemm._replace(
        options={name: it.item() if _is_a(it, "numpy", "number") else it for name, it in given}
    )


def run(gemm: Gemm, out: Any) -> Any:
    """Gives `gemm` to the one framework that all its arrays are of."""
    gemm = _checked(gemm)
    arrays = gemm.arrays() | ({} if out is None else {"out": out})
    for name, it in gemm.arguments().items():
        if name not in ("a", "b", "x", "weight", "gate") and isinstance(it, Operand):
            raise TypeError(f"`{name}` is a {type(it).__name__}, which only an operand can be")
    if not arrays:
        raise TypeError(f"only one of `{'` and `'.join(gemm.arguments())}` can be sparse")
    first = next(iter(arrays))
    framework = framework_of(arrays[first], first)
    for name, array in arrays.items():
        if framework_of(array, name) is not framework:
            raise TypeError(f"`{first}` and `{name}` are arrays of different frameworks")
    dtype = gemm.options.pop("dtype", None)
    if out is not None and dtype is not None and out.dtype != dtype:
        raise TypeError(f"`out` is {out.dtype}, and `dtype` is {dtype}")
    return framework.run(gemm, out, dtype)
