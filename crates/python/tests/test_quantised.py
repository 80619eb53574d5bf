"""Quantised and block-scaled operands, zero points, and checkpoints."""

import copy
import pickle
from pathlib import Path

import ml_dtypes
import numpy
import pytest

import falchion

PACKAGES = Path(__file__).parents[2] / "formats/tests/packages"


def exact_weight(integers, *shape):
    """Each group of 32 has a 7, so its scale is 1 and its codes are its values."""
    weight = integers(*shape, dtype="float16")
    weight[..., ::32] = 7
    return weight


def test_a_quantised_weight_is_either_operand(framework, integers):
    to, back = framework
    w, x, bias = exact_weight(integers, 24, 70), integers(2, 3, 70, dtype="float16"), integers(24)
    weight = falchion.quantise(to(w), falchion.Scheme("int4", 32))
    assert (weight.shape, weight.T.shape) == ((24, 70), (70, 24))
    assert (back(weight.T.expand()) == w.T).all()
    y = back(falchion.linear(to(x), weight, to(bias)))
    assert y.dtype == "float16" and (y == x @ w.T + bias).all()
    assert (back(falchion.matmul(to(x), weight.T)) == x @ w.T).all()
    assert (back(falchion.matmul(weight, to(x.swapaxes(1, 2)))) == w @ x.swapaxes(1, 2)).all()
    assert (back(falchion.matmul(weight, to(x[0, 0]))) == w @ x[0, 0]).all()


def test_a_batch_of_weights_and_a_gate(integers):
    w, x = exact_weight(integers, 2, 16, 64), integers(2, 3, 64, dtype="float16")
    weights = falchion.quantise(w, falchion.Scheme(group=32))
    assert (falchion.matmul(x, weights.T) == x @ w.swapaxes(1, 2)).all()
    with pytest.raises(ValueError, match=r"needs the result's batch, \(5, 2\)"):
        falchion.matmul(numpy.stack([x] * 5), weights.T)
    up, gate = (falchion.quantise(it, falchion.Scheme(group=32)) for it in w)
    found = falchion.linear(x, up, gate=gate, dtype="float32")
    expected = falchion.linear(x, w[0], gate=w[1], dtype="float32")
    numpy.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-20)


@pytest.mark.parametrize("name", ["Q4_K.gguf", "awq", "gptq-4-act-order", "fp8"])
def test_a_checkpoint_keeps_its_codes(framework, name):
    to, back = framework
    checkpoint = falchion.Checkpoint(PACKAGES / name)
    layer = next(it for it in checkpoint.names if it.endswith("weight")).rpartition(".")[0]
    weight = checkpoint.weight(layer, like=to(numpy.ones(1, "float16")))
    values = back(weight.expand())
    x = numpy.eye(4, weight.shape[1], 3, "float16")
    y = back(falchion.linear(to(x), weight))
    assert values.any()
    numpy.testing.assert_allclose(y, values[:, 3:7].T, rtol=2e-3, atol=1e-6)


def test_bad_quantised_arguments_are_named(tmp_path):
    w = numpy.ones((8, 64), "float16")
    weight = falchion.quantise(w)
    with pytest.raises(TypeError, match="needs to be dense f16 or bf16, and it is f32"):
        falchion.linear(w.astype("float32"), weight)
    with pytest.raises(ValueError, match="`b` must be packed, sparse or quantised along"):
        falchion.matmul(w.T, weight)
    with pytest.raises(ValueError, match="the words of `weight` need to be"):
        falchion.linear(w, falchion.Quantised(weight.words[2:], weight._layout))
    with pytest.raises(ValueError, match="`codes` is 'int3'"):
        falchion.quantise(w, falchion.Scheme("int3"))
    with pytest.raises(ValueError, match="a group has 8 columns"):
        falchion.quantise(w, falchion.Scheme(group=8))
    with pytest.raises(TypeError, match="cannot be stored"):
        pickle.dumps(weight)
    assert (copy.deepcopy(weight).expand() == weight.expand()).all()
    with pytest.raises(FileNotFoundError, match="absent.gguf"):
        falchion.Checkpoint(tmp_path / "absent.gguf")
    with pytest.raises(LookupError, match="awq:nothing"):
        falchion.Checkpoint(PACKAGES / "awq").weight("nothing", like=w)


def test_block_scales_go_with_their_rows(integers):
    x, w = integers(2, 3, 200) * 2.0 ** integers(2, 3, 1), integers(130, 200)
    x[..., ::128], w[::128, ::128] = 7 * 8, 3.5
    a, b = falchion.quantise_blocks(x), falchion.quantise_blocks(w, rows=128)
    assert (a.scales.shape, b.scales.shape) == ((2, 3, 2), (2, 2))
    assert a.codes.dtype == ml_dtypes.float8_e4m3fn and (b.scales == 3.5 / 448).all()
    doubled = falchion.BlockScaled(
        a.codes, a.scales * 2 ** numpy.arange(6, dtype="f").reshape(2, 3, 1)
    )
    expected = (x * 2 ** numpy.arange(6).reshape(2, 3, 1)) @ w.T
    numpy.testing.assert_allclose(falchion.linear(doubled, b, dtype="float32"), expected, rtol=1e-3)
    assert falchion.matmul(a, b.T).dtype == ml_dtypes.bfloat16
    with pytest.raises(TypeError, match="`weight` needs to be block-scaled"):
        falchion.linear(a, b.codes)


def test_zero_points_are_exact(framework):
    to, back = framework
    random = numpy.random.default_rng(1)
    a, of_a = (random.integers(0, 256, it, "uint8") for it in [(2, 3, 40), (2, 3, 1)])
    b, of_b = (random.integers(-128, 128, it, "int8") for it in [(40, 5), (5,)])
    found = falchion.matmul(to(a), to(b), a_zero_points=to(of_a), b_zero_points=to(of_b))
    assert (back(found) == (a.astype(int) - of_a) @ (b.astype(int) - of_b)).all()
