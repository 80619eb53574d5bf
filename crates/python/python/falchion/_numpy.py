"""NumPy's arrays, and CuPy's, which work alike."""

import importlib
import sys
from contextlib import nullcontext
from typing import Any

import numpy

from ._gemm import Gemm
from ._operands import Upload

# Neither library shares the types of `ml_dtypes` through DLPack, so they go as integers.
_RETYPED = {"bfloat16": "bf16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}


def _is_on_gpu(array: Any) -> bool:
    return not isinstance(array, numpy.ndarray)


def _is_shareable(array: Any) -> bool:
    strides = (it for it, extent in zip(array.strides, array.shape, strict=True) if extent > 1)
    # NumPy aligns a complex number only to its parts.
    address = array.data.ptr if _is_on_gpu(array) else array.__array_interface__["data"][0]
    return bool(array.dtype.isnative) and all(
        it >= 0 and it % array.itemsize == 0 for it in (address, *strides)
    )


def _retyped(array: Any) -> Any:
    element = _RETYPED.get(array.dtype.name)
    return array if element is None else (array.view(f"u{array.itemsize}"), element)


def _readable(array: Any) -> Any:
    return array if _is_shareable(array) else array.astype(array.dtype.newbyteorder("="), order="C")


def _stream(array: Any) -> int | None:
    if not _is_on_gpu(array):
        return None
    return int(sys.modules["cupy"].cuda.get_current_stream(array.device.id).ptr)


def _workspace(size: int, _: Any) -> Any:
    return sys.modules["cupy"].empty(size, "u1")


def _dtype(gemm: Gemm, dtype: Any) -> Any:
    try:
        return numpy.dtype(gemm.default_dtype() if dtype is None else dtype)
    except TypeError as error:
        raise TypeError(f"`dtype`: {error}") from None


def share(array: Any) -> tuple[Any, int | None]:
    return _retyped(_readable(array)), _stream(array)


def is_writable(array: Any) -> bool:
    return _is_shareable(array)


def _home(like: Any) -> tuple[Any, Any]:
    """Its library, and what makes its device the current one."""
    return (sys.modules["cupy"], like.device) if _is_on_gpu(like) else (numpy, nullcontext())


def uploader(like: Any, dtype: str | None) -> Upload:
    element, (library, device) = dtype or like.dtype.newbyteorder("="), _home(like)

    def upload(data: bytes, shape: tuple[int, ...]) -> Any:
        with device:
            return library.array(numpy.frombuffer(data, element).reshape(shape))

    return upload


def empty(like: Any, dtype: str, shape: tuple[int, ...]) -> Any:
    library, device = _home(like)
    with device:
        return library.empty(shape, getattr(importlib.import_module("ml_dtypes"), dtype, dtype))


def run(gemm: Gemm, out: Any, dtype: Any) -> Any:
    arrays = gemm.arrays()
    for name, array in arrays.items():
        if hasattr(array, "mask"):
            raise TypeError(f"`{name}` has a mask, which a product would ignore")
    first = next(iter(arrays.values()))
    library, device = _home(first)
    with device:
        # The copies live until the launch is queued.
        gemm = gemm.map(_readable)
        if out is None:
            allocate = library.zeros if "triangle" in gemm.options else library.empty
            result = allocate(gemm.shape(), _dtype(gemm, dtype))
        else:
            result = _readable(out)
        gemm.launch(result, _retyped, _stream(first), _workspace)
        if out is None or out is result:
            return result
        out[...] = result
        return out
