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


def turned(x, first_place, frequencies, pairs):
    angles = (first_place + numpy.arange(x.shape[-2]))[:, None] * frequencies
    half, result = len(frequencies), x.astype("float64")
    a, b = numpy.s_[:half, half:] if pairs == "halves" else numpy.s_[::2, 1::2]
    points = (result[..., a] + 1j * result[..., b]) * numpy.exp(1j * angles)
    result[..., a], result[..., b] = points.real, points.imag
    return result


@pytest.mark.parametrize("pairs", [None, "halves", "adjacent"])
def test_appending_writes_only_the_new_places(arrays, pairs):
    (there, back), lengths = arrays, numpy.array([2, 6])
    # Each sequence's values follow its keys in one array.
    q, k, v, cache = normal((2, 4, 2, 16), (2, 2, 2, 16), (2, 2, 2, 16), (2, 2, 2, 7, 16))
    frequencies = (0.5 ** numpy.arange(8) * bool(pairs)).astype("float32")
    options = {"rotary": there(frequencies), "rotary_pairs": pairs} if pairs else {}
    options |= {"appending": (there(k), there(v)), "key_lengths": there(lengths), "causal": True}
    written = there(cache)
    found = back(falchion.attention(there(q), written[:, 0], written[:, 1], **options))
    for index, end in enumerate(lengths):
        own_q, own_k = (turned(it[index], end - 2, frequencies, pairs) for it in (q, k))
        cache[index, :, :, end - 2 : end] = own_k, v[index]
        expected, _ = exact(own_q[None], *cache[index, :, None, :, :end], causal=True)
        numpy.testing.assert_allclose(found[index], expected[0], atol=5e-3)
    numpy.testing.assert_allclose(back(written), cache, atol=3e-3)


def test_packed_tokens_are_appended_to_their_pages(arrays):
    there, back = arrays
    q, k, v, keys, values = normal(*[(1, 1, 3, 8)] * 3, *[(3, 1, 2, 8)] * 2)
    indices = {"query_offsets": [0, 1, 3], "page_table": [[1, -1], [2, 0]], "key_lengths": [1, 3]}
    indices = {name: there(numpy.array(it)) for name, it in indices.items()}
    cache = there(keys), there(values)
    found = falchion.attention(there(q), *cache, appending=(there(k), there(v)), **indices)
    for written, expected, new in zip(cache, (keys, values), (k, v), strict=True):
        expected[[1, 2, 0], 0, [0, 1, 0]] = new[0, 0]
        numpy.testing.assert_array_equal(back(written), expected)
    expected = falchion.attention(there(q), *cache, **indices)
    numpy.testing.assert_array_equal(back(found), back(expected))


def test_a_refused_append_says_why_and_writes_nothing():
    new, frequencies = numpy.ones((1, 1, 1, 8), "float16"), numpy.ones(4, "float32")
    k, v, frozen = cache = numpy.zeros((3, 1, 1, 4, 8), "float16")
    frozen.flags.writeable = False
    for change, error, message in [
        ({"appending": new}, TypeError, "a pair of arrays"),
        ({"appending": (new, None)}, TypeError, r"`appending\[1\]` is a NoneType"),
        ({"appending": (new, v)}, ValueError, r"`appending\[1\]` has shape"),
        ({"appending": (new.astype("float32"), new)}, TypeError, r"`appending\[0\]` is f32"),
        ({"v": k}, ValueError, "`k` overlaps `v`"),
        ({"q": k[:, :, :1]}, ValueError, "`k` overlaps `q`"),
        ({"v": frozen}, ValueError, "`v` is read-only"),
        ({"v": v[:, :, ::-1]}, ValueError, "`v` cannot be written where it lies"),
        ({"v": v.reshape(1, 1, 8, 4).swapaxes(2, 3)}, ValueError, "contiguous along its rows"),
        ({"rotary": frequencies, "appending": None}, ValueError, "`rotary` needs `appending`"),
        ({"rotary": frequencies}, ValueError, "a width in steps of 16"),
        ({"rotary": frequencies[:3]}, ValueError, "`rotary` has shape"),
        ({"rotary": numpy.ones(4), "rotary_pairs": "adjacent"}, TypeError, "`rotary` is f64"),
        ({"rotary_pairs": "neox"}, ValueError, "`rotary_pairs` is 'neox'"),
    ]:
        with pytest.raises(error, match=message):
            falchion.attention(**{"q": new, "k": k, "v": v, "appending": (new, new)} | change)
    assert not cache.any()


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
        ({"window": [2, 0]}, TypeError, "`window` is .* needs to be one integer"),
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
