"""The released models' dimensions and ids, for dummy weights and for listing voices offline."""

import re
from typing import Any

from workbench.models.families.qwen3_tts.config import (
    CodecConfig,
    GenerationConfig,
    ModelConfig,
    QwenConfig,
)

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
