"""`falchion.torch.convert`."""

import copy
import pickle

import pytest

import falchion

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
nn = torch.nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def network():
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8, bias=False), Doubled(8, 4))
    model[2].weight = model[0].weight
    return model.to(DEVICE)


def test_a_model_keeps_its_state_and_trains_alike(capsys):
    models, calls = [network(), network()], []
    optimisers = [torch.optim.SGD(it.parameters(), 0.1) for it in models]
    models[1][0].register_forward_hook(lambda *_: calls.append(None))
    parameters = list(models[1].parameters())
    assert falchion.torch.convert(models[1]) is models[1]
    assert capsys.readouterr().err == (
        "Falchion runs 2 of 3 linear layers.\n"
        "Left 3: it is a Doubled, which may compute something else.\n"
    )
    assert all(a is b for a, b in zip(parameters, models[1].parameters(), strict=True))
    x = torch.randn(2, 3, 8, device=DEVICE)
    for model, optimiser in zip(models, optimisers, strict=True):
        model(x).square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(models[1].state_dict(), models[0].state_dict())
    assert len(calls) == 1


def test_a_copy_is_converted_too():
    model = falchion.torch.convert(network(), quiet=True)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert falchion.torch.report(other).converted == ["0", "2"]


@pytest.mark.outside_emulator
def test_a_converted_layer_never_falls_back():
    with pytest.raises(ValueError, match="`x` is on the CPU"):
        falchion.torch.convert(nn.Linear(2, 2), quiet=True)(torch.ones(2))


def test_a_converted_model_compiles():
    x, model = torch.randn(3, 8, device=DEVICE), falchion.torch.convert(network(), quiet=True)
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), network()(x))


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_transformers(family):
    transformers = pytest.importorskip("transformers", reason="transformers is not installed")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 37}
    config = transformers.AutoConfig.for_model(family, intermediate_size=24, **sizes)
    theirs = transformers.AutoModelForCausalLM.from_config(config).to(DEVICE).eval()
    ours = falchion.torch.convert(copy.deepcopy(theirs), quiet=True)
    report, tokens = falchion.torch.report(ours), torch.arange(10, device=DEVICE).reshape(2, 5)
    assert len(report.converted) == {"gpt2": 5, "llama": 8}[family] and not report.left
    assert report.fused == {"gpt2": [], "llama": ["model.layers.0.mlp"]}[family]
    results = []
    for model in (ours, theirs):
        output = model(tokens, labels=tokens)
        results.append((output.logits, torch.autograd.grad(output.loss, list(model.parameters()))))
    torch.testing.assert_close(*results)


class Mlp(nn.Module):
    def __init__(self, activation, bias=False):
        super().__init__()
        self.w1, self.w3 = nn.Linear(16, 24, bias), nn.Linear(16, 24, bias)
        self.w2, self.activation = nn.Linear(24, 16), activation

    def forward(self, x):
        return self.w2(self.w3(x) * self.activation(self.w1(x)))


class WithDropout(Mlp):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x) if self.training else x)


class WithState(Mlp):
    def forward(self, x):
        self.seen.append(x)
        return self.w2(self.w3(x) * self.activation(self.w1(x)))


def converted(mlp):
    return falchion.torch.convert(copy.deepcopy(mlp), quiet=True)


@pytest.mark.parametrize(
    "activation", [nn.SiLU(), nn.GELU(), nn.GELU("tanh"), nn.functional.silu], ids=str
)
def test_a_gated_mlp_is_fused(activation, monkeypatch):
    theirs = Mlp(activation).to(DEVICE, torch.float16)
    ours, x = converted(theirs), torch.randn(2, 3, 16).to(DEVICE, torch.float16)
    expected = theirs(x)
    torch.testing.assert_close(ours(x), expected, rtol=0.01, atol=0.002)
    assert ours(x).requires_grad and type(ours).__name__ == "Mlp"
    monkeypatch.setattr(Mlp, "forward", None)
    for each in (ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        with torch.no_grad():
            torch.testing.assert_close(each(x), expected, rtol=0.01, atol=0.002)


@pytest.mark.parametrize(
    "mlp",
    [Mlp(nn.ReLU()), Mlp(nn.Softmax(2)), Mlp(nn.SiLU(), bias=True), WithDropout(nn.SiLU()).eval()],
)
def test_another_mlp_is_not_fused(mlp):
    report = falchion.torch.report(converted(mlp))
    assert (len(report.converted), report.fused) == (3, [])


@pytest.mark.parametrize("child", ["w1", "w3", "activation"])
def test_a_hook_within_a_fused_mlp_still_runs(child):
    ours = converted(Mlp(nn.SiLU()).to(DEVICE, torch.float16))
    getattr(ours, child).register_forward_hook(lambda _, __, output: 0 * output)
    with torch.no_grad():
        y = ours(torch.randn(3, 16).to(DEVICE, torch.float16))
    assert (y == ours.w2.bias).all()


def test_a_forward_with_side_effects_is_neither_run_nor_fused():
    mlp = WithState(nn.SiLU())
    mlp.seen = []
    assert falchion.torch.report(falchion.torch.convert(mlp, quiet=True)).fused == mlp.seen == []


@pytest.mark.parametrize("activation", [nn.SiLU(), nn.functional.silu], ids=["module", "function"])
@pytest.mark.parametrize("change", ["activation", "bias"])
def test_a_fused_mlp_follows_later_changes(activation, change):
    theirs, x = Mlp(activation).to(DEVICE, torch.float16), torch.randn(3, 16).to(DEVICE).half()
    ours = converted(theirs)
    for mlp in (ours, theirs):
        if change == "bias":
            mlp.w1.bias = nn.Parameter(x.new_ones(24))
        else:
            mlp.activation = nn.ReLU()
    with torch.no_grad():
        torch.testing.assert_close(ours(x), theirs(x), rtol=0.01, atol=0.002)
    assert falchion.torch.report(converted(ours)).fused == []


def test_a_fused_mlp_keeps_its_signature_and_its_constructor():
    ours, x = converted(Mlp(nn.SiLU()).to(DEVICE)), torch.randn(3, 16, device=DEVICE)
    exported = torch.export.export(ours, (x,), dynamic_shapes={"x": {0: torch.export.Dim("m")}})
    torch.testing.assert_close(exported.module()(x), ours(x))
    assert type(ours)(nn.SiLU())(x.cpu()).shape == (3, 16)


def test_a_gate_has_gradients():
    x, up, gate = (torch.randn(it, 4).double().to(DEVICE).requires_grad_() for it in (2, 3, 3))
    assert torch.autograd.gradcheck(
        lambda x, up, gate: falchion.linear(x, up, gate=gate), (x, up, gate), fast_mode=True
    )
    expected = nn.functional.silu(x @ gate.T) * (x @ up.T)
    torch.testing.assert_close(falchion.linear(x, up, gate=gate), expected)
