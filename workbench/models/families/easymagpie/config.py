"""A converted folder's settings, by the keys that NVIDIA's own converter writes."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AliasChoices, BaseModel, Field, model_validator

from workbench.errors import WorkbenchError
from workbench.models.decoder.hybrid_config import HybridConfig
from workbench.models.decoder.shape import Shape
from workbench.models.loading.configs import Size, parse_config
from workbench.models.loading.hub import Locate

ARCHITECTURE = "EasyMagpieTTSForConditionalGeneration"
CODEC_FOLDER, SPEAKERS_FOLDER = "codec_native", "speaker_embeddings"
LANGUAGES = ("en", "de", "es", "fr", "hi", "it", "vi", "zh")
# Special codes follow the codec's own. The last four are unused.
AUDIO_START, AUDIO_END, CONTEXT_START, CONTEXT_END, SPECIAL_CODES = 0, 1, 2, 3, 8

Count = Annotated[int, Field(ge=0, le=10**6)]
Few = Annotated[int, Field(gt=0, le=64)]


class ModelConfig(HybridConfig):
    model_type: Literal["nemotron_h"] = "nemotron_h"
    torch_dtype: str = Field(
        default="float32", validation_alias=AliasChoices("torch_dtype", "dtype")
    )
    # Other values are refused, since there is no reference to test them against.
    acoustic_predictor_type: Literal["local_transformer"] = "local_transformer"
    use_multiturn_dataset: Literal[False] = False

    text_vocab_size: Size
    text_eos_id: Count | None = None
    add_language_to_context_text: bool = True  # NVIDIA's server assumes it
    # Set if context texts have embedding rows of their own.
    context_tokens: dict[str, list[Count]] = Field(default={})
    num_task_embeddings: Count = 0

    audio_embedding_dim: Size
    num_audio_codebooks: Few
    codebook_size: Size
    frame_stacking_factor: Few = 1
    streaming_speech_delay: Annotated[int, Field(ge=0, le=64)] = 0

    phoneme_stacking_factor: Annotated[int, Field(ge=0, le=64)] = 0
    phoneme_vocab_size: Count = 0
    phoneme_bos_id: Count | None = None
    phoneme_confidence_unk_threshold: float = 0
    streaming_phonemes_delay: Count = 0

    local_transformer_n_layers: Few
    local_transformer_n_heads: Few
    local_transformer_hidden_dim: Size

    @model_validator(mode="after")
    def _check_tokens(self) -> Self:
        context = [token for tokens in self.context_tokens.values() for token in tokens]
        if self.text_end < 0 or max([self.text_end, *context]) >= self.text_vocab_size:
            raise ValueError("a text token is outside the vocabulary")
        last = self.phoneme_start + (2 if self.phoneme_confidence_unk_threshold > 0 else 1)
        if self.phoneme_stacking_factor and not 0 < last < self.phoneme_vocab_size:
            raise ValueError("a phoneme token is outside the vocabulary")
        if self.local_transformer_hidden_dim % self.local_transformer_n_heads:
            raise ValueError("the local transformer does not divide into its heads")
        return self

    @property
    def text_end(self) -> int:
        return self.text_vocab_size - 2 if self.text_eos_id is None else self.text_eos_id

    @property
    def phoneme_start(self) -> int:
        """The start token. The end token and then the unknown phoneme follow it."""
        return self.phoneme_vocab_size - 3 if self.phoneme_bos_id is None else self.phoneme_bos_id

    @property
    def codes_per_step(self) -> int:
        return self.num_audio_codebooks * self.frame_stacking_factor

    @property
    def audio_vocabulary(self) -> int:
        return self.codebook_size + SPECIAL_CODES

    @property
    def lead(self) -> int:
        """The number of text tokens before the first prediction. They go in the prompt."""
        speech = self.streaming_speech_delay
        return (
            min(speech, self.streaming_phonemes_delay) if self.phoneme_stacking_factor else speech
        )

    def context_text(self, language: str) -> str:
        return f"[{language.upper()}]" if self.add_language_to_context_text else "[NO TEXT CONTEXT]"

    @property
    def local(self) -> Shape:
        width, heads = self.local_transformer_hidden_dim, self.local_transformer_n_heads
        return Shape(
            layers=self.local_transformer_n_layers,
            hidden=width,
            heads=heads,
            kv_heads=heads,
            head_size=width // heads,
            inner=4 * width,
            activation="gelu_new",
            epsilon=1e-5,
            max_positions=self.codes_per_step + 2,
            rope=None,
        )


class CodecConfig(BaseModel):
    """Its defaults are those of NVIDIA's server, for the 25 fps spectral codec."""

    model_type: Literal["easymagpie_codec"] = "easymagpie_codec"
    input_dim: Size = 40
    input_filters: Size = 768
    hidden_filters: Size = 1536
    num_hidden_layers: Annotated[int, Field(ge=0, le=64)] = 6
    pre_upsample_rates: list[Few] = [2]
    pre_upsample_filters: list[Size] = [768]
    resblock_upsample_rates: list[Few] = [9, 7, 7]
    resblock_upsample_filters: list[Size] = [384, 128, 32]
    kernel_size: Annotated[int, Field(ge=2, le=64)] = 3
    resblock_kernel_size: Annotated[int, Field(ge=2, le=64)] = 7
    activation: Literal["half_snake"] = "half_snake"
    num_levels_per_group: list[Annotated[int, Field(ge=2, le=1024)]] = [4] * 5
    output_sample_rate: Size = 22_050

    @model_validator(mode="after")
    def _check(self) -> Self:
        rates = [len(self.pre_upsample_rates), len(self.resblock_upsample_rates)]
        widths = [self.input_filters, *self.pre_upsample_filters, *self.resblock_upsample_filters]
        if rates != [len(self.pre_upsample_filters), len(self.resblock_upsample_filters)] or any(
            widths[n - 1] % widths[n] for n in range(1, len(widths))
        ):
            raise ValueError("its upsampling rates and filters do not agree")
        return self

    @property
    def frame_samples(self) -> int:
        return math.prod(self.pre_upsample_rates + self.resblock_upsample_rates)


@dataclass(frozen=True, slots=True)
class MagpieConfig:
    model: ModelConfig
    codec: CodecConfig

    def __post_init__(self) -> None:
        levels, model = self.codec.num_levels_per_group, self.model
        wanted = model.codebook_size, self.codec.input_dim
        if (math.prod(levels), len(levels) * model.num_audio_codebooks) != wanted:
            raise WorkbenchError(
                "The codec's codebooks are not the model's. Use the codec that it was trained with."
            )

    @classmethod
    def read(cls, locate: Locate) -> "MagpieConfig":
        return cls(
            parse_config(ModelConfig, locate("config.json")),
            parse_config(CodecConfig, locate(f"{CODEC_FOLDER}/config.json")),
        )

    @property
    def step_samples(self) -> int:
        return self.codec.frame_samples * self.model.frame_stacking_factor

    def changed(self, **changes: object) -> "MagpieConfig":
        return MagpieConfig(self.model.model_copy(update=changes), self.codec)


# No released checkpoint's dimensions are published. The backbone is that of NeMo's example
# training config, easy_magpietts.yaml, and the rest are the defaults of NVIDIA's server.
EXAMPLE = MagpieConfig(
    ModelConfig(
        hidden_size=1536,
        num_hidden_layers=48,
        hybrid_override_pattern="MEMEM*",
        mamba_head_dim=24,
        n_routed_experts=48,
        num_experts_per_tok=6,
        routed_scaling_factor=2.5,
        text_vocab_size=131_072 + 3,
        audio_embedding_dim=1536,
        num_audio_codebooks=8,
        codebook_size=1024,
        frame_stacking_factor=2,
        streaming_speech_delay=5,
        phoneme_stacking_factor=1,
        phoneme_vocab_size=2051,
        streaming_phonemes_delay=3,
        local_transformer_n_layers=3,
        local_transformer_n_heads=12,
        local_transformer_hidden_dim=1536,
    ),
    CodecConfig(),
)
