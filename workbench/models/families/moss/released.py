"""What is known of the released model without its files."""

import os
from typing import Any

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

MODEL_CONFIG = {
    "model_type": "moss_tts_delay",
    "language_config": {
        "vocab_size": 155_648,
        "hidden_size": 4096,
        "intermediate_size": 12_288,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "rope_theta": 1e6,
    },
}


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
CODEC_CONFIG = {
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


def codec_source(source: str) -> str:
    """Give the model folder's own copy of the codec if it has one, or else the hub id."""
    folder = os.path.join(os.path.expanduser(source), CODEC_FOLDER)
    return folder if os.path.isdir(folder) else CODEC_HUB_ID
