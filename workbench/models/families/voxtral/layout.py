"""Reads Mistral's weight format as the Llama layout, which the shared layers and vLLM use."""

import torch
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.models.decoder.shape import Rope, Shape
from workbench.models.families.voxtral.config import TransformerConfig, VoxtralConfig
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.hub import Locate

_MISTRAL_NAMES = {
    **{f"self_attn.{part}_proj": f"attention.w{part}" for part in "qkvo"},
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.down_proj": "feed_forward.w2",
    "mlp.up_proj": "feed_forward.w3",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn_layer_scale.scale": "attention_scale",
    "mlp_layer_scale.scale": "ffn_scale",
}


class MistralCheckpoint(Checkpoint):
    def __init__(self, locate: Locate, device: torch.device, head_size: int) -> None:
        super().__init__(locate, device, "consolidated")
        self._head_size = head_size

    def take(self, name: str, *shape: int, dtype: torch.dtype | None = torch.float32) -> Tensor:
        for llama, mistral in _MISTRAL_NAMES.items():
            name = name.replace(llama, mistral)
        tensor = super().take(name, *shape, dtype=dtype)
        if name.startswith("layers.") and name.endswith((".wq.weight", ".wk.weight")):
            # Mistral's RoPE rotates adjacent channels, and Llama's rotates a head's two halves.
            pairs = tensor.view(-1, self._head_size // 2, 2, shape[1])
            return pairs.transpose(1, 2).reshape(shape)
        return tensor

    def _mismatch(self, problem: str) -> WorkbenchError:
        return WorkbenchError(str(super()._mismatch(problem)).replace("config.json", "params.json"))


def to_shape(
    sizes: TransformerConfig, layers: int, rope: Rope | None = None, longest: int = 0
) -> Shape:
    return Shape(
        layers=layers,
        hidden=sizes.dim,
        heads=sizes.n_heads,
        kv_heads=sizes.n_kv_heads,
        head_size=sizes.head_dim,
        inner=sizes.hidden_dim,
        activation="silu",
        epsilon=sizes.norm_eps,
        max_positions=longest,
        rope=rope or Rope(),  # with no theta, there is no rotation
    )


def backbone_shape(params: VoxtralConfig) -> Shape:
    rope = Rope(rope_theta=params.rope_theta)
    return to_shape(params, params.n_layers, rope, params.max_position_embeddings)
