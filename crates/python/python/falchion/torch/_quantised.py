"""The layer for a quantised weight."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from .. import _native
from .._emulator import emulator
from .._gemm import Gemm
from .._quantised import Quantised
from . import _direct, _launch

# An operator takes no object, so it takes the key of one. A compiled graph may be kept from another process.
_LAYOUTS: dict[str, _native.Layout] = {}

torch.library.define(
    "falchion::quantised_linear",
    "(Tensor x, Tensor words, Tensor? bias, str layout, bool batch_invariant) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout],
)


@torch.library.impl("falchion::quantised_linear", ("cpu", "cuda"))
def _run(x: Tensor, words: Tensor, bias: Any, layout: str, batch_invariant: bool) -> Tensor:
    weight, options = Quantised(words, _LAYOUTS[layout]), {"batch_invariant": batch_invariant}
    return _launch.product(Gemm(x, weight, True, None, bias, None, options), x.dtype)


@torch.library.register_fake("falchion::quantised_linear")
def _describe(x: Tensor, words: Tensor, bias: Any, layout: str, batch_invariant: bool) -> Tensor:
    # Not in `forward`: in code that PyTorch 2.11 traces, this is true under `torch.compile` too.
    if torch.compiler.is_exporting():
        raise TypeError(
            "a quantised layer cannot be exported, since its words may change with a release: "
            "export the model before it is quantised"
        )
    return x.new_empty((*x.shape[:-1], _LAYOUTS[layout].shape[0]))


def _backward(context: Any, gradient: Tensor) -> Any:
    raise NotImplementedError("a quantised layer has no gradient: use `torch.no_grad()`")


torch.library.register_autograd("falchion::quantised_linear", _backward)


@dataclass(frozen=True, repr=False)
class _Weight(Quantised):
    """With what a model's code asks of a layer's weight."""

    dtype: torch.dtype = torch.float16

    @property
    def device(self) -> torch.device:
        return torch.device(self.words.device)

    # PyTorch's fused layers see this, and call the layer's own `forward`.
    @classmethod
    def __torch_function__(cls, function: Any, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            f"`{function.__name__}` cannot take a quantised weight: name its layer in `convert`'s `keep`"
        )


class QuantisedLinear(nn.Module):
    """A linear layer whose weight is `Quantised`, for inputs of float16 or bfloat16. `convert` makes it.

    Its `state_dict` has the weight decoded, on the CPU, so that the model that it was made from loads that.
    """

    words: Tensor
    bias: Tensor | None
    batch_invariant: bool = False
    _layout: _native.Layout
    _key: str
    _like: Tensor
    """It is empty, and has the type that a dense weight would have by now."""
    _was_transposed: bool

    @classmethod
    def take_over(cls, layer: Any, weight: Quantised, is_transposed: bool) -> None:
        """Makes a dense `layer` one of these, in place."""
        like, key = weight.words.new_empty(0, dtype=layer.weight.dtype), repr(weight._layout)
        del layer.weight
        layer.__class__ = cls
        layer.register_buffer("words", weight.words, persistent=False)
        layer.register_buffer("_like", like, persistent=False)
        layer.out_features, layer.in_features = weight.shape
        layer._layout, layer._key = _LAYOUTS.setdefault(key, weight._layout), key
        layer._was_transposed = is_transposed

    @property
    def weight(self) -> Quantised:
        return _Weight(self.words, self._layout, dtype=self._like.dtype)

    def shared(self) -> tuple[Any, bool, Any]:
        """The extension's form of its weight."""
        return self._buffers["words"], False, self._layout

    def forward(self, input: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            result = _direct.launch(
                input, self.shared(), self.bias, None, None, self.batch_invariant
            )
            if result is not None:
                return result
        if torch.is_autocast_enabled(input.device.type):
            input = input.to(torch.get_autocast_dtype(input.device.type))
        return torch.ops.falchion.quantised_linear(
            input, self.words, self.bias, self._key, self.batch_invariant
        )

    def extra_repr(self) -> str:
        return f"{self._layout}, bias={self.bias is not None}"

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        # A model is often moved to the CPU before it is saved.
        stays = self.words.is_cuda or not torch.cuda.is_available()
        weight = Quantised(self.words if stays else self.words.cuda(), self._layout)
        upload = _launch.uploader(torch.empty(0, device="cpu"), "float32")
        with emulator():
            values = upload(weight._values(), weight.shape).to(self._like.dtype)
        destination[prefix + "weight"] = values.t().contiguous() if self._was_transposed else values
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        if prefix + "weight" in state_dict:
            raise RuntimeError(f"`{prefix}weight` is quantised: load a model before converting it")
        super()._load_from_state_dict(state_dict, prefix, *others)
