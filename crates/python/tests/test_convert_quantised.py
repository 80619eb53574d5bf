"""`falchion.torch.convert` with quantised weights."""

import copy
import json

import pytest

import falchion

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
nn = torch.nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SCHEME = falchion.Scheme("int8", 32)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = nn.Linear(64, 48, bias=False), nn.Linear(64, 48, bias=False)
        self.down, self.act = nn.Linear(48, 64), nn.SiLU()

    def forward(self, x):
        return self.down(self.act(self.gate(x)) * self.up(x))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.embed, self.mlp = nn.Embedding(16, 64), Mlp()
        self.tied, self.lm_head = nn.Linear(64, 16, bias=False), nn.Linear(16, 8)
        self.tied.weight = self.embed.weight

    def forward(self, tokens):
        return self.lm_head(self.tied(self.mlp(self.embed(tokens))))


def dense():
    return Model().to(DEVICE, torch.float16)


def close(found, expected):
    torch.testing.assert_close(found, expected, rtol=0.01, atol=0.01)


TOKENS = torch.arange(6, device=DEVICE).reshape(2, 3)


def test_a_model_is_rounded_and_its_state_loads_into_the_dense_one(capsys):
    model, other = falchion.torch.convert(dense(), quantise=SCHEME), dense()
    assert "Of those, 3 are quantised." in capsys.readouterr().err
    report = falchion.torch.report(model)
    assert (report.quantised, report.fused) == (["mlp.gate", "mlp.up", "mlp.down"], ["mlp"])
    other.load_state_dict(model.state_dict())
    assert not torch.equal(other.mlp.up.weight, dense().mlp.up.weight)
    with torch.no_grad():
        for _ in range(3):
            close(model(TOKENS), other(TOKENS))
        close(copy.deepcopy(model)(TOKENS), other(TOKENS))
        close(torch.compile(model, backend="aot_eager", fullgraph=True)(TOKENS), other(TOKENS))
    with pytest.raises(NotImplementedError, match="a quantised layer has no gradient"):
        model(TOKENS).sum().backward()
    with pytest.raises(RuntimeError, match="load a model before converting it"):
        model.load_state_dict(other.state_dict())


def test_a_model_of_32_bits_is_refused_unchanged():
    model = Model().to(DEVICE)
    with pytest.raises(TypeError, match="`mlp.gate` is torch.float32"):
        falchion.torch.convert(model, quantise=SCHEME)
    assert type(model.mlp.gate) is nn.Linear


def test_a_checkpoint_fills_a_model_on_the_meta_device(tmp_path):
    save_file = pytest.importorskip(
        "safetensors.torch", reason="safetensors is not installed"
    ).save_file
    expected = dense()
    state = {
        name: it.cpu().clone()
        for name, it in expected.state_dict().items()
        if name != "tied.weight"
    }
    state["mlp.up.weight"] = (state["mlp.up.weight"] * 4).to(torch.float8_e4m3fn)
    state["mlp.up.weight_scale_inv"] = torch.full((1, 1), 0.25)
    expected.mlp.up.weight.data = (state["mlp.up.weight"].half() / 4).to(DEVICE)
    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with torch.device("meta"):
        model = Model().half()

    save_file(
        {name: it for name, it in state.items() if name != "lm_head.bias"},
        tmp_path / "model.safetensors",
    )
    with pytest.raises(LookupError, match="lm_head.bias"):
        falchion.torch.convert(model, checkpoint=tmp_path)
    assert all(it.is_meta for it in model.parameters())

    save_file(state, tmp_path / "model.safetensors")
    falchion.torch.convert(model, checkpoint=tmp_path, quiet=True)
    assert falchion.torch.report(model).quantised == ["mlp.up"]
    assert model.tied.weight is model.embed.weight
    with torch.no_grad():
        close(model(TOKENS), expected(TOKENS))
