"""Nemotron-H's dimensions, and the sizes that follow from them."""

from itertools import cycle, islice
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from workbench.models.decoder.shape import Shape
from workbench.models.loading.configs import Size

MAMBA, ATTENTION, MLP, EXPERTS = "M*-E"


class HybridConfig(BaseModel):
    """Nemotron-H's config, with NeMo's defaults. The pattern gives each layer's kind of mixer."""

    hidden_size: Size
    num_hidden_layers: Annotated[int, Field(gt=0, le=1000)] = 24
    hybrid_override_pattern: Annotated[str, Field(pattern=r"^[M*E-]+$")] = "M*"
    layer_norm_epsilon: Annotated[float, Field(gt=0)] = 1e-5

    num_attention_heads: Size = 12
    num_key_value_heads: Size = 4
    head_dim: Size | None = None
    attention_bias: bool = False

    mamba_num_heads: Size = 64
    mamba_head_dim: Size = 64
    ssm_state_size: Size = 128
    conv_kernel: Annotated[int, Field(ge=2, le=64)] = 4
    n_groups: Size = 8
    mamba_hidden_act: Literal["silu", "swish"] = "silu"
    use_conv_bias: bool = True
    use_bias: bool = False

    intermediate_size: Size = 4096
    mlp_hidden_act: Literal["silu", "swish", "gelu", "relu"] = "silu"
    mlp_bias: bool = False

    n_routed_experts: Size = 8
    num_experts_per_tok: Size = 2
    moe_intermediate_size: Size = 1024
    moe_shared_expert_intermediate_size: Size = 2048
    n_group: Size = 1
    topk_group: Size = 1
    routed_scaling_factor: float = 1.0
    norm_topk_prob: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if ATTENTION not in self.pattern:
            raise ValueError("the backbone has no attention layer")
        if (
            self.num_attention_heads % self.num_key_value_heads
            or self.mamba_num_heads % self.n_groups
            or self.n_routed_experts % self.n_group
        ):
            raise ValueError("its heads or experts do not divide into their groups")
        if self.num_experts_per_tok > self.n_routed_experts or self.topk_group > self.n_group:
            raise ValueError("it picks more experts than it has")
        return self

    @property
    def pattern(self) -> str:
        return "".join(islice(cycle(self.hybrid_override_pattern), self.num_hidden_layers))

    @property
    def attention(self) -> Shape:
        """The shape of the attention layers alone. They have no positional encoding."""
        heads = self.num_attention_heads
        return Shape(
            layers=self.pattern.count(ATTENTION),
            hidden=self.hidden_size,
            heads=heads,
            kv_heads=self.num_key_value_heads,
            head_size=self.head_dim or self.hidden_size // heads,
            inner=self.intermediate_size,
            activation=self.mlp_hidden_act,
            epsilon=self.layer_norm_epsilon,
            max_positions=2**31,
            rope=None,
            biased=frozenset({"qkv", "o"} if self.attention_bias else ()),
        )

    @property
    def mamba_width(self) -> int:
        return self.mamba_num_heads * self.mamba_head_dim

    @property
    def conv_width(self) -> int:
        return self.mamba_width + 2 * self.n_groups * self.ssm_state_size

    def parameters(self) -> int:
        shape, experts = self.attention, self.n_routed_experts
        wide = experts * self.moe_intermediate_size + self.moe_shared_expert_intermediate_size
        columns = {
            MAMBA: 2 * self.mamba_width + self.conv_width + self.mamba_num_heads,
            ATTENTION: 2 * (shape.heads + shape.kv_heads) * shape.head_size,
            MLP: 2 * self.intermediate_size,
            EXPERTS: 2 * wide + experts,
        }
        return self.hidden_size * sum(columns[kind] for kind in self.pattern)

    @property
    def state_bytes(self) -> int:
        """A sequence's slot: two copies, in float32, of each Mamba layer's state and window."""
        values = self.mamba_width * self.ssm_state_size + (self.conv_kernel - 1) * self.conv_width
        return 2 * 4 * values * self.pattern.count(MAMBA)
