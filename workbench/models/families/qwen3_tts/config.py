"""Qwen3-TTS's config files. A missing key takes the reference code's default."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from workbench.models.decoder.sampling import Sampling, SamplingDefaults
from workbench.models.decoder.shape import DecoderConfig, Shape
from workbench.models.loading.configs import Id, Size, parse_config
from workbench.models.loading.hub import Locate


class PredictorConfig(DecoderConfig):
    vocab_size: Size = 2048
    hidden_size: Size = 1024
    intermediate_size: Size = 3072
    num_hidden_layers: Size = 5
    num_attention_heads: Size = 16
    num_key_value_heads: Size = 8
    head_dim: Size = 128
    use_sliding_window: Literal[False] = False

    def backbone(self) -> Shape:
        return self.shape(qk_norm=True)


class TalkerConfig(DecoderConfig):
    """Its multimodal RoPE has the same position on every axis, so it equals plain RoPE."""

    code_predictor_config: PredictorConfig = PredictorConfig()
    vocab_size: Size = 3072
    hidden_size: Size = 1024
    intermediate_size: Size = 2048
    num_hidden_layers: Size = 20
    num_attention_heads: Size = 16
    num_key_value_heads: Size = 2
    hidden_act: Literal["silu"] = "silu"
    use_sliding_window: Literal[False] = False
    num_code_groups: Annotated[int, Field(ge=2, le=64)] = 32
    text_vocab_size: Size
    text_hidden_size: Size = 2048
    codec_eos_token_id: Id = 4198
    codec_think_id: Id = 4202
    codec_nothink_id: Id = 4203
    codec_think_bos_id: Id = 4204
    codec_think_eos_id: Id = 4205
    codec_pad_id: Id = 4196
    codec_bos_id: Id = 4197
    spk_id: dict[str, Id] | None = None
    spk_is_dialect: dict[str, str | bool] | None = None
    codec_language_id: dict[str, Id] | None = None

    @model_validator(mode="after")
    def _ids_fit(self) -> "TalkerConfig":
        ids = [value for key, value in self if key.startswith("codec_") and isinstance(value, int)]
        ids += [*(self.spk_id or {}).values(), *(self.codec_language_id or {}).values()]
        if max(ids) >= self.vocab_size:
            raise ValueError(f"the id {max(ids)} is outside its vocabulary")
        return self

    def backbone(self) -> Shape:
        return self.shape(qk_norm=True)


class SpeakerConfig(BaseModel):
    mel_dim: Literal[128] = 128
    enc_dim: Size = 1024
    enc_channels: list[Size] = [512, 512, 512, 512, 1536]
    enc_kernel_sizes: list[Size] = [5, 3, 3, 3, 1]
    enc_dilations: list[Size] = [1, 2, 3, 4, 1]
    enc_attention_channels: Size = 128
    enc_res2net_scale: Size = 8
    enc_se_channels: Size = 128


class ModelConfig(BaseModel):
    model_type: Literal["qwen3_tts"] = "qwen3_tts"
    tokenizer_type: Literal["qwen3_tts_tokenizer_12hz"] | None = None
    tts_model_type: Literal["base", "custom_voice", "voice_design"]
    tts_model_size: str | None = None
    talker_config: TalkerConfig
    speaker_encoder_config: SpeakerConfig = SpeakerConfig()
    im_start_token_id: Id = 151644
    im_end_token_id: Id = 151645
    tts_pad_token_id: Id = 151671
    tts_bos_token_id: Id = 151672
    tts_eos_token_id: Id = 151673


class GenerationConfig(SamplingDefaults):
    do_sample: bool = True
    temperature: Annotated[float, Field(ge=0)] = 0.9
    repetition_penalty: Annotated[float, Field(gt=0)] = 1.05
    subtalker_dosample: bool = True
    subtalker_temperature: Annotated[float, Field(ge=0)] = 0.9
    subtalker_top_k: Annotated[int, Field(ge=0)] = 50
    subtalker_top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    max_new_tokens: Annotated[int, Field(ge=2)] = 2048

    def inner_sampling(self) -> Sampling:
        temperature = self.subtalker_temperature if self.subtalker_dosample else 0.0
        return Sampling(temperature, self.subtalker_top_k, self.subtalker_top_p)


class CodecDecoderConfig(DecoderConfig):
    codebook_size: Size = 2048
    codebook_dim: Size
    hidden_size: Size = 1024
    latent_dim: Size = 1024
    intermediate_size: Size = 3072
    num_hidden_layers: Size = 8
    num_attention_heads: Size = 16
    num_key_value_heads: Size = 16
    sliding_window: Size = 72
    rms_norm_eps: float = 1e-5
    num_quantizers: Size = 16
    upsample_rates: tuple[Size, ...] = (8, 5, 4, 3)
    upsampling_ratios: tuple[Size, ...] = (2, 2)
    decoder_dim: Size = 1536

    def backbone(self) -> Shape:
        return self.shape(window=self.sliding_window)

    @property
    def frame_samples(self) -> int:
        return math.prod(self.upsample_rates + self.upsampling_ratios)


class CodecEncoderConfig(DecoderConfig):
    """The config of the codec's encoder, which is Mimi's."""

    hidden_size: Size = 512
    intermediate_size: Size = 2048
    num_hidden_layers: Size = 8
    num_attention_heads: Size = 8
    num_key_value_heads: Size = 8
    hidden_act: Literal["gelu"] = "gelu"
    norm_eps: float = 1e-5
    num_filters: Size = 64
    num_residual_layers: Size = 1
    upsampling_ratios: tuple[Size, ...] = (8, 6, 5, 4)
    kernel_size: Size = 7
    last_kernel_size: Size = 3
    residual_kernel_size: Size = 3
    dilation_growth_rate: Size = 2
    compress: Size = 2
    use_causal_conv: Literal[True] = True
    use_conv_shortcut: Literal[False] = False
    pad_mode: Literal["constant"] = "constant"
    codebook_size: Size = 2048
    codebook_dim: Size = 256
    vector_quantization_hidden_dimension: Size = 256
    num_quantizers: Size = 32
    num_semantic_quantizers: Size = 1


class CodecConfig(BaseModel):
    decoder_config: CodecDecoderConfig
    encoder_config: CodecEncoderConfig = CodecEncoderConfig()
    output_sample_rate: Size = 24_000


@dataclass(frozen=True, slots=True)
class QwenConfig:
    model: ModelConfig
    codec: CodecConfig
    generation: GenerationConfig

    @classmethod
    def read(cls, locate: Locate) -> "QwenConfig":
        return cls(
            parse_config(ModelConfig, locate("config.json")),
            parse_config(CodecConfig, locate("speech_tokenizer/config.json")),
            parse_config(GenerationConfig, locate("generation_config.json")),
        )


# What is known of the released weights without a download. Loading reads their own files.
HUB_ID = re.compile(r"Qwen/Qwen3-TTS-12Hz-(0\.6|1\.7)B-(Base|CustomVoice|VoiceDesign)")
LANGUAGES = {
    "zh": "chinese",
    "en": "english",
    "ja": "japanese",
    "ko": "korean",
    "de": "german",
    "fr": "french",
    "ru": "russian",
    "pt": "portuguese",
    "es": "spanish",
    "it": "italian",
}
_LANGUAGE_IDS = dict(
    zip(
        LANGUAGES.values(),
        [2055, 2050, 2058, 2064, 2053, 2061, 2069, 2071, 2054, 2070],
        strict=True,
    )
)
_SPEAKERS = {  # each with its id and its own language
    "ryan": (3061, "en"),
    "aiden": (2861, "en"),
    "vivian": (3065, "zh"),
    "serena": (3066, "zh"),
    "uncle_fu": (3010, "zh"),
    "dylan": (2878, "zh"),
    "eric": (2875, "zh"),
    "ono_anna": (2873, "ja"),
    "sohee": (2864, "ko"),
}
_TYPES = {"Base": "base", "CustomVoice": "custom_voice", "VoiceDesign": "voice_design"}


def native_language(speaker: str) -> str:
    return _SPEAKERS.get(speaker, (0, ""))[1]


def download_bytes(hub_id: str) -> int:
    """Give the approximate size with the codec, or 0 for any other source."""
    match = HUB_ID.fullmatch(hub_id)
    return {"0.6": 2_500_000_000, "1.7": 4_500_000_000}[match[1]] if match else 0


def released_files(size: str, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give the model's and the codec's config.json, with only the keys that Workbench reads."""
    is_small, has_speakers = size == "0.6", kind == "CustomVoice"
    hidden = 1024 if is_small else 2048
    shared = {"num_key_value_heads": 8, "head_dim": 128, "rope_theta": 1e6, "num_code_groups": 16}
    dialects = {"dylan": "beijing_dialect", "eric": "sichuan_dialect"}
    talker = {
        **shared,
        "code_predictor_config": shared,
        "hidden_size": hidden,
        "intermediate_size": 3 * hidden,
        "num_hidden_layers": 28,
        "rope_scaling": {
            "rope_type": "default",
            "interleaved": True,
            "mrope_section": [24, 20, 20],
        },
        "text_vocab_size": 151_936,
        "codec_pad_id": 2148,
        "codec_bos_id": 2149,
        "codec_eos_token_id": 2150,
        "codec_think_id": 2154,
        "codec_nothink_id": 2155,
        "codec_think_bos_id": 2156,
        "codec_think_eos_id": 2157,
        "codec_language_id": _LANGUAGE_IDS | {"beijing_dialect": 2074, "sichuan_dialect": 2062},
        "spk_id": {name: number for name, (number, _) in _SPEAKERS.items() if has_speakers},
        "spk_is_dialect": {name: dialects.get(name, False) for name in _SPEAKERS if has_speakers},
    }
    model = {
        "tts_model_type": _TYPES[kind],
        "tts_model_size": "0b6" if is_small else "1b7",
        "talker_config": talker,
        "speaker_encoder_config": {"enc_dim": hidden},
    }
    decoder = {"codebook_dim": 512, "hidden_size": 512, "intermediate_size": 1024, "head_dim": 64}
    return model, {"decoder_config": decoder}


def released_configs(hub_id: str) -> QwenConfig | None:
    match = HUB_ID.fullmatch(hub_id)
    if match is None:
        return None
    model, codec = released_files(match[1], match[2])
    return QwenConfig(
        ModelConfig.model_validate(model), CodecConfig.model_validate(codec), GenerationConfig()
    )
