"""Has each format's own package quantise a weight, save it, and decode it again.

    python write.py FOLDER [CHECKPOINT TENSOR]

Each folder or GGUF file that this writes has a layer `l`, and the package's values in `decoded`.
The weight is a small seeded one, unless a safetensors file and a tensor in it are named.

It needs torch, transformers, gguf, compressed-tensors, and without their dependencies auto-gptq
and autoawq. llama.cpp's `libggml-base.so` must be on the loader's path.
"""

import ctypes
import importlib
import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import gguf
import numpy as np
import torch
from compressed_tensors import quantization
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import load_file, save_file
from transformers import AwqConfig, FineGrainedFP8Config
from transformers.integrations import finegrained_fp8, mxfp4

Tensors = dict[str, torch.Tensor]
# A layer's tensors, the checkpoint's `quantization_config`, and the decoded weight.
Written = tuple[Tensors, dict[str, Any], torch.Tensor]

GROUP = 32
GGML_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "MXFP4", "BF16"]


def import_alone(name: str) -> ModuleType:
    """Imports a module without running its package's `__init__`, which needs an old transformers."""
    package = name.partition(".")[0]
    if package not in sys.modules:
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    return importlib.import_module(name)


def linear(weight: torch.Tensor) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight.data = weight.clone()
    return layer


def ranges(groups: torch.Tensor, bits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The scales and zero points of n by groups, with room for rounding at both ends."""
    least, most = groups.amin(-1).clamp(max=0), groups.amax(-1).clamp(min=0)
    scales = ((most - least) / (2**bits - 3)).half().float()
    return scales, (-least / scales).round() + 1


def gptq(weight: torch.Tensor, bits: int, act_order: bool) -> Written:
    n, k = weight.shape
    order = torch.randperm(k) if act_order else torch.arange(k)
    scales, zeros = ranges(weight[:, order].view(n, -1, GROUP), bits)
    module = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    layer = module.QuantLinear(bits, GROUP, k, n, bias=False)
    layer.pack(linear(weight), scales, zeros, (order.argsort() // GROUP).int())
    tensors = layer.state_dict()
    layer.scales = layer.scales.float()
    config = {"quant_method": "gptq", "bits": bits, "group_size": GROUP, "desc_act": act_order}
    return tensors, config, layer(torch.eye(k)).T


def awq(weight: torch.Tensor) -> Written:
    scales, zeros = (it.T.contiguous() for it in ranges(weight.view(len(weight), -1, GROUP), 4))
    module = import_alone("awq.modules.linear.gemm")
    layer = module.WQLinear_GEMM.from_linear(linear(weight), 4, GROUP, False, scales, zeros)
    decoded = module.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, GROUP)
    return layer.state_dict(), AwqConfig(bits=4, group_size=GROUP).to_dict(), decoded.T


def compressed(weight: torch.Tensor, **settings: Any) -> Written:
    arguments = quantization.QuantizationArgs(**settings)
    scheme = quantization.QuantizationScheme(targets=["Linear"], weights=arguments)
    config = quantization.QuantizationConfig(config_groups={"group_0": scheme})
    model = torch.nn.Sequential(linear(weight))
    quantization.apply_quantization_config(model, config)

    layer = model[0]
    rows, columns = arguments.block_structure or (1, arguments.group_size or weight.shape[1])
    padded = torch.nn.functional.pad(
        weight, (0, -weight.shape[1] % columns, 0, -len(weight) % rows)
    )
    blocks = padded.view(len(padded) // rows, rows, -1, columns)
    scales, zeros = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments)
    layer.weight_scale.data = scales
    if not arguments.symmetric:
        layer.weight_zero_point.data = zeros

    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    tensors = {name: tensor.clone() for name, tensor in layer.state_dict().items()}
    written = compressor.quantization_config.model_dump(mode="json")
    compressor.decompress_model(model)
    return tensors, written, layer.weight.data


def fp8(weight: torch.Tensor, scale_format: str) -> Written:
    config = FineGrainedFP8Config(weight_block_size=(16, GROUP), scale_fmt=scale_format)
    quantiser = SimpleNamespace(quantization_config=config)
    written = finegrained_fp8.Fp8Quantize(quantiser).convert({"l.weight": weight})
    tensors = {name.removeprefix("l."): tensor for name, tensor in written.items()}
    decoder = finegrained_fp8.Fp8Dequantize(quantiser)
    return tensors, config.to_dict(), decoder._dequantize_one(*tensors.values(), torch.float32)


def gpt_oss(weight: torch.Tensor) -> Written:
    """Two experts. transformers quantises only on a GPU, so the codes are compressed-tensors'."""
    packed, _, _ = compressed(weight, **quantization.quant_scheme.MXFP4A16["weights"].model_dump())
    blocks = packed["weight_packed"].view(2, len(weight) // 2, -1, 16)
    scales = packed["weight_scale"].view(blocks.shape[:-1])
    decoded = mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    return {"blocks": blocks, "scales": scales}, {"quant_method": "mxfp4"}, decoded.mT


def write_gguf(path: Path, weight: np.ndarray, kind: gguf.GGMLQuantizationType) -> None:
    """The gguf package cannot quantise to every type, and ggml itself can."""
    rows, k = weight.shape
    stored = np.empty(gguf.quant_shape_to_byte_shape(weight.shape, kind), np.uint8)
    extents = map(ctypes.c_int64, (0, rows, k))
    ggml = ctypes.CDLL("libggml-base.so")
    ggml.ggml_quantize_chunk(int(kind), weight.ctypes, stored.ctypes, *extents, None)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(["a", "bc"])
    writer.add_token_scores([0.5, 1.5])
    writer.add_tensor("l.weight", stored, raw_dtype=kind)
    writer.add_tensor("decoded", gguf.dequantize(stored, kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(folder: Path, source: list[str]) -> None:
    torch.manual_seed(0)
    weight = load_file(source[0])[source[1]].float() if source else torch.randn(32, 64)
    group = {"strategy": "group", "group_size": GROUP}
    mx = quantization.quant_scheme.MXFP4A16["weights"].model_dump()
    for name, (tensors, config, decoded) in {
        "gptq-2": gptq(weight, 2, act_order=False),
        "gptq-4-act-order": gptq(weight, 4, act_order=True),
        "gptq-8": gptq(weight, 8, act_order=False),
        "awq": awq(weight),
        "compressed-4": compressed(weight, num_bits=4, **group),
        "compressed-4-zero-points": compressed(weight[:-3], num_bits=4, symmetric=False, **group),
        "compressed-8-channel": compressed(weight[:, :-3], num_bits=8, strategy="channel"),
        "compressed-fp8-block": compressed(
            weight, type="float", strategy="block", block_structure=[24, 40]
        ),
        "compressed-mxfp4": compressed(weight, **mx),
        "fp8": fp8(weight, "float"),
        "fp8-exponents": fp8(weight, "ue8m0"),
        "gpt-oss": gpt_oss(weight),
    }.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        named = {f"l.{leaf}": tensor for leaf, tensor in tensors.items()}
        named["decoded"] = decoded.float()
        save_file(
            {k: v.contiguous() for k, v in named.items()}, folder / name / "model.safetensors"
        )
        (folder / name / "config.json").write_text(json.dumps({"quantization_config": config}))

    rows = weight.numpy() if source else weight.view(-1, 512)[:2].numpy()
    for name in GGML_TYPES:
        kind = gguf.GGMLQuantizationType[name]
        if rows.shape[1] % gguf.GGML_QUANT_SIZES[kind][0] == 0:
            write_gguf(folder / f"{name}.gguf", rows, kind)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
