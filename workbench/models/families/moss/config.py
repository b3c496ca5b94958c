"""The model's config and the codec's. A missing key takes the reference code's default."""

import math
import os
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from workbench.errors import WorkbenchError
from workbench.models.decoder.shape import DecoderConfig, Shape
from workbench.models.loading import hub
from workbench.models.loading.configs import Id, Size, parse_config

Positive = Annotated[float, Field(gt=0, le=1e9)]


class BackboneConfig(DecoderConfig):
    vocab_size: Size = 151_936
    head_dim: Size = 128
    use_sliding_window: Literal[False] = False


class ModelConfig(BaseModel):
    model_type: Literal["moss_tts_delay"]
    language_config: BackboneConfig
    n_vq: Size = 32
    audio_vocab_size: Size = 1024
    audio_pad_code: Id = 1024
    im_start_token_id: Id = 151_644
    im_end_token_id: Id = 151_645
    audio_start_token_id: Id = 151_652
    audio_end_token_id: Id = 151_653
    audio_user_slot_token_id: Id = 151_654
    audio_assistant_gen_slot_token_id: Id = 151_656
    audio_assistant_delay_slot_token_id: Id = 151_662

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        ids = [value for key, value in self if key.endswith("token_id")]
        if max(ids) >= self.language_config.vocab_size:
            raise ValueError("a control token is outside the vocabulary")
        if self.audio_pad_code != self.audio_vocab_size:
            raise ValueError("audio_pad_code is not audio_vocab_size")
        return self

    def backbone(self) -> Shape:
        return self.language_config.shape(qk_norm=True)


class PatchStage(BaseModel):
    """Reshapes between more rows and more channels."""

    module_type: Literal["PatchedPretransform"]
    patch_size: Size


class TransformerStage(BaseModel):
    module_type: Literal["Transformer"]
    input_dimension: Size
    output_dimension: Size
    d_model: Size
    num_heads: Size
    num_layers: Size
    dim_feedforward: Size = 2048
    max_period: Positive = 10_000
    context_duration: Positive | None = None
    causal: Literal[True]
    positional_embedding: Literal["rope"]
    norm: Literal["layer_norm"] = "layer_norm"
    gating: Literal["none"] = "none"


Modules = list[Annotated[PatchStage | TransformerStage, Field(discriminator="module_type")]]


class QuantizerConfig(BaseModel):
    quantizer_type: Literal["rlfq", "random_prefix_rlfq"]
    input_dim: Size
    rvq_dim: Size
    output_dim: Size
    num_quantizers: Size
    codebook_size: Size
    codebook_dim: Size


class CodecConfig(BaseModel):
    sampling_rate: Literal[24_000] = 24_000
    number_channels: Literal[1] | None = None
    causal_transformer_context_duration: Positive = 10
    encoder_kwargs: Modules
    decoder_kwargs: Modules
    quantizer_kwargs: QuantizerConfig

    @property
    def frame_samples(self) -> int:
        return _patched(self.decoder_kwargs)

    def decoder_stages(self) -> list[tuple[Shape, int]]:
        """Give each transformer's shape, with its number of rows for a frame."""
        modules = self.decoder_kwargs
        stages = [
            (m, _patched(modules[:n]))
            for n, m in enumerate(modules)
            if isinstance(m, TransformerStage)
        ]
        return [(self.shape(stage, self.frame_samples // rows), rows) for stage, rows in stages]

    def shape(self, stage: TransformerStage, row_samples: int) -> Shape:
        window_s = stage.context_duration or self.causal_transformer_context_duration
        sizes = {"n_embd": stage.d_model, "n_head": stage.num_heads, "n_layer": stage.num_layers}
        return DecoderConfig.model_validate(sizes | {"rope_theta": stage.max_period}).shape(
            inner=stage.dim_feedforward,
            activation="gelu",
            epsilon=1e-5,
            window=max(1, int(self.sampling_rate / row_samples * window_s)),
        )


def _patched(modules: Modules) -> int:
    return math.prod(module.patch_size for module in modules if isinstance(module, PatchStage))


def read_codec_config(locate: hub.Locate | None) -> CodecConfig:
    """Without `locate`, give the released codec's."""
    return parse_config(CodecConfig, locate("config.json")) if locate else RELEASED.codec


@dataclass(frozen=True, slots=True)
class MossConfig:
    model: ModelConfig
    codec: CodecConfig

    def __post_init__(self) -> None:
        books = self.codec.quantizer_kwargs
        made = self.model.n_vq, self.model.audio_vocab_size
        if made != (books.num_quantizers, books.codebook_size):
            raise WorkbenchError(
                f"The model makes {made[0]} codebooks of {made[1]}, and its codec has "
                f"{books.num_quantizers} of {books.codebook_size}. Use {HUB_ID}."
            )

    def with_layers(self, layers: int) -> "MossConfig":
        language = self.model.language_config.model_copy(update={"num_hidden_layers": layers})
        return replace(self, model=self.model.model_copy(update={"language_config": language}))


# What is known of the released weights without a download. Loading reads their own files.
HUB_ID, CODEC_HUB_ID = "OpenMOSS-Team/MOSS-TTS-v1.5", "OpenMOSS-Team/MOSS-Audio-Tokenizer"
DOWNLOAD_BYTES = {HUB_ID: 17_000_000_000, CODEC_HUB_ID: 7_100_000_000}
SAMPLE_RATE = 24_000
CODEC_FOLDER = "audio_tokenizer"

# Each code, with the language's name as the prompt has it.
LANGUAGES = dict(
    entry.split("=")
    for entry in (
        "ar=Arabic,cs=Czech,da=Danish,de=German,el=Greek,en=English,es=Spanish,fa=Persian (Farsi),"
        "fi=Finnish,fr=French,he=Hebrew,hi=Hindi,hu=Hungarian,it=Italian,ja=Japanese,ko=Korean,"
        "mk=Macedonian,ms=Malay,nl=Dutch,pl=Polish,pt=Portuguese,ro=Romanian,ru=Russian,"
        "sv=Swedish,sw=Swahili,th=Thai,tl=Tagalog,tr=Turkish,vi=Vietnamese,yue=Cantonese,zh=Chinese"
    ).split(",")
)

_BACKBONE = BackboneConfig(
    vocab_size=155_648,
    hidden_size=4096,
    intermediate_size=12_288,
    num_hidden_layers=36,
    num_attention_heads=32,
    num_key_value_heads=8,
    rope_theta=1e6,
)


def _stage(size: int, out: int, width: int = 768, layers: int = 12) -> dict[str, Any]:
    return {
        "module_type": "Transformer",
        "input_dimension": size,
        "output_dimension": out,
        "d_model": width,
        "dim_feedforward": 4 * width,
        "num_heads": width // 64,
        "num_layers": layers,
        "causal": True,
        "positional_embedding": "rope",
    }


_TWO, _SAMPLES = ({"module_type": "PatchedPretransform", "patch_size": n} for n in (2, 240))
_CODEC_CONFIG = {
    "encoder_kwargs": [
        *(_SAMPLES, _stage(240, 384), _TWO, _stage(768, 384)),
        *(_TWO, _stage(768, 640), _TWO, _stage(1280, 768, 1280, 32)),
    ],
    "decoder_kwargs": [
        *(_stage(768, 1280, 1280, 32), _TWO, _stage(640, 768), _TWO),
        *(_stage(384, 768), _TWO, _stage(384, 240), _SAMPLES),
    ],
    "quantizer_kwargs": {
        "quantizer_type": "rlfq",
        "input_dim": 768,
        "rvq_dim": 512,
        "output_dim": 768,
        "num_quantizers": 32,
        "codebook_size": 1024,
        "codebook_dim": 8,
    },
}
RELEASED = MossConfig(
    ModelConfig(model_type="moss_tts_delay", language_config=_BACKBONE),
    CodecConfig.model_validate(_CODEC_CONFIG),
)


def codec_source(source: str) -> str:
    """Give the model folder's own copy of the codec if it has one, or else the hub id."""
    folder = os.path.join(os.path.expanduser(source), CODEC_FOLDER)
    return folder if os.path.isdir(folder) else CODEC_HUB_ID
