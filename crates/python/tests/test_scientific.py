"""Complex numbers, triangles and fast f32."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import falchion

A, B = numpy.array([1 + 2j, 3 - 1j], "c8"), numpy.array([2 + 1j, 1j], "c8")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


def device(torch):
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 1 + 8j),
        ({"conjugate_a": True}, 3),
        ({"conjugate_b": True}, 3),
        ({"conjugate_a": True, "conjugate_b": True}, 1 - 8j),
        ({"alpha": 2j}, -16 + 2j),
    ],
)
def test_conjugates_and_factors(framework, options, expected):
    to, back = framework
    assert back(falchion.matmul(to(A), to(B), **options)) == expected


def test_a_lazy_conjugate(torch):
    z = torch.tensor([1 + 2j, 3 + 5j], device=device(torch))
    ones = torch.ones_like(z)
    assert falchion.matmul(z.conj(), ones).item() == 4 - 7j
    assert falchion.matmul(ones, z.conj()).item() == 4 - 7j
    assert falchion.linear(ones[None], z[None].conj()).item() == 4 - 7j
    assert falchion.matmul(z.conj(), ones, conjugate_a=True).item() == 4 + 7j
    assert falchion.matmul(ones, ones, c=z[0].conj()).item() == 3 - 2j


def test_complex_gradients(torch):
    a, b, c = (
        torch.randn(shape, dtype=torch.complex128, device=device(torch), requires_grad=True)
        for shape in [(2, 3), (3, 2), (2,)]
    )

    def product(a, b, c):
        return falchion.matmul(a.conj(), b, c=c, alpha=1 - 2j, beta=3j)

    torch.testing.assert_close(product(a, b, c), (1 - 2j) * (a.conj() @ b) + 3j * c)
    assert torch.autograd.gradcheck(product, (a, b, c))


@pytest.mark.parametrize(("triangle", "keep"), [("lower", numpy.tril), ("upper", numpy.triu)])
def test_the_rest_of_a_new_triangle_is_zeros(framework, integers, triangle, keep):
    to, back = framework
    a = integers(2, 5, 7)
    transposed = a.swapaxes(1, 2)
    gram = falchion.matmul(to(a), to(transposed), triangle=triangle)
    assert_array_equal(back(gram), keep(a @ transposed))


def test_the_rest_of_out_is_kept():
    a, out = numpy.array([[1, 2], [3, 4]], "f8"), numpy.full((2, 2), -1.0)
    assert falchion.matmul(a, a.T, triangle="lower", out=out).tolist() == [[5, -1], [11, 25]]


def test_fast_f32_keeps_the_bits_that_tf32_loses(framework):
    to, back = framework
    a = numpy.full((8, 256), 1 + 2**-15, "f4")
    d = falchion.matmul(to(a), to(a.T), fast_f32=True, kernel="wgmma_split_f32_128x128_c2")
    assert_allclose(back(d), 256 * (1 + 2**-15) ** 2, rtol=2**-22)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dtype": "f4"}, TypeError, "the result is complex"),
        ({"activation": "relu"}, TypeError, "an activation is for real numbers"),
        ({"triangle": "lower"}, ValueError, "only a square one has a triangle"),
        ({"triangle": "left"}, ValueError, "`triangle` is 'left'"),
    ],
)
def test_what_has_no_meaning_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        falchion.matmul(numpy.ones((2, 3), "c8"), numpy.ones((3, 4), "c8"), **options)
