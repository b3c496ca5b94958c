"""A tiny random checkpoint in the released layout. The reference venv builds the same one."""

import base64
import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from tests.models.drawn import normal

HERE = Path(__file__).parent
TEXT = "The tide is in, and the boats are out."
FRAMES, EVERY = 24, 13  # the most in a case, and which samples are kept
CASES = {  # text, voice and seed
    "english": (TEXT, "neutral_female", 4),
    "french": ("L'été, 12 bateaux coûtent 3,50 €.", "fr_male", 6),
    "hindi": ("समुद्र आज शांत है।", "hi_female", 11),
}
TOKENISED = [
    "The theatre's OTHER thing: aaaaa, 2026!\n\n  in/out",
    "<s> and [AUDIO] are only text",
    "مرحبا été 🙂",
    " boats toot",
]
VOICES = {"neutral_female": 9, "fr_male": 5, "fr_female": 5, "hi_female": 19}  # with their rows
WIDTH, BOOKS = 32, 36

_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_USUAL = """<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]
[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX]
[SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]""".split()
_SPECIALS = dict(enumerate(_USUAL)) | {24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
_SPECIALS |= {35: "[REPEAT_AUDIO_TEXT]", 36: "[NEXT_AUDIO_TEXT]"}
# No merges lead to " boats", and the last is beyond the model's vocabulary.
_MERGED = "he|th| t|in|the| the|The|aa|at|é|ou|out| a|nd| and|ing| boats|oo".split("|")
_FIRST_TOKEN = 40
VOCABULARY = _FIRST_TOKEN + 256 + len(_MERGED) - 1


def params():
    sizes = {"dim": WIDTH, "head_dim": 32, "hidden_dim": 64, "n_heads": 4, "n_kv_heads": 2}
    books = {"semantic_codebook_size": 30, "acoustic_codebook_size": 21}
    audio = books | {
        "n_acoustic_codebook": BOOKS,
        "acoustic_transformer_args": sizes | {"input_dim": WIDTH, "n_layers": 2},
    }
    codec = (sizes | books) | {
        "sampling_rate": 24_000,
        "pretransform_patch_size": 240,
        "semantic_dim": 12,
        "acoustic_dim": BOOKS,
        "decoder_transformer_lengths_str": "1,1,1,2",
        "decoder_convs_kernels_str": "3,4,4,4",
        "decoder_convs_strides_str": "1,2,2,2",
        "voice": {name: n for n, name in enumerate(VOICES)},
    }
    return sizes | {
        "model_type": "voxtral_tts",
        "n_layers": 2,
        "vocab_size": VOCABULARY,
        "rope_theta": 1e6,
        "norm_eps": 1e-5,
        "multimodal": {"audio_model_args": audio, "audio_tokenizer_args": codec},
    }


def tekken():
    tokens = [bytes([n]) for n in range(256)] + [text.encode() for text in _MERGED]
    return {
        "config": {
            "pattern": _PATTERN,
            "default_vocab_size": VOCABULARY,
            "default_num_special_tokens": _FIRST_TOKEN,
            "version": "v7",
        },
        "vocab": [
            {"rank": n, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
            for n, token in enumerate(tokens)
        ],
        "special_tokens": [
            {"rank": n, "token_str": _SPECIALS.get(n, f"<SPECIAL_{n}>"), "is_control": True}
            for n in range(_FIRST_TOKEN)
        ],
        "audio": {
            "sampling_rate": 24_000,
            "frame_rate": 12.5,
            "audio_encoding_config": {"num_mel_bins": 128, "hop_length": 160, "window_size": 400},
            "voice_num_audio_tokens": VOICES,
        },
    }


def _draw(name, shape):
    values = normal(name, shape)
    if name.endswith("original0"):  # a weight norm's gain
        return (0.1 if "output_proj" in name else 1) * (1 + 0.2 * values.clip(-2, 2))
    if len(shape) == 1:
        return 0.5 * values if name.endswith("scale") else 1 + 0.2 * values.clip(-2, 2)
    if "embedding" in name:
        return values * (BOOKS**-0.5 if "audio_codebook" in name else 1)
    if "semantic_codebook_output" in name:
        values[1] *= 1.5  # so that speech comes to its end soon
    gain = 2 if name.endswith(("wq.weight", "wk.weight")) else 1  # so that positions matter
    return gain * values / np.sqrt(np.prod(shape[1:]))


def _stored(values):
    return torch.from_numpy(values).bfloat16()


def build(folder):
    (folder / "voice_embedding").mkdir(parents=True, exist_ok=True)
    (folder / "params.json").write_text(json.dumps(params()))
    (folder / "tekken.json").write_text(json.dumps(tekken()))
    for name, rows in VOICES.items():
        torch.save(_stored(normal(name, (rows, WIDTH))), folder / f"voice_embedding/{name}.pt")
    shapes = json.loads((HERE / "shapes.json").read_text())["consolidated"]
    weights = {name: _stored(_draw(name, shape)) for name, shape in shapes.items()}
    save_file(weights, folder / "consolidated.safetensors")
    return folder


def for_rules(folder):
    return build(folder)
