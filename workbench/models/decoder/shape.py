"""A transformer's dimensions, from a config in the manner of transformers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import torch
from pydantic import AliasChoices, BaseModel, Field
from torch import Tensor

from workbench.models.loading.configs import Size


def _either(*names: str, default: Any = ...) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


class Rope(BaseModel):
    rope_type: Literal["default", "linear", "llama3"] = _either(
        "rope_type", "type", default="default"
    )
    rope_theta: Annotated[float, Field(gt=0)] | None = None
    factor: Annotated[float, Field(gt=0)] = 1
    low_freq_factor: float = 1
    high_freq_factor: float = 4
    original_max_position_embeddings: int = 8192


class DecoderConfig(BaseModel):
    """The keys that Llama, Qwen, Mistral and GPT-2 have between them."""

    hidden_size: Size = _either("hidden_size", "n_embd")
    num_hidden_layers: Size = _either("num_hidden_layers", "n_layer")
    num_attention_heads: Size = _either("num_attention_heads", "n_head")
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    intermediate_size: Size | None = _either("intermediate_size", "n_inner", default=None)
    hidden_act: Literal["silu", "gelu", "gelu_new"] = _either(
        "hidden_act", "activation_function", default="silu"
    )
    rms_norm_eps: float = _either("rms_norm_eps", "layer_norm_epsilon", "norm_eps", default=1e-6)
    max_position_embeddings: Annotated[int, Field(gt=0)] = _either(
        "max_position_embeddings", "n_positions", default=32768
    )
    rope_theta: Annotated[float, Field(gt=0)] = 10_000
    rope_scaling: Rope | None = _either("rope_parameters", "rope_scaling", default=None)
    attention_bias: bool = False
    sliding_window: Size | None = None

    def shape(self, **choices: Any) -> "Shape":
        rope, heads = self.rope_scaling or Rope(), self.num_attention_heads
        sizes: Mapping[str, Any] = {
            "layers": self.num_hidden_layers,
            "hidden": self.hidden_size,
            "heads": heads,
            "kv_heads": self.num_key_value_heads or heads,
            "head_size": self.head_dim or self.hidden_size // heads,
            "inner": self.intermediate_size or 4 * self.hidden_size,
            "activation": self.hidden_act,
            "epsilon": self.rms_norm_eps,
            "max_positions": self.max_position_embeddings,
            "rope": rope.model_copy(update={"rope_theta": rope.rope_theta or self.rope_theta}),
            "biased": frozenset({"qkv", "o"} if self.attention_bias else ()),
        }
        return Shape(**{**sizes, **choices})


@dataclass(frozen=True, slots=True)
class Shape:
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    inner: int
    activation: str
    epsilon: float
    max_positions: int
    rope: Rope | None  # None for learned positions
    biased: frozenset[str] = field(default_factory=frozenset)  # of "qkv" and "o"
    window: int | None = None
    qk_norm: bool = False  # queries and keys, as in Qwen3

    def frequencies(self) -> Tensor | None:
        rope = self.rope
        if rope is None or rope.rope_theta is None:
            return None
        exponents = torch.arange(0, self.head_size, 2).float() / self.head_size
        plain = 1.0 / torch.pow(rope.rope_theta, exponents)
        if rope.rope_type == "llama3":
            turns = rope.original_max_position_embeddings * plain / math.tau
            kept = (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)
            return torch.lerp(plain / rope.factor, plain, kept.clamp(0, 1))
        return plain / rope.factor if rope.rope_type == "linear" else plain
