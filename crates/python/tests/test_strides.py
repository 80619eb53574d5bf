"""Views, `out`, and the types that DLPack does not have, in NumPy and CuPy."""

import threading

import ml_dtypes
import numpy
import pytest
from numpy.testing import assert_array_equal

import falchion


@pytest.fixture(params=["numpy", "cupy"])
def xp(request):
    return pytest.importorskip(request.param, reason=f"{request.param} is not installed")


def test_every_other_column(xp):
    x = xp.arange(12, dtype="f4").reshape(3, 4)
    assert falchion.matmul(x[:, ::2], xp.array([1, 10], "f4")).tolist() == [20, 64, 108]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "c16"])
def test_random_views(xp, integers, dtype):
    random = numpy.random.default_rng(3)
    # A GPU has time for the shapes of every family of kernels.
    longest = 10 if xp is numpy else 200

    def numbers(shape):
        real = integers(*shape, dtype=dtype)
        return real + 1j * integers(*shape, dtype=dtype) if real.dtype.kind == "c" else real

    def view(shape):
        order, steps = random.permutation(len(shape)), random.choice([1, 1, 2, -1], len(shape))
        stored = xp.asarray(numbers([2 * shape[axis] + 1 for axis in order]))
        whole = stored.transpose(*numpy.argsort(order).tolist())
        stepped = whole[tuple(slice(None, None, int(step)) for step in steps)]
        return stored, stepped[tuple(slice(1, extent + 1) for extent in shape)]

    for _ in range(40):
        batch = random.integers(1, 3, random.integers(5))
        m, n, k = (int(longest**it) for it in random.random(3))
        own = [[it if random.random() < 0.7 else 1 for it in batch] for _ in "ab"]
        (_, a), (_, b) = view((*own[0], m, k)), view((*own[1], k, n))
        (_, c), (stored, out) = (view((*numpy.broadcast_shapes(*own), m, n)) for _ in "cd")
        before = stored.copy(), out.copy()
        on_host = [it if xp is numpy else it.get() for it in (a, b, c)]
        assert falchion.matmul(a, b, c=c, out=out) is out
        assert out.tolist() == (on_host[0] @ on_host[1] + on_host[2]).tolist()
        out[...] = before[1]
        assert bool((stored == before[0]).all())


def test_out_may_be_c(xp):
    a, d = xp.ones((2, 3), "f4"), xp.full((2, 2), 10, "f4")
    assert falchion.matmul(a, a.T, c=d, beta=2, out=d).tolist() == [[23, 23], [23, 23]]


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_ml_dtypes(integers, dtype):
    a, b = integers(3, 16), integers(16, 5)
    d = falchion.matmul(*(it.astype(getattr(ml_dtypes, dtype)) for it in (a, b)))
    assert d.dtype == ml_dtypes.bfloat16
    assert_array_equal(d.astype("f4"), a @ b)


def test_arrays_that_are_swapped_packed_repeated_or_read_only(integers):
    a, records = integers(3, 4), numpy.zeros((4, 2), [("flag", "u1"), ("value", "f4")])
    records["value"] = integers(4, 2)
    assert_array_equal(falchion.matmul(a.astype(">f4"), records["value"]), a @ records["value"])
    repeated = numpy.broadcast_to(numpy.float32(2), (4, 2))
    assert_array_equal(falchion.matmul(a, repeated), a @ repeated)


def test_a_wide_dtype_keeps_the_sum():
    x = numpy.full(40_000, 255, "u1")
    assert falchion.matmul(x, x, dtype="int64") == 2_601_000_000


def test_other_threads_run_meanwhile():
    a, ticks, done = numpy.ones((256, 512), "f2"), [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    thread = threading.Thread(target=tick)
    thread.start()
    falchion.matmul(a, a.T)
    count = len(ticks)
    done.set()
    thread.join()
    assert count > 5
