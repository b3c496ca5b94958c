"""Pocket TTS's options, and its config, with the keys of the makers' YAML files."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from workbench.models.decoder.shape import Rope, Shape
from workbench.models.loading.configs import Size
from workbench.models.options import SpeechOptions

_Small = Annotated[int, Field(gt=0, le=64)]
_MAX_VOICE_ROWS = 380  # 30 s, with a pause and a first row
_MAX_VOICE_BYTES = 60_000_000  # which a voice file can hold


class PocketOptions(SpeechOptions):
    by_sentence: bool = Field(
        default=False,
        title="Sentence by sentence",
        description="Speak each sentence as soon as it ends, and not with those that follow it.",
    )


class Transformer(BaseModel):
    """The backbone's keys, or those of one of the codec's transformers."""

    d_model: Size
    num_heads: Size
    num_layers: _Small
    max_period: Annotated[float, Field(gt=0)] = 10_000
    hidden_scale: _Small = 4
    dim_feedforward: Size | None = None
    attn_dim: Size | None = None
    num_kv_heads: Size | None = None
    context: Size | None = None

    @property
    def shape(self) -> Shape:
        return Shape(
            layers=self.num_layers,
            hidden=self.d_model,
            heads=self.num_heads,
            kv_heads=self.num_kv_heads or self.num_heads,
            head_size=(self.attn_dim or self.d_model) // self.num_heads,
            inner=self.dim_feedforward or self.hidden_scale * self.d_model,
            activation="gelu_new",
            epsilon=1e-5,
            max_positions=2**20,
            rope=Rope(rope_theta=self.max_period),
            window=self.context,
        )

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        shape = self.shape
        if (self.attn_dim or self.d_model) % (2 * shape.heads) or shape.heads % shape.kv_heads:
            raise ValueError("its heads do not divide its width")
        return self


class CodecTransformer(Transformer):
    context: Size


class Flow(BaseModel):
    dim: Size
    depth: _Small
    type: Literal["lsd", "drifting", "pointwise"] = "lsd"  # those that sample in one step


class LookupTable(BaseModel):
    n_bins: Size
    rank: Size | None = None
    tokenizer: Literal["tokenizers", "json", "sentencepiece"] = "tokenizers"
    tokenizer_path: str = ""

    @property
    def file(self) -> str:
        is_json = self.tokenizer_path.partition("@")[0].endswith(".json")
        is_model = self.tokenizer == "sentencepiece" and not is_json
        return "tokenizer.model" if is_model else "tokenizer.json"


class FlowLm(BaseModel):
    flow: Flow
    transformer: Transformer
    lookup_table: LookupTable
    z_dim: Size | None = None
    insert_bos_before_voice: bool = False


class Seanet(BaseModel):
    dimension: Size
    n_filters: Size
    n_residual_layers: _Small
    ratios: Annotated[list[_Small], Field(min_length=1, max_length=8)]
    kernel_size: _Small
    residual_kernel_size: _Small
    last_kernel_size: _Small
    dilation_base: _Small
    compress: _Small
    pad_mode: Literal["constant"] = "constant"


class Quantizer(BaseModel):
    dimension: Annotated[int, Field(gt=0, le=4096, multiple_of=2)]  # of a latent


class Mimi(BaseModel):
    sample_rate: Annotated[int, Field(ge=8000, le=96_000)]
    frame_rate: Annotated[float, Field(ge=1, le=100)]
    seanet: Seanet
    transformer: CodecTransformer
    quantizer: Quantizer
    inner_dim: Size | None = None
    decoder_seanet: Seanet | None = None
    decoder_transformer: CodecTransformer | None = None

    @property
    def decoder(self) -> tuple[Seanet, Shape]:
        return self.decoder_seanet or self.seanet, (
            self.decoder_transformer or self.transformer
        ).shape

    @property
    def frame_samples(self) -> int:
        return round(self.sample_rate / self.frame_rate)

    @property
    def stride(self) -> int:
        """The rows of the codec's transformers in one frame."""
        return self.frame_samples // math.prod(self.seanet.ratios)

    @model_validator(mode="after")
    def _check_rates(self) -> Self:
        for seanet in (self.seanet, self.decoder[0]):
            if self.stride * math.prod(seanet.ratios) != self.frame_samples:
                raise ValueError("its ratios do not divide a frame")
        return self


class PocketConfig(BaseModel):
    flow_lm: FlowLm
    mimi: Mimi
    weights_path: str | None = None  # which names the language
    default_temperature: Annotated[float, Field(ge=0, le=100)] = 0.3
    default_eos_threshold: float = -4.0
    model_recommended_frames_after_eos: Annotated[int, Field(ge=1)] | None = None
    replace_characters: dict[Annotated[str, Field(min_length=1, max_length=1)], str] = {}
    remove_semicolons: bool = False
    capitalize_first_letter: bool = True
    append_terminal_punctuation: bool = True
    pad_with_spaces_for_short_inputs: bool = False

    @property
    def max_voice_rows(self) -> int:
        shape = self.flow_lm.transformer.shape
        row_bytes = 8 * shape.layers * shape.kv_heads * shape.head_size
        return min(_MAX_VOICE_ROWS, _MAX_VOICE_BYTES // row_bytes)
