"""The mixture-of-experts layer for the transformers library."""

from typing import Any

import torch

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

    activation = getattr(experts, "act_fn", None)
    for is_other, what in (
        (experts.has_bias, "biases"),
        (not getattr(experts, "has_gate", True), "no gate"),
        (not getattr(experts, "is_concatenated", True), "gates and ups that alternate"),
        (getattr(experts, "has_post_expert_norm", False), "a norm after each expert"),
        (type(experts)._apply_gate is not _default_apply_gate, "a gate of their own"),
        (
            not isinstance(activation, torch.nn.SiLU | SiLUActivation),
            "another activation than SiLU",
        ),
    ):
        if is_other:
            name = type(experts).__name__
            raise NotImplementedError(
                f"{name} have {what}: choose another `experts_implementation`"
            )
    gate_up, down = (
        it.mT if experts.is_transposed else it for it in (experts.gate_up_proj, experts.down_proj)
    )
    return moe(hidden_states, gate_up, down, top_k_index, top_k_weights).to(hidden_states.dtype)
