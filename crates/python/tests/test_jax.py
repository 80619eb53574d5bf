"""JAX's own features."""

import gc
import weakref

import pytest

import falchion

jax = pytest.importorskip("jax", reason="JAX is not installed")


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_it_is_traced_among_other_work(dtype):
    @jax.jit
    def function(x, w):
        return falchion.linear((2 * x).astype(dtype), w.astype(dtype), activation="relu") + 1

    y = function(jax.numpy.ones((3, 16)), jax.numpy.ones((5, 16)))
    assert y.dtype == "bfloat16" and (y == 33).all()


def test_out_is_refused():
    a = jax.numpy.ones((2, 2))
    with pytest.raises(TypeError, match="`out` is an array of JAX"):
        falchion.matmul(a, a, out=a + 1)


def test_a_sparse_matrix_is_not_kept_alive():
    x = jax.numpy.ones((2, 8), "float16")
    weight = falchion.prune(x)
    assert (falchion.linear(x, weight) == 4).all()
    kept = weakref.ref(weight)
    del weight
    gc.collect()
    assert kept() is None
