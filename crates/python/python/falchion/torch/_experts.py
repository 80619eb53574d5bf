"""The mixture-of-experts layer for the transformers library."""

from typing import Any

import torch
from torch.nn.functional import silu

from .._grouped import moe


def register_experts() -> None:
    """Lets a model of transformers be loaded or set with `experts_implementation="falchion"`."""
    from transformers.integrations.moe import ExpertsInterface

    ExpertsInterface.register("falchion", _forward)


def _forward(
    experts: Any,
    hidden_states: torch.Tensor,
    top_k_index: torch.Tensor,
    top_k_weights: torch.Tensor,
) -> Any:
    from transformers.activations import SiLUActivation
    from transformers.integrations.moe import _default_apply_gate

    name, activation = type(experts).__name__, getattr(experts, "act_fn", None)
    is_silu = activation is silu or isinstance(activation, torch.nn.SiLU | SiLUActivation)
    is_f32 = hidden_states.dtype == torch.float32 and not torch.is_autocast_enabled(
        hidden_states.device.type
    )
    if is_f32:
        raise TypeError(f"{name} are float32: load them in bfloat16 or float16, or use autocast")
    for is_other, what in (
        (experts.has_bias, "biases"),
        (not getattr(experts, "has_gate", True), "no gate"),
        (not getattr(experts, "is_concatenated", True), "gates and ups that alternate"),
        (getattr(experts, "has_post_expert_norm", False), "a norm after each expert"),
        (type(experts)._apply_gate is not _default_apply_gate, "a gate of their own"),
        (not is_silu, "another activation than SiLU"),
    ):
        if is_other:
            raise NotImplementedError(
                f"{name} have {what}: choose another `experts_implementation`"
            )
    gate_up, down = (
        it.mT if experts.is_transposed else it for it in (experts.gate_up_proj, experts.down_proj)
    )
    return moe(hidden_states, gate_up, down, top_k_index, top_k_weights).to(hidden_states.dtype)
