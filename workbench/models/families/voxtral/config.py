"""params.json. A switch that the released model does not use is refused, not ignored."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from workbench.models.loading.configs import Size

Sizes = Annotated[tuple[Size, ...], BeforeValidator(lambda text: str(text).split(","))]
Positive = Annotated[float, Field(gt=0)]

EMPTY, END, SPECIAL_CODES = 0, 1, 2  # every codebook begins with these


class TransformerConfig(BaseModel):
    dim: Size
    head_dim: Size
    hidden_dim: Size
    n_heads: Size
    n_kv_heads: Size
    norm_eps: Positive = 1e-5
    use_biases: Literal[False] = False

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.n_heads % self.n_kv_heads or self.head_dim % 2 or self.dim % 2:
            raise ValueError("n_heads must be a multiple of n_kv_heads, and its widths even")
        return self


class FlowConfig(TransformerConfig):
    n_layers: Size
    n_decoding_steps: Annotated[int, Field(gt=0, le=100)] | None = None

    @property
    def steps(self) -> int:
        return self.n_decoding_steps or 7  # the released file has none; 7 is the reference code's


class AudioConfig(BaseModel):
    semantic_codebook_size: Size
    acoustic_codebook_size: Annotated[Size, Field(gt=1)]
    n_acoustic_codebook: Size
    input_embedding_concat_type: Literal["sum"] = "sum"
    flow: FlowConfig = Field(alias="acoustic_transformer_args")

    @property
    def table_sizes(self) -> list[int]:
        sizes = [
            self.semantic_codebook_size,
            *[self.acoustic_codebook_size] * self.n_acoustic_codebook,
        ]
        return [size + SPECIAL_CODES for size in sizes]


class CodecConfig(TransformerConfig):
    sampling_rate: Size
    patch: Size = Field(alias="pretransform_patch_size")
    patch_taps: Size = Field(7, alias="patch_proj_kernel_size")
    semantic_dim: Size
    window: Size = Field(16, alias="attn_sliding_window_size")
    norm_eps: Positive = 1e-2
    qk_norm_eps: Positive = 1e-6
    depths: Sizes = Field(alias="decoder_transformer_lengths_str")
    taps: Sizes = Field(alias="decoder_convs_kernels_str")
    strides: Sizes = Field(alias="decoder_convs_strides_str")
    voice: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], int] = Field(min_length=1)
    channels: Literal[1] = 1
    causal: Literal[True] = True
    qk_norm: Literal[True] = True
    layer_scale: Literal[True] = True
    half_attn_window_upon_downsampling: Literal[True] = True

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if (
            self.strides != (1, *[2] * (len(self.depths) - 1))
            or len(self.taps) != len(self.depths)
            or any(taps < 2 or taps % n for taps, n in zip(self.taps, self.strides, strict=True))
        ):
            raise ValueError("each stage after the first must double the rate, with even kernels")
        # The codec's last layer pads by reflection, from the first frame only.
        if not 1 < self.patch_taps <= math.prod(self.strides):
            raise ValueError("patch_proj_kernel_size must fit in one frame")
        if self.n_heads.bit_count() > 1 or not self.windows[0]:
            raise ValueError("n_heads must be a power of two, and every stage needs a window")
        return self

    @property
    def windows(self) -> list[int]:
        """The number of earlier rows that each stage sees. `window` is the last stage's."""
        return [self.window >> n for n in reversed(range(len(self.depths)))]

    @property
    def frame_samples(self) -> int:
        return self.patch * math.prod(self.strides)


class MultimodalConfig(BaseModel):
    audio: AudioConfig = Field(alias="audio_model_args")
    codec: CodecConfig = Field(alias="audio_tokenizer_args")


class VoxtralConfig(TransformerConfig):
    n_layers: Size
    vocab_size: Size
    rope_theta: Positive
    max_position_embeddings: Size = 128_000
    multimodal: MultimodalConfig
    sliding_window: None = None
    yarn: None = None
    quantization: None = None


# What is known of the released weights without a download. Loading reads their own files.
DOWNLOAD_BYTES = 8_000_000_000
LANGUAGES = ("en", "fr", "es", "de", "it", "pt", "nl", "ar", "hi")
VOICE_ROWS = {
    "neutral_female": 218,
    "neutral_male": 169,
    "casual_female": 214,
    "casual_male": 147,
    "cheerful_female": 132,
    "fr_female": 97,
    "fr_male": 97,
    "es_female": 138,
    "es_male": 208,
    "de_female": 147,
    "de_male": 163,
    "it_female": 172,
    "it_male": 168,
    "pt_female": 175,
    "pt_male": 144,
    "nl_female": 146,
    "nl_male": 138,
    "ar_male": 67,
    "hi_female": 86,
    "hi_male": 94,
}


def native_language(voice: str) -> str:
    prefix = voice.partition("_")[0]
    return prefix if prefix in LANGUAGES else "en"


def released_params() -> VoxtralConfig:
    wide = {"dim": 3072, "head_dim": 128, "hidden_dim": 9216, "n_heads": 32, "n_kv_heads": 8}
    audio = {
        "semantic_codebook_size": 8192,
        "acoustic_codebook_size": 21,
        "n_acoustic_codebook": 36,
        "acoustic_transformer_args": wide | {"n_layers": 3},
    }
    codec = {
        "dim": 1024,
        "head_dim": 128,
        "hidden_dim": 4096,
        "n_heads": 8,
        "n_kv_heads": 8,
        "sampling_rate": 24_000,
        "pretransform_patch_size": 240,
        "semantic_dim": 256,
        "decoder_transformer_lengths_str": "2,2,2,2",
        "decoder_convs_kernels_str": "3,4,4,4",
        "decoder_convs_strides_str": "1,2,2,2",
        "voice": {name: n for n, name in enumerate(VOICE_ROWS)},
    }
    parts = {"audio_model_args": audio, "audio_tokenizer_args": codec}
    return VoxtralConfig.model_validate(
        {**wide, "n_layers": 26, "vocab_size": 131_072, "rope_theta": 1e6, "multimodal": parts}
    )
