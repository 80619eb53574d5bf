"""JAX's arrays. They cannot be written, and only XLA knows their stream, so XLA calls us back."""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import jax
import numpy
from jax.experimental.buffer_callback import buffer_callback

from . import _numpy
from ._emulator import emulator, is_emulating
from ._gemm import Gemm
from ._operands import Sparse, Upload


class _Slot(NamedTuple):
    """Stands for an argument of a compiled call."""

    place: int
    shape: tuple[int, ...]


def _is_on_cpu(array: Any) -> bool:
    if isinstance(array, jax.core.Tracer):
        return bool(jax.default_backend() == "cpu")
    return any(device.platform == "cpu" for device in array.devices())


def share(array: Any) -> tuple[Any, int | None]:
    if _is_on_cpu(array):
        return _numpy.share(numpy.asarray(array))
    return array.block_until_ready(), 0


def is_writable(array: Any) -> bool:
    return False


def uploader(like: Any, dtype: str | None) -> Upload:
    element, sharding = dtype or like.dtype, like.sharding
    return lambda it, shape: jax.device_put(numpy.frombuffer(it, element).reshape(shape), sharding)


def empty(like: Any, dtype: str, shape: tuple[int, ...]) -> Any:
    raise TypeError("`x` is an array of JAX, which cannot be written: quantise it in JAX")


def _stand_in(array: Any) -> Any:
    """It has the shape and the type, and varies along each axis, in next to no memory."""
    few = numpy.zeros(1 + sum(array.shape), array.dtype)
    strides = [few.itemsize] * len(array.shape)
    return _numpy.share(numpy.lib.stride_tricks.as_strided(few, array.shape, strides))[0]


@lru_cache(maxsize=1024)
def _compiled(
    fields: tuple[Any, ...], options: tuple[Any, ...], result: Any, is_on_cpu: bool
) -> Callable[..., Any]:
    """For a `Gemm` that has a slot in place of each array."""
    gemm = Gemm._make((*fields, dict(options)))

    def launch(context: Any, out: Any, *buffers: Any) -> None:
        stream = None if is_on_cpu else context.stream
        with emulator():
            gemm.map(lambda slot: buffers[slot.place]).launch(out, lambda it: it, stream, None)

    compiled: Callable[..., Any] = jax.jit(
        buffer_callback(launch, result, vmap_method="sequential")
    )
    return compiled


def run(gemm: Gemm, out: Any, dtype: Any) -> Any:
    if out is not None:
        raise TypeError("`out` is an array of JAX, which cannot be written")
    result = jax.ShapeDtypeStruct(gemm.shape(), gemm.default_dtype() if dtype is None else dtype)
    # XLA would raise an error late, and as one of its own.
    gemm.check(result, _stand_in)
    arrays = gemm.arrays()
    on_cpu = [name for name, array in arrays.items() if _is_on_cpu(array)]
    if on_cpu and not is_emulating.get():
        raise ValueError(
            f"`{on_cpu[0]}` is on the CPU: move it to a GPU, or test with `falchion.emulator()`"
        )
    indices = count()
    *fields, options = gemm.map(lambda it: _Slot(next(indices), it.shape))
    if "clamp" in options:
        options["clamp"] = tuple(float(it) for it in options["clamp"])
    if "tiling" in options:
        options["tiling"] = tuple(options["tiling"])
    key = tuple(fields), tuple(options.items()), result, bool(on_cpu)
    # The cache would keep a sparse matrix's memory for good.
    has_sparse = any(isinstance(it, Sparse) for it in fields)
    product = (_compiled.__wrapped__ if has_sparse else _compiled)(*key)(*arrays.values())
    # XLA's buffer starts with anything in it.
    keep = {"lower": jax.numpy.tril, "upper": jax.numpy.triu}.get(options.get("triangle", ""))
    return product if keep is None else keep(product)
