"""Grouped products and the mixture-of-experts layer, on arrays."""

import re

import numpy
import pytest

import falchion

ENDS = numpy.array([3, 3, 40, 45], "int32")
PARTS = [slice(start, end) for start, end in zip([0, *ENDS], ENDS, strict=False)]


@pytest.fixture
def arrays(framework, request):
    if request.node.callspec.params["framework"] == "jax":
        with pytest.raises(TypeError, match="plain array of PyTorch, CuPy or NumPy"):
            falchion.grouped_matmul(*[framework[0](ENDS)] * 3)
        pytest.skip("JAX has no grouped product")
    return framework


def test_groups_of_rows(arrays, integers):
    to, back = arrays
    a, b, bias = (integers(*it, dtype="float16") for it in [(47, 24), (4, 24, 9), (4, 9)])
    expected = [a[part] @ b[group] + bias[group] for group, part in enumerate(PARTS)]
    found = back(falchion.grouped_matmul(to(a), to(b), to(ENDS), bias=to(bias)))
    numpy.testing.assert_array_equal(found, numpy.concatenate([*expected, numpy.zeros((2, 9))]))


def test_groups_along_k(arrays, integers):
    to, back = arrays
    a, b = integers(5, 47, dtype="float16"), integers(47, 16, dtype="float16")
    found = back(falchion.grouped_matmul(to(a), to(b), to(ENDS)))
    numpy.testing.assert_array_equal(found, [a[:, part] @ b[part] for part in PARTS])


def layer(random):
    x, gate_up, down = (random.normal(size=it) / 4 for it in [(6, 32), (3, 32, 32), (3, 32, 16)])
    slots = random.integers(-1, 4, (6, 2)), random.random((6, 2), "float32")
    return *(it.astype("float16") for it in (x, gate_up, down)), *slots


def exact(x, gate_up, down, chosen, weights):
    y = numpy.zeros(x.shape)
    for (token, slot), expert in numpy.ndenumerate(chosen):
        if 0 <= expert < len(down):
            gate, up = numpy.split(gate_up[expert] @ x[token].astype(float), 2)
            y[token] += weights[token, slot] * down[expert] @ (gate * up / (1 + numpy.exp(-gate)))
    return y


def test_the_layer(arrays):
    to, back = arrays
    arguments = layer(numpy.random.default_rng(1))
    found = back(falchion.moe(*map(to, arguments)))
    numpy.testing.assert_allclose(found, exact(*arguments), atol=1e-3)


def test_quantised_experts():
    x, *dense, chosen, weights = layer(numpy.random.default_rng(2))
    quantised = [falchion.quantise(it, falchion.Scheme("int4", 16)) for it in dense]
    expected = exact(x, *(it.expand() for it in quantised), chosen, weights)
    numpy.testing.assert_allclose(falchion.moe(x, *quantised, chosen, weights), expected, atol=1e-3)


def ones(*shape, dtype="float16"):
    return numpy.ones(shape, dtype)


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({"ends": ENDS.astype("int64")}, TypeError, "`ends` is int64, and needs to be int32"),
        (
            {"ends": ENDS[:3]},
            ValueError,
            "`b` has shape (4, 8, 2), and needs (3, 8, n) to go with `ends`",
        ),
        ({"a": ones(5, 7)}, ValueError, "`b` has shape (4, 8, 2), and needs (4, 7, n)"),
        ({"bias": ones(3, 2)}, ValueError, "`bias` has shape (3, 2), and needs (4, 2)"),
        ({"a": ones(5, 8, dtype="f4"), "b": ones(4, 8, 2, dtype="f4")}, TypeError, "f16 or bf16"),
    ],
)
def test_a_wrong_argument_of_a_product(changed, error, message):
    with pytest.raises(error, match=re.escape(message)):
        falchion.grouped_matmul(**{"a": ones(5, 8), "b": ones(4, 8, 2), "ends": ENDS} | changed)


@pytest.mark.parametrize(
    ("place", "value", "error", "message"),
    [
        (0, ones(6, 32, dtype="f4"), TypeError, "`x` is f32, and needs to be f16 or bf16"),
        (1, ones(3, 16, 32), ValueError, "`gate_up` has shape (3, 16, 32), and needs (3, 32, 32)"),
        (3, ones(6, 2), TypeError, "`chosen` is f16, and needs to be s32 or s64"),
        (4, ones(6, 3), ValueError, "`weights` has shape (6, 3), and needs (6, 2)"),
    ],
)
def test_a_wrong_argument_of_the_layer(place, value, error, message):
    arguments = list(layer(numpy.random.default_rng(3)))
    arguments[place] = value
    with pytest.raises(error, match=re.escape(message)):
        falchion.moe(*arguments)
