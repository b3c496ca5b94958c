"""The released models and voices, at the revisions that pocket-tts 4.0.1 names.

The makers replace weights in place, and a voice is of use only with the weights that made it.
"""

from dataclasses import dataclass
from typing import Any

from workbench.models.families.pocket.config import PocketConfig

OPEN_REPO, GATED_REPO = "kyutai/pocket-tts-without-voice-cloning", "kyutai/pocket-tts"
VOICES_REVISION = "a7056f505a4a8ca72d8b5fb1440071d6f1a35739"
# Of the weights, in the open repo and in the gated one.
_OCTOBER = VOICES_REVISION, "db04f0e653473e5c7333c69686ac92b7460b0c1d"
_OTHERS = "1e08e6a23401048648a9fdcfde2f89348215c2a7", "3e82814a68665eec246ff649b14c71331f955c06"
_TOKENIZERS = "4e1e0a3e611c51c0b4ed8174fc10f32a54644303"
_DEEP = _TOKENIZERS, "2dd944b099d06bb9edbd221fef138685711d9bf0"
_ENGLISH_TOKENIZER = "00eac05ed3d16bdc3f6b5d598874019c34a89214"
_FRENCH_TOKENIZER = "8843db76457a91db32077edf8dfcd1c0e3e755fd"
_SMALL_TOKENIZERS = "08ffc58775e62aad9409511b9591c9af626270f3"

# Each one's code, and its default voice.
LANGUAGES = {
    "english": ("en", "alba"),
    "dutch": ("nl", "daan"),
    "french": ("fr", "estelle"),
    "german": ("de", "juergen"),
    "italian": ("it", "giovanni"),
    "portuguese": ("pt", "rafael"),
    "spanish": ("es", "lola"),
}
_NOT_COMMERCIAL, _UNKNOWN = "CC BY-NC 4.0, not for commercial use", "not stated"
_VCTK = "anna azelma charles eponine eve fantine george jane mary michael paul vera"
# Each one's source, and its licence.
VOICES = {
    name: (source, licence)
    for names, source, licence in (
        ("alba", "Alba MacKenna", "CC BY 4.0"),
        (_VCTK, "VCTK", "CC BY 4.0"),
        ("bill_boerst caro_davy peter_yearsley stuart_bell", "Voice-Zero", "CC0"),
        ("javert marius", "Unmute's voice donations", "CC0"),
        ("estelle", "Kyutai", "CC0"),
        ("cosette", "Expresso", _NOT_COMMERCIAL),
        ("jean", "EARS", _NOT_COMMERCIAL),
        ("giovanni lola", "Common Voice", _UNKNOWN),
        ("daan", "CML-TTS", _UNKNOWN),
        ("juergen rafael", "Kyutai's repo", _UNKNOWN),
    )
    for name in names.split()
}


@dataclass(frozen=True, slots=True)
class Release:
    config: PocketConfig
    open_revision: str
    gated_revision: str
    tokenizer_revision: str


_SEANET = {"dimension": 512, "n_filters": 64, "n_residual_layers": 1, "ratios": [6, 5, 4]} | {
    "kernel_size": 7,
    "residual_kernel_size": 3,
    "last_kernel_size": 3,
    "dilation_base": 2,
    "compress": 2,
}
_MIMI = {
    "sample_rate": 24_000,
    "frame_rate": 12.5,
    "inner_dim": 32,
    "seanet": _SEANET,
    "transformer": {"d_model": 512, "num_heads": 8, "num_layers": 2, "context": 250},
    "quantizer": {"dimension": 32},
}
_APOSTROPHES = dict.fromkeys("\u2018\u2019", "'")
_DASHES = dict.fromkeys("\u2013\u2014", ",")
_MARKS = _APOSTROPHES | dict.fromkeys('"“”„«»()[]', "") | {"\u2013": ","}
_REPLACED = {
    "english": _APOSTROPHES,
    "french": _MARKS | {":": ","},
    "german": _MARKS | _DASHES,
    "spanish": _MARKS | dict.fromkeys("¡¿", ""),
}
_SMALL: dict[int, dict[str, Any]] = {
    18: {"transformer": {"d_model": 512, "num_heads": 8}},
    7: {"transformer": {"d_model": 224, "num_heads": 8, "attn_dim": 512, "num_kv_heads": 2}},
    2: {
        "transformer": {"d_model": 112, "num_heads": 3, "attn_dim": 192, "num_kv_heads": 1}
        | {"dim_feedforward": 96},
        "flow": {"dim": 64, "depth": 4, "type": "pointwise"},
    },
}


def _full(language: str, layers: int) -> Release:
    flow_lm = {
        "flow": {"dim": 512, "depth": 6},
        "transformer": {"d_model": 1024, "num_heads": 16, "num_layers": layers},
        "lookup_table": {"n_bins": 4000},
        "insert_bos_before_voice": True,
    }
    rules = {
        "replace_characters": _REPLACED.get(language, _MARKS),
        "remove_semicolons": language in ("french", "german"),
    }
    config = PocketConfig.model_validate({"flow_lm": flow_lm, "mimi": _MIMI, **rules})
    if language == "english":
        return Release(config, *_OCTOBER, _ENGLISH_TOKENIZER)
    weights = _DEEP if layers == 24 and language not in ("french", "italian") else _OTHERS
    return Release(config, *weights, _FRENCH_TOKENIZER if language == "french" else _TOKENIZERS)


def _small(millions: int) -> Release:
    own, is_least = _SMALL[millions], millions == 2
    rank = {7: 64, 2: 32}.get(millions)
    flow_lm = {
        "flow": own.get("flow", {"dim": 192, "depth": 4, "type": "drifting"}),
        "transformer": {"num_layers": 8, "hidden_scale": 1, **own["transformer"]},
        "lookup_table": {"n_bins": 4000, "tokenizer": "sentencepiece", "rank": rank},
        "z_dim": 64,
        "insert_bos_before_voice": True,
    }
    seanet = {"dimension": 128, "n_filters": 24 if is_least else 32, "kernel_size": 3}
    transformer = {"d_model": 128, "num_heads": 4, "context": 50, "dim_feedforward": 384}
    decoder = {
        "decoder_seanet": _SEANET | seanet,
        "decoder_transformer": transformer | {"num_layers": 4 if is_least else 12},
    }
    rules = {"replace_characters": _APOSTROPHES | _DASHES, "default_eos_threshold": -1.0}
    config = PocketConfig.model_validate({"flow_lm": flow_lm, "mimi": _MIMI | decoder, **rules})
    return Release(config, *_OCTOBER, _SMALL_TOKENIZERS)


# By the name of each one's folder under `languages/`.
RELEASES = {
    **{language: _full(language, 6) for language in LANGUAGES},
    **{f"{name}_24l": _full(name, 24) for name in LANGUAGES if name != "english"},
    **{f"english_{n}m{tuned}_2026-10": _small(n) for n in _SMALL for tuned in ("", "_refl")},
}
