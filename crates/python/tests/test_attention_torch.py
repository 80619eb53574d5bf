"""Attention as PyTorch's operator, and in a model of transformers."""

import pytest

import falchion

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def inputs(dtype=torch.bfloat16):
    torch.manual_seed(1)
    return [torch.randn(2, heads, 5, 16, device=DEVICE, dtype=dtype) for heads in (4, 2, 2)]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_only_running_the_backward_pass_is_refused(is_compiled):
    q, k, v = inputs()
    call = falchion.attention
    call = torch.compile(call, backend="aot_eager", fullgraph=True) if is_compiled else call
    found = call(q.requires_grad_(), k, v, causal=True)
    assert torch.equal(found, falchion.attention(q.detach(), k, v, causal=True))
    with pytest.raises(NotImplementedError, match="has no gradient"):
        found.sum().backward()
    with pytest.raises(NotImplementedError, match="has no gradient"):
        torch.func.grad(lambda it: falchion.attention(it, k, v).sum())(q.detach())


@pytest.mark.parametrize("log_sum_exp", [False, True])
def test_a_compiled_step_appends_to_its_cache(log_sum_exp):
    q, k, v = inputs()
    frequencies = torch.linspace(1, 0, 8, device=DEVICE)

    def step(keys, values):
        options = {"appending": (k, v), "rotary": frequencies, "log_sum_exp": log_sum_exp}
        return falchion.attention(q, keys, values, causal=True, **options), keys + values

    caches = [[k.new_zeros(2, 2, 8, 16) for _ in "kv"] for _ in range(2)]
    found = torch.compile(step, backend="aot_eager", fullgraph=True)(*caches[0])
    torch.testing.assert_close((found, caches[0]), (step(*caches[1]), caches[1]), atol=0, rtol=0)
    assert torch.equal(caches[0][1][:, :, 3:], v)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("is_sliced_inside", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_inductor_appends_to_caches_that_share_an_array(axis, is_sliced_inside, mode):
    q, k, v = inputs()

    def step(*caches):
        pairs = zip(caches[::2], caches[1::2], strict=True)
        return [falchion.attention(q, *pair, appending=(k, v)) for pair in pairs]

    def run(prepare, whole):
        if is_sliced_inside:
            return prepare(lambda it: step(*(it.select(axis, at) for at in range(4))))(whole)
        return prepare(step)(*whole.unbind(axis))

    torch.compiler.reset()
    with mode(), torch.compiler.config.patch(force_disable_caches=True):
        whole = torch.stack([torch.randn(2, 2, 8, 16).to(k) for _ in range(4)], axis)
        expected = run(lambda it: it, copy := whole.clone())
        with torch.profiler.profile() as profile:
            found = run(lambda it: torch.compile(it, fullgraph=True), whole)
    torch.testing.assert_close((found, whole), (expected, copy), atol=0, rtol=0)
    assert any(it.name == "falchion::copy" for it in profile.events()) != is_sliced_inside


def test_autocast_and_autograd_know_that_a_cache_is_written():
    q, k, v = inputs(torch.float32)
    keys, values = k.new_zeros(2, *k.shape, dtype=torch.bfloat16)
    earlier = (torch.ones_like(keys, requires_grad=True) * keys).sum()
    with torch.autocast(DEVICE, torch.bfloat16):
        falchion.attention(q, keys, values, appending=(k, v))
        with pytest.raises(TypeError, match="`k` is f32"):
            falchion.attention(q, keys.float(), values.float(), appending=(k, v))
        with pytest.raises(NotImplementedError, match="has no gradient"):
            falchion.attention(q, keys, values, appending=(v.requires_grad_(), k))
    assert torch.equal(keys, k.bfloat16())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        earlier.backward()


def test_autocast_casts_its_inputs():
    with torch.autocast(DEVICE, torch.bfloat16):
        found = falchion.attention(*inputs(torch.float32))
    assert torch.equal(found, falchion.attention(*(it.bfloat16() for it in inputs(torch.float32))))


@pytest.mark.skipif(DEVICE == "cpu", reason="it needs a GPU")
def test_a_graph_replays_with_other_lengths():
    (q, k, v), lengths = inputs(), torch.zeros(2, dtype=torch.int32, device=DEVICE)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = falchion.attention(q, k, v, key_lengths=lengths, split_keys=2)
    for keys in (1, 4):
        lengths.fill_(keys)
        graph.replay()
        assert torch.equal(found, falchion.attention(q, k[:, :, :keys], v[:, :, :keys]))


@pytest.mark.skipif(DEVICE == "cpu", reason="it needs a GPU")
def test_memory_is_linear_in_the_length():
    q = torch.zeros(1, 2, 131072, 128, device=DEVICE, dtype=torch.bfloat16)
    v = torch.ones_like(q)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    found = falchion.attention(q, q, v, causal=True)
    assert torch.cuda.max_memory_allocated() - before == q.nbytes
    assert torch.equal(found, v)


def model_of(kind, **options):
    transformers = pytest.importorskip("transformers", reason="transformers is not installed")
    falchion.torch.register_attention()
    sizes = {"vocab_size": 32, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    config = transformers.AutoConfig.for_model(
        kind, initializer_range=0.2, pad_token_id=0, **sizes, **heads, **options
    )
    torch.manual_seed(1)
    factory = transformers.AutoModel if kind == "bert" else transformers.AutoModelForCausalLM
    return factory.from_config(config).to(DEVICE, torch.float16).eval()


def on_both(model, work):
    for implementation in ("falchion", "sdpa"):
        model.set_attn_implementation(implementation)
        with torch.no_grad():
            yield work()


TOKENS = torch.arange(1, 15, device=DEVICE).view(2, 7)
LEFT = torch.tensor([[1] * 7, [0] * 3 + [1] * 4], device=DEVICE)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("mask", [torch.ones_like(LEFT), LEFT])
@pytest.mark.parametrize(("kind", "options"), [("llama", {}), ("mistral", {"sliding_window": 3})])
def test_generation_gives_the_logits_of_sdpa(kind, options, mask, cache):
    model = model_of(kind, **options)
    settings = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    settings |= {"attention_mask": mask, "cache_implementation": cache, "disable_compile": True}
    found, expected = on_both(model, lambda: model.generate(TOKENS, **settings).logits)
    torch.testing.assert_close(found, expected, atol=2e-2, rtol=0)


def test_an_encoder_may_be_padded_on_the_right():
    model = model_of("bert")
    found, expected = on_both(model, lambda: model(TOKENS, LEFT.flip(1))[0])
    torch.testing.assert_close(found, expected, atol=2e-2, rtol=0)


@pytest.mark.parametrize(
    ("kind", "mask", "message"),
    [
        ("llama", LEFT.flip(1), "on the left"),
        ("llama", (TOKENS != 3).long(), "more than padding"),
        ("llama", torch.ones(2, 1, 7, 7, device=DEVICE).half(), "adds a bias"),
        ("gemma2", None, "a soft cap"),
    ],
)
def test_what_it_cannot_express_is_an_error(kind, mask, message):
    model = model_of(kind)
    with pytest.raises(NotImplementedError, match=message):
        next(on_both(model, lambda: model(TOKENS, mask)))


@pytest.mark.parametrize("kind", ["bloom", "mpnet", "splinter"])
def test_a_model_with_an_attention_of_its_own_is_an_error(kind):
    transformers = pytest.importorskip("transformers", reason="transformers is not installed")
    falchion.torch.register_attention()
    sizes = {"vocab_size": 32, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    model = transformers.AutoModel.from_config(config, attn_implementation="falchion")
    with pytest.raises(NotImplementedError, match="an attention of its own"):
        model.to(DEVICE, torch.float16).eval()(TOKENS, attention_mask=LEFT)


def test_a_mask_breaks_a_graph_and_says_why():
    model = model_of("llama")
    model.set_attn_implementation("falchion")
    options = {"attention_mask": LEFT, "use_cache": False}
    torch.compiler.reset()
    with torch.no_grad():
        with pytest.raises(Exception, match="allow a graph break"):
            torch.compile(model, backend="aot_eager", fullgraph=True)(TOKENS, **options)
        with pytest.raises(NotImplementedError, match="a mask cannot be exported"):
            torch.export.export(model, (TOKENS,), options)
        found = torch.compile(model, backend="aot_eager")(TOKENS, **options)
        assert torch.equal(found.logits, model(TOKENS, **options).logits)


def test_values_of_another_width_are_refused_in_a_model():
    transformers = pytest.importorskip("transformers", reason="transformers is not installed")
    falchion.torch.register_attention()
    q, k, v = inputs()
    with pytest.raises(NotImplementedError, match="values of another width"):
        transformers.AttentionInterface()["falchion"](torch.nn.Module(), q, k, v[..., :8], None)
