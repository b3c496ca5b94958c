"""A transformer's dimensions, read from a config of the transformers library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, Field

from workbench.models.loading.configs import Size


def _either(*names: str, default: Any = ...) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


class Rope(BaseModel):
    """Rotary position embeddings. With no `rope_theta`, nothing is rotated."""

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
    """A transformer's dimensions. `activation` is "silu", "gelu" or "gelu_new"."""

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
    qk_norm: bool = False  # whether queries and keys are normalised, as in Qwen3
