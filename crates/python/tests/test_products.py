"""Shapes and epilogues, in every framework."""

import math

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import falchion

SHAPES = [
    ((5, 7), (7, 3)),
    ((7,), (7,)),
    ((7,), (2, 7, 3)),
    ((2, 5, 7), (7,)),
    ((2, 3, 5, 7), (7, 3)),
    ((5, 7), (2, 3, 7, 3)),
    ((2, 1, 5, 7), (1, 3, 7, 3)),
    ((2, 1, 2, 1, 2, 4), (2, 1, 2, 4, 2)),
    ((0, 7), (7, 3)),
    ((5, 0), (0, 3)),
    ((0, 5, 7), (1, 7, 3)),
]

ACTIVATIONS = {
    "relu": lambda x: numpy.maximum(x, 0),
    "leaky-relu": lambda x: numpy.where(x < 0, 0.01 * x, x),
    "gelu": lambda x: x / 2 * (1 + numpy.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu-tanh": lambda x: x / 2 * (1 + numpy.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "sigmoid": lambda x: 1 / (1 + numpy.exp(-x)),
    "silu": lambda x: x / (1 + numpy.exp(-x)),
    "tanh": numpy.tanh,
}


@pytest.mark.parametrize(("of_a", "of_b"), SHAPES)
def test_shapes_follow_numpy(framework, integers, of_a, of_b):
    (to, back), a, b = framework, integers(*of_a, dtype="f2"), integers(*of_b, dtype="f2")
    d = falchion.matmul(to(a), to(b))
    assert type(d) is type(to(a))
    assert_array_equal(back(d), a @ b, strict=True)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_linear_applies_the_activation_last(framework, integers, activation):
    to, back = framework
    x, w, bias, skip = integers(2, 3, 8) / 4, integers(5, 8), integers(5), integers(2, 3, 5)
    y = falchion.linear(to(x), to(w), to(bias), residual=to(skip), activation=activation)
    assert_allclose(back(y), ACTIVATIONS[activation](x @ w.T + bias + skip), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("name", ["c", "bias", "alpha", "row_scales", "column_scales"])
def test_inputs_broadcast(framework, integers, name, rows):
    (to, back), a, b = framework, integers(2, rows, 8), integers(8, 5)
    by_row, by_column = [(rows, 1), (2, rows, 1)], [(5,), (2, 1, 5)]
    shapes = {"row_scales": by_row, "column_scales": by_column}.get(name, by_row + by_column)
    for shape in [(), (2, 1, 1), *shapes]:
        given = integers(*shape)
        expected = a @ b + given if name in ("c", "bias") else a @ b * given
        assert_array_equal(back(falchion.matmul(to(a), to(b), **{name: to(given)})), expected)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 4, 3), (2, 0, 3), (2, 4, 0)])
def test_an_empty_axis_with_an_epilogue(framework, integers, m, n, k):
    (to, back), bias, skip = framework, integers(n), integers(m, n)
    x, w, scales = (to(integers(*it)) for it in ((m, k), (n, k), (m, 1)))
    y = falchion.linear(x, w, to(bias), residual=to(skip), row_scales=scales)
    assert_array_equal(back(y), bias + skip, strict=True)


def test_numbers_scale_and_clamp(framework, integers):
    (to, back), a, b, c = framework, integers(3, 8), integers(8, 5), integers(3, 5)
    options = {"alpha": numpy.float32(0.5), "beta": -2, "slope": 0.25, "clamp": [-1, 4]}
    d = falchion.matmul(to(a), to(b), c=to(c), activation="leaky-relu", **options)
    z = 0.5 * a @ b - 2 * c
    assert_array_equal(back(d), numpy.where(z < 0, z / 4, z).clip(-1, 4))


def test_integers_are_summed_in_int32(framework):
    (to, back), a, b = framework, numpy.full((2, 300), -128, "i1"), numpy.full((300, 3), 255, "u1")
    expected = numpy.full((2, 3), -128 * 255 * 300, "i4")
    assert_array_equal(back(falchion.matmul(to(a), to(b))), expected, strict=True)


def test_packed_operands(framework):
    to, back = framework
    nibbles = falchion.Packed(to(numpy.array([[0x21, 0x0F]], "u1")), "s4", 3)
    assert back(falchion.matmul(nibbles, nibbles.T)).tolist() == [[1 + 4 + 1]]
    bits = falchion.Packed(to(numpy.array([[0b0111], [0b1100]], "u1")), "b1", 4)
    assert back(falchion.linear(bits, bits)).tolist() == [[0, 3], [3, 0]]
    assert back(falchion.linear(bits, bits, bit_op="and")).tolist() == [[3, 1], [1, 2]]


def test_sparse_operands(framework, integers):
    (to, back), x = framework, integers(2, 3, 8, dtype="f2")
    dense = numpy.array([[1, -5, 3, 2, 0, 0, 7, 1]], "f2")
    kept = numpy.array([[0, -5, 3, 0, 0, 0, 7, 1]], "f2")
    with pytest.raises(ValueError, match="`dense` is not 2:4 sparse: row 0"):
        falchion.compress(to(dense))
    for weight in (falchion.prune(to(dense)), falchion.compress(to(kept))):
        assert_array_equal(back(falchion.linear(to(x), weight)), x @ kept.T)
        assert_array_equal(back(falchion.matmul(to(x), weight.T)), x @ kept.T)
        assert_array_equal(back(falchion.matmul(weight, to(x[0].T.copy()))), kept @ x[0].T)
        assert_array_equal(back(weight.expand()), kept, strict=True)
        assert_array_equal(back(weight.T.expand()), kept.T)
    repeated = numpy.broadcast_to(x[0].T, (2, 8, 3))
    assert_array_equal(falchion.matmul(falchion.prune(dense), repeated), kept @ repeated)


def test_a_batch_invariant_row_ignores_the_others(framework):
    (to, back), random = framework, numpy.random.default_rng(2)
    x, w = (random.standard_normal((rows, 2048)).astype("f2") for rows in (70, 8))
    options = {"batch_invariant": True, "dtype": to(numpy.zeros(1, "f4")).dtype}
    one, many = (back(falchion.linear(to(it), to(w), **options)) for it in (x[69:], x))
    assert one.tobytes() == many[69:].tobytes()


@pytest.mark.parametrize("gating", ["silu", "gelu", "gelu-tanh"])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_gate_scales_each_sum(framework, integers, gating, dtype):
    (to, back), x = framework, integers(2, 3, 8, dtype=dtype) / 4
    up, gate = integers(5, 8, dtype=dtype), integers(5, 8, dtype=dtype)
    y = falchion.linear(to(x), to(up), gate=to(gate), gating=gating)
    x = x.astype("f8")
    assert_allclose(back(y), ACTIVATIONS[gating](x @ gate.T) * (x @ up.T), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gate": numpy.ones((8, 4), "f2")}, r"`gate` has shape \(8, 4\) and `weight`"),
        ({"gate": numpy.ones((8, 4), "f2").T}, "`gate` needs the strides of `weight`"),
        ({"gate": numpy.ones((4, 8), "f4")}, "`gate` is f32"),
        ({"gate": numpy.ones((4, 8), "f2"), "alpha": 2}, "`alpha` cannot go with a `gate`"),
        ({"gate": numpy.ones((4, 8), "f2"), "gating": "relu"}, "`gating` is 'relu'"),
        ({"gating": "silu"}, "needs a `gate`"),
    ],
)
def test_a_wrong_gate_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        falchion.linear(numpy.ones((3, 8), "f2"), numpy.ones((4, 8), "f2"), **options)


@pytest.mark.parametrize(
    "options", [{"stream_k": True}, {"cluster_split_k": 3}, {"tiling": (24, 2, 1, 3)}], ids=str
)
def test_a_schedule_or_a_tiling_gives_the_same_sums(framework, integers, options):
    (to, back), x, w = framework, integers(9, 256, dtype="f2"), integers(72, 256, dtype="f2")
    assert_array_equal(back(falchion.linear(to(x), to(w), **options)), x @ w.T)
