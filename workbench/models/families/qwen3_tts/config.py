"""Qwen3-TTS's config files. A missing key takes the reference code's default."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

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
