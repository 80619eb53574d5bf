"""Grouped products and the mixture-of-experts layer in PyTorch, and in a model of transformers."""

import pytest

import falchion

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ENDS = [3, 3, 20]


def leaves(*shapes):
    torch.manual_seed(1)
    return [torch.randint(-2, 3, it, device=DEVICE).half().requires_grad_() for it in shapes]


@pytest.mark.parametrize("bias_shape", [(3, 8), (8,)])
@pytest.mark.parametrize("shapes", [[(22, 16), (3, 16, 8)], [(5, 22), (22, 8)]])
def test_gradients_of_a_product(shapes, bias_shape):
    a, b, bias = inputs = leaves(*shapes, bias_shape)
    parts = zip([slice(0, 3), slice(3, 3), slice(3, 20)], bias.expand(3, 8), strict=True)
    if b.dim() == 3:
        rows = [a[part] @ b[group] + own for group, (part, own) in enumerate(parts)]
        expected = torch.cat([*rows, a.new_zeros(2, 8)])
    else:
        expected = torch.stack([a[:, part] @ b[part] + own for part, own in parts])
    found = falchion.grouped_matmul(a, b, torch.tensor(ENDS, device=DEVICE).int(), bias=bias)
    gradient = torch.randint_like(found, -2, 3)
    results = [(it, *torch.autograd.grad(it, inputs, gradient)) for it in (found, expected)]
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_the_layer_compiles_whole():
    x, gate_up, down, weights = inputs = leaves((4, 8), (2, 16, 8), (2, 8, 8), (4, 1))
    chosen = torch.tensor([[0], [1], [2], [1]], device=DEVICE)
    compiled = torch.compile(falchion.moe, backend="aot_eager", fullgraph=True)
    results = [it(x, gate_up, down, chosen, weights) for it in (compiled, falchion.moe)]
    torch.testing.assert_close(
        *[(it, *torch.autograd.grad(it.sum(), inputs)) for it in results], atol=0, rtol=0
    )


def test_an_end_that_falls_has_the_gradients_of_an_empty_group():
    inputs, results = leaves((6, 8), (3, 8, 8)), []
    for ends in ([4, 2, 6], [4, 4, 6]):
        product = falchion.grouped_matmul(*inputs, torch.tensor(ends, device=DEVICE).int())
        results.append((product, *torch.autograd.grad(product.sum(), inputs)))
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_each_way_to_the_layers_gradients_gives_the_same():
    x, gate_up, down, weights = inputs = leaves((4, 8), (2, 16, 8), (2, 8, 8), (4, 2))
    layer = (
        x,
        gate_up,
        down,
        torch.tensor([[0, 1], [1, -1], [2, 2], [1, 0]], device=DEVICE),
        weights,
    )
    kept = falchion.moe(*layer).sum()
    expected = torch.autograd.grad(kept, inputs, retain_graph=True)
    # The one operator is what a trace without gradients holds.
    for y in (kept, torch.ops.falchion.moe(*layer).sum()):
        torch.testing.assert_close(torch.autograd.grad(y, inputs), expected, atol=0, rtol=0)
    for only, gradient in zip(inputs, expected, strict=True):
        y = falchion.moe(*(it if it is only else it.detach() for it in layer))
        assert torch.equal(torch.autograd.grad(y.sum(), only)[0], gradient)


def test_derivatives_that_are_missing_are_refused():
    x, gate_up, down, weights = leaves((2, 8), (1, 16, 8), (1, 8, 8), (2, 1))
    ends, chosen = torch.tensor([2], device=DEVICE).int(), torch.zeros(2, 1, device=DEVICE).long()
    calls = (
        lambda it: falchion.grouped_matmul(it, down, ends),
        lambda it: falchion.moe(it, gate_up, down, chosen, weights),
    )
    forward_ad = torch.autograd.forward_ad
    for call in calls:
        with pytest.raises(NotImplementedError, match="forward mode"):
            torch.func.jvp(call, (x,), (x,))
        with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
            call(forward_ad.make_dual(x.detach(), x.detach()))
    (of_x,) = torch.autograd.grad(calls[1](x).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        of_x.sum().backward()


def qwen(**changes):
    transformers = pytest.importorskip("transformers", reason="transformers is not installed")
    falchion.torch.register_experts()
    sizes = {"hidden_size": 32, "moe_intermediate_size": 24, "vocab_size": 50, "num_experts": 4}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 1}
    config = transformers.Qwen3MoeConfig(
        num_experts_per_tok=2, initializer_range=0.2, **sizes, **heads, **changes
    )
    torch.manual_seed(1)
    return transformers.Qwen3MoeForCausalLM(config).to(DEVICE, torch.float16)


def test_a_model_has_the_same_logits_and_gradients():
    model, tokens, results = qwen(), torch.arange(18, device=DEVICE).view(2, 9), []
    for implementation in ("falchion", "eager"):
        model.set_experts_implementation(implementation)
        output = model(tokens, labels=tokens)
        results.append([output.logits, *torch.autograd.grad(output.loss, [*model.parameters()])])
    assert not torch.equal(results[0][0], results[1][0]), "both ran the same code"
    for found, expected in zip(*results, strict=True):
        assert (found - expected).float().norm() <= 0.005 * expected.float().norm()


def test_other_experts_are_refused():
    model = qwen(hidden_act="gelu")
    model.set_experts_implementation("falchion")
    with pytest.raises(NotImplementedError, match="another activation than SiLU"):
        model(torch.zeros(1, 1, dtype=torch.long, device=DEVICE))


def test_silu_may_be_a_function_and_float32_is_refused():
    model, tokens = qwen(), torch.zeros(1, 1, dtype=torch.long, device=DEVICE)
    model.set_experts_implementation("falchion")
    expected, experts = model(tokens).logits, model.model.layers[0].mlp.experts
    del experts.act_fn
    experts.act_fn = torch.nn.functional.silu
    assert torch.equal(model(tokens).logits, expected)
    with pytest.raises(TypeError, match="Qwen3MoeExperts are float32"):
        model.float()(tokens)
