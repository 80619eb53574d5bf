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
    results = []
    for model in (ours, theirs):
        output = model(tokens, labels=tokens)
        results.append((output.logits, torch.autograd.grad(output.loss, list(model.parameters()))))
    torch.testing.assert_close(*results)
