"""Bad input raises an error that names the argument, and writes nothing."""

import re

import numpy
import pytest
from numpy.lib.stride_tricks import as_strided

import falchion


def ones(*shape, dtype="f4"):
    return numpy.ones(shape, dtype)


A, B = ones(2, 3), ones(3, 4)
WORDS = falchion.Packed(ones(3, 2, dtype="u1"), "s4", 3)

REFUSALS = [
    ({"a": [[1.0]]}, TypeError, "`a` is a list"),
    ({"b": None}, TypeError, "`b` is a NoneType"),
    ({"b": ones(5, 4)}, ValueError, "`a` has shape (2, 3) and `b` has shape (5, 4): the axes"),
    ({"a": ones()}, ValueError, "`a` has shape ()"),
    ({"a": ones(2, 2, 3), "b": ones(3, 3, 4)}, ValueError, "their batches do not broadcast"),
    (
        {"a": ones(5, 3)},
        ValueError,
        "`out` has shape (2, 4), and needs to have the result's, (5, 4)",
    ),
    ({"b": ones(3, 4, dtype="f2")}, TypeError, "`a` is f32 and `b` is f16"),
    ({"a": ones(2, 3, dtype="c8")}, TypeError, "`a` is c32 and `b` is f32"),
    ({"a": ones(2, 3, dtype="?")}, TypeError, "`a` is bool"),
    ({"a": ones(2, 3, dtype="O")}, TypeError, "`a` cannot be shared through DLPack"),
    ({"a": ones(2, 3, dtype="i8"), "b": ones(3, 4, dtype="i8")}, TypeError, "`a` and `b` are s64"),
    ({"a": numpy.ma.array(A, mask=True)}, TypeError, "`a` has a mask"),
    ({"a": as_strided(ones(1, dtype="u1"), (2, 3), (2**62 - 1, 1))}, ValueError, "strides of `a`"),
    ({"b": WORDS}, ValueError, "`b` must be packed"),
    ({"c": ones(3)}, ValueError, "`c` has shape (3,), and needs to broadcast"),
    ({"c": ones(1, 2, 4)}, ValueError, "`c` has shape (1, 2, 4)"),
    ({"c": ones(4, dtype="f8")}, TypeError, "`c` is f64"),
    ({"c": WORDS}, TypeError, "`c` is a Packed, which only an operand can be"),
    ({"out": WORDS}, TypeError, "`out` is a Packed"),
    ({"bias": ones(2, 4)}, ValueError, "`bias` has shape (2, 4)"),
    ({"row_scales": ones(4)}, ValueError, "`row_scales` has shape (4,)"),
    ({"column_scales": 2.0}, TypeError, "`column_scales` is a float"),
    ({"beta": 2}, ValueError, "`beta` is given, and there is no `c`"),
    ({"alpha": 1e300}, ValueError, "`alpha` is 1e300"),
    ({"activation": "swish"}, ValueError, "`activation` is 'swish'"),
    ({"slope": 0.1}, ValueError, "`slope` needs"),
    ({"clamp": 1}, TypeError, "`clamp` is 1"),
    ({"clamp": (2, 1)}, ValueError, "`clamp` takes the least"),
    ({"dtype": "float16"}, TypeError, "`out` is float32, and `dtype` is float16"),
    ({"fast_accumulation": True}, TypeError, "`fast_accumulation` is for operands of e4m3"),
    ({"split_k": 0}, ValueError, "`split_k`"),
    ({"split_k": 2, "batch_invariant": True}, ValueError, "`batch_invariant`"),
    ({"stream_k": True, "batch_invariant": True}, ValueError, "stream-K cuts k"),
    ({"cluster_split_k": 2, "batch_invariant": True}, ValueError, "cluster split-K in 2 cuts k"),
    ({"stream_k": True, "split_k": 2}, ValueError, "only one of `split_k`"),
    ({"cluster_split_k": 0}, TypeError, "`cluster_split_k`"),
    ({"tiling": 64}, TypeError, "`tiling`"),
    ({"kernel": "none"}, ValueError, "`kernel`"),
    ({"transpose": True}, TypeError, "there is no option `transpose`"),
]


@pytest.mark.parametrize(("arguments", "error", "message"), REFUSALS)
def test_a_wrong_argument(arguments, error, message):
    out = numpy.full((2, 4), 7, "f4")
    with pytest.raises(error, match=re.escape(message)):
        falchion.matmul(**{"a": A, "b": B, "out": out} | arguments)
    assert (out == 7).all()


def test_linear_has_its_own_names(framework):
    to, _ = framework
    with pytest.raises(ValueError, match=r"`x` has shape \(2, 3\) and `weight` has shape \(3, 4\)"):
        falchion.linear(to(A), to(B))
    with pytest.raises(TypeError, match="`x` is f32 and `weight` is f16"):
        falchion.linear(to(A), to(A.astype("f2")))
    with pytest.raises(ValueError, match="`residual` has shape"):
        falchion.linear(to(A), to(A), residual=to(B))


def test_an_out_that_cannot_be_written():
    memory = ones(3, 3)
    for out, arguments, message in [
        (memory, {"a": memory}, "`out` overlaps `a`"),
        (memory, {"c": memory.T}, "`out` overlaps `c`"),
        (memory, {"bias": memory[2]}, "`out` overlaps `bias`"),
        (memory[::-1], {"a": ones(2, 3)}, "`out` has shape"),
        (numpy.broadcast_to(memory, (3, 3)), {}, "`out` is read-only"),
        (as_strided(memory, (3, 3), (4, 4)), {}, "`out` may hold an element twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            falchion.matmul(**{"a": ones(3, 3), "b": ones(3, 3), "out": out} | arguments)
    assert (memory == 1).all()


@pytest.mark.outside_emulator
def test_the_emulator_never_stands_in_unasked():
    with pytest.raises(ValueError, match="`a` is on the CPU"):
        falchion.matmul(A, B)
    with falchion.emulator():
        assert (falchion.matmul(A, B) == 3).all()
    with pytest.raises(ValueError, match="`dense` is on the CPU"):
        falchion.prune(A.astype("f2"))
