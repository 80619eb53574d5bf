"""The layers that the transformers library has of its own."""

import torch
from transformers import pytorch_utils

from ._layers import apply


class Conv1D(pytorch_utils.Conv1D):
    """GPT-2's linear layer, whose weight is k by n."""

    batch_invariant: bool = False

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return apply(self, x, self.weight.t())
