"""Attention on any framework's arrays, beside the same in float64."""

import numpy
import pytest

import falchion


@pytest.fixture
def arrays(framework, request):
    if request.node.callspec.params["framework"] == "jax":
        pytest.skip("attention does not take JAX's arrays")
    return framework


def normal(*shapes):
    random = numpy.random.default_rng(1)
    return [random.standard_normal(it).astype("float16") for it in shapes]


def exact(q, k, v, causal=False, window=None, scale=None):
    q, k, v = (it.astype("float64").repeat(q.shape[1] // it.shape[1], 1) for it in (q, k, v))
    ahead = numpy.arange(-k.shape[2], 0) - numpy.arange(-q.shape[2], 0)[:, None]
    seen = (abs(ahead) < (window or numpy.inf)) & ((ahead <= 0) | (not causal))
    weights = numpy.exp(q @ k.swapaxes(2, 3) * (scale or q.shape[3] ** -0.5)) * seen
    totals = weights.sum(3)
    with numpy.errstate(divide="ignore"):
        return weights @ v / numpy.maximum(totals, 1e-300)[..., None], numpy.log(totals)


@pytest.mark.parametrize("options", [{}, {"causal": True}, {"window": 4, "scale": 0.1}])
@pytest.mark.parametrize("lengths", [(1, 40), (70, 9), (0, 3), (3, 0)])
def test_it_agrees_at_any_lengths_and_strides(arrays, lengths, options):
    (there, back), (queries, keys) = arrays, lengths
    q, k, v = normal((2, queries, 4, 24), (2, 2, 24, keys), (2, 2, keys, 25))
    views = [
        (to(q).swapaxes(1, 2), to(k).swapaxes(2, 3), to(v)[..., 1:]) for to in (there, numpy.array)
    ]
    found = falchion.attention(*views[0], log_sum_exp=True, **options)
    for own, expected in zip(found, exact(*views[1], **options), strict=True):
        numpy.testing.assert_allclose(back(own), expected, atol=3e-3)


def test_packed_queries_on_a_paged_cache(arrays):
    there, back = arrays
    q, pages = normal((1, 2, 7, 8), (4, 1, 4, 8))
    indices = {
        "query_offsets": numpy.array([0, 1, 7], "int32"),
        "page_table": numpy.array([[3, -1], [0, 2]]),
        "key_lengths": numpy.array([2, 7]),
    }
    indices = {name: there(it) for name, it in indices.items()}
    found = back(falchion.attention(there(q), there(pages), there(pages), causal=True, **indices))
    second = numpy.concatenate(pages[[0, 2]], 1)[None, :, :7]
    for rows, keys in ((slice(1), pages[3:, :, :2]), (slice(1, 7), second)):
        expected, _ = exact(q[:, :, rows], keys, keys, causal=True)
        numpy.testing.assert_allclose(found[:, :, rows], expected, atol=3e-3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q": (2, 3, 5, 8)}, ValueError, "`q` has 3 heads"),
        ({"q": (4, 5, 8)}, ValueError, "`q` has shape"),
        ({"k": (1, 2, 6, 8)}, ValueError, "`k` has shape"),
        ({"v": (2, 2, 7, 8)}, ValueError, "`v` has shape"),
        (dict.fromkeys("qkv", (1, 1, 1, 12)), ValueError, "in steps of 8"),
        ({"k": numpy.zeros((2, 2, 6, 8), "float32")}, TypeError, "`k` is f32"),
        ({"key_lengths": numpy.zeros(3, "int32")}, ValueError, "`key_lengths` has shape"),
        ({"key_lengths": numpy.zeros(2, "float32")}, TypeError, "`key_lengths` is f32"),
        ({"page_table": numpy.zeros((2, 1), "int32")}, ValueError, "`key_lengths` is not given"),
        ({"window": -1}, ValueError, "`window` is -1"),
        ({"scale": -1}, ValueError, "`scale` is -1"),
        ({"attn_mask": None}, TypeError, "attn_mask"),
    ],
)
def test_each_argument_is_checked(change, error, message):
    arguments = {"q": (2, 4, 5, 8), "k": (2, 2, 6, 8), "v": (2, 2, 6, 8)} | change
    arguments = {
        name: numpy.zeros(it, "float16") if isinstance(it, tuple) else it
        for name, it in arguments.items()
    }
    with pytest.raises(error, match=message):
        falchion.attention(**arguments)
