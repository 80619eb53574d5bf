"""Falchion in a PyTorch model: `model = falchion.torch.convert(model)`."""

from . import _dispatch as _dispatch
from . import _grouped as _grouped
from . import _moe as _moe
from ._attention import register_attention
from ._convert import Report, convert, report
from ._experts import register_experts
from ._layers import Linear
from ._quantised import QuantisedLinear

__all__ = [
    "Linear",
    "QuantisedLinear",
    "Report",
    "convert",
    "register_attention",
    "register_experts",
    "report",
]
