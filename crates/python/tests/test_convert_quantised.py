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


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_is_refused_since_no_other_process_could_run_it(strict):
    model = falchion.torch.convert(dense(), quantise=SCHEME)
    with pytest.raises(Exception, match="a quantised layer cannot be exported"):
        torch.export.export(model, (TOKENS,), strict=strict)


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


def test_the_state_follows_a_model_to_the_cpu_and_to_another_type():
    model = falchion.torch.convert(dense(), quantise=SCHEME, quiet=True)
    expected = model.state_dict()["mlp.up.weight"]
    found = model.to("cpu", torch.bfloat16).state_dict()["mlp.up.weight"]
    close(found, expected.bfloat16())
    assert (model.mlp.up.weight.dtype, model.mlp.up.weight.device.type) == (torch.bfloat16, "cpu")


def test_code_that_reads_a_weight_takes_the_layer_or_is_told_why_not():
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).to(DEVICE, torch.float16).eval()
    x = torch.randn(2, 3, 32).to(DEVICE, torch.float16)
    with torch.no_grad():
        expected = layer(x)
        falchion.torch.convert(layer, quantise=SCHEME, quiet=True)
        close(layer(x), expected)
    with pytest.raises(TypeError, match="name its layer in `convert`'s `keep`"):
        torch.matmul(layer.linear1.weight, x[0].T)


def test_a_scheme_that_is_refused_changes_no_layer():
    model = nn.Sequential(nn.Linear(8, 64), nn.Linear(64, 8)).to(DEVICE, torch.float16)
    with pytest.raises(ValueError, match="a group has 8 columns"):
        falchion.torch.convert(model, quantise=falchion.Scheme(group=8))
    assert [type(it) for it in model] == [nn.Linear] * 2


def test_a_checkpoint_that_is_more_than_the_model_is_not_taken_in_silence(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch", reason="safetensors is not installed")
    two = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    safetensors.save_file(two.state_dict(), tmp_path / "model.safetensors")
    with pytest.warns(UserWarning, match="no place for 2 of the checkpoint's tensors, such as `1."):
        falchion.torch.convert(two[:1], checkpoint=tmp_path, quiet=True)

    rotation = {"config_groups": {"R4": {"apply": [{"location": "input"}]}}}
    config = {"quantization_config": {"transform_config": rotation}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="a transform of activations, `R4`"):
        falchion.torch.convert(two, checkpoint=tmp_path)


def test_an_empty_gpt2_gets_its_tied_and_its_transposed_weights(tmp_path):
    transformers = pytest.importorskip("transformers", reason="transformers is not installed")
    safetensors = pytest.importorskip("safetensors.torch", reason="safetensors is not installed")
    config = transformers.GPT2Config(vocab_size=16, n_embd=32, n_layer=1, n_head=2)
    expected = transformers.GPT2LMHeadModel(config).half()
    state = {
        name: it.clone() for name, it in expected.state_dict().items() if name != "lm_head.weight"
    }
    name = "transformer.h.0.attn.c_proj.weight"
    state[name], state[name + "_scale"] = (
        (state[name] * 4).to(torch.float8_e4m3fn),
        torch.tensor(0.25),
    )
    safetensors.save_file(state, tmp_path / "model.safetensors")

    model = transformers.GPT2LMHeadModel(config).half()
    model.lm_head.weight = nn.Parameter(model.lm_head.weight.to("meta"))
    model.config.quantization_config = {"quant_method": "fp8"}
    falchion.torch.convert(model, checkpoint=tmp_path, quiet=True)
    assert model.lm_head.weight is model.transformer.wte.weight
    assert torch.equal(model.state_dict()[name].cpu(), state[name].half() / 4)
    assert "quantization_config" not in model.config.to_dict()
