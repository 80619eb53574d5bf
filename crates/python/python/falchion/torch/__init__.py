"""Falchion in a PyTorch model: `model = falchion.torch.convert(model)`."""

from . import _dispatch as _dispatch
from ._convert import Report, convert, report
from ._layers import Linear

__all__ = ["Linear", "Report", "convert", "report"]
