"""A tiny checkpoint in the released layout, and the cases that are run on it.

The reference venv builds the very same files. The vocoder is narrow but has the real depth, and so
the real lookahead.
"""

import json
import string
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file

from tests.models.drawn import normal

HERE = Path(__file__).parent
HIDDEN = 32
EVERY = 23  # of the waveform's samples are kept
FRAMES = 80  # more than the vocoder's lookahead
LONG_FRAMES = 150  # for the vocoder alone: more than it sees on both sides
TEXT = "The tide is in, at last."
# With the speed token that ChatTTS is given. The voice's seed is the request's too.
CASES = {
    "plain": (TEXT, 5, {"seed": 1}),
    "fast": ("Don't wait; go on!", 8, {"seed": 2, "pace": 8}),
    "chinese": ("你好, 世界!", 2, {"seed": 14, "pace": 2, "language": "zh"}),
    "tags": ("Oh [laugh] no [uv_break] not that.", 5, {"seed": 4, "normalize": False}),
    "hot": (TEXT, 5, {"seed": 5, "temperature": 1.5, "top_k": 90, "repetition_penalty": 1.6}),
    "narrow": (TEXT, 5, {"seed": 9, "temperature": 1.0, "top_p": 0.05}),
    "refined": (TEXT, 5, {"seed": 12, "refine": True}),
    "refined chinese": ("你好，世界，" * 4 + "一二三。", 5, {"seed": 7, "refine": True}),
}
_MARKERS = """Sasr Pasr Easr Stts Ptts Etts Sbreak Pbreak Ebreak uv_break v_break lbreak llbreak
    undefine laugh spk_emb empty_spk music pure""".split()
_LEVELS = {"break": 8, "laugh": 3, "oral": 10, "speed": 10}
_CONTROLS = [
    *(f"[{name}]" for name in _MARKERS),
    *(f"[{name}_{n}]" for name, count in _LEVELS.items() for n in range(count)),
]
_BERT = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_PIECES = [
    *_BERT,
    *string.ascii_lowercase,
    *(f"##{letter}" for letter in string.ascii_lowercase),
    *"the is in at on no was and that quiet morning boats still ##de ##st".split(),
    *",.，。、你好世界一二三十0123456789",
]
TOKENS = _PIECES + _CONTROLS
CONFIG = {
    "architectures": ["LlamaModel"],
    "model_type": "llama",
    "hidden_size": HIDDEN,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 4096,
    "vocab_size": 8,
    "num_audio_tokens": 626,
    "num_text_tokens": len(TOKENS),
    "num_vq": 4,
}


def statistics():
    deviations, means = normal("speakers", (2, HIDDEN))
    return torch.tensor(np.concatenate([1 + abs(deviations), means])).half()


def long_states():
    return torch.tensor(normal("states", (LONG_FRAMES, HIDDEN))).float()


def _tokenizer():
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        # The released file has both of these, and the reference call turns them off.
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 8}, "direction": "Right", "pad_token": "[PAD]"}
        | {"pad_id": 0, "pad_type_id": 0},
        "added_tokens": [
            {"id": TOKENS.index(token), "content": token, "special": True, **flags}
            for token in _BERT + _CONTROLS
        ],
        "normalizer": {"type": "BertNormalizer", "strip_accents": None}
        | dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: n for n, piece in enumerate(_PIECES)},
        },
    }


def write_settings(folder):
    for name, content in {
        "gpt/config.json": CONFIG,
        "tokenizer/tokenizer.json": _tokenizer(),
        "tokenizer/tokenizer_config.json": {"clean_up_tokenization_spaces": True},
    }.items():
        (path := folder / "asset" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    return folder


def _draw(name, shape, end_gain):
    values = normal(name, shape)
    if name.endswith("window"):
        return np.hanning(shape[0] + 1)[:-1]
    if name.endswith("original0"):  # the heads' gains, where the end tokens' set how soon they come
        gains = 1 + 0.1 * values.clip(-2, 2)
        is_text = "text" in name
        gains[TOKENS.index("[Ebreak]") if is_text else -1] = 1.6 if is_text else end_gain
        return gains
    if name == "coef" or (len(shape) == 1 and name.endswith("norm.weight")):
        return 1 + 0.2 * values.clip(-2, 2)
    if len(shape) == 1:
        return (0.05 if name.endswith("bias") else 0.5) * values
    if name.startswith("emb_"):
        return 0.2 * values  # the speaker has length one, and must count
    return values / np.sqrt(np.prod(shape[1:]))


def build(folder, end_gain=1.0):
    write_settings(folder)
    for file, shapes in json.loads((HERE / "shapes.json").read_text()).items():
        drawn = {name: _draw(name, shape, end_gain).astype("f4") for name, shape in shapes.items()}
        save_file(drawn, folder / "asset" / file, {"format": "pt"})
    torch.save(statistics(), folder / "asset/spk_stat.pt")
    return folder


def for_rules(folder):
    return build(folder, end_gain=1.3)
