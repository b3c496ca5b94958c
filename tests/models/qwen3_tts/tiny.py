"""Tiny checkpoints in the released layout, and the cases that are run on them.

It needs only numpy, so the reference venv builds the same files. Weights are drawn from a seed,
at scales that make every tensor count: qwen-tts starts codebooks and layer scales at 0.
"""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from tests.models.drawn import normal

HERE = Path(__file__).parent
EVERY = 23  # of the waveform's samples are kept, which meets every phase of its upsampling
VARIANTS = {
    "0.6B-CustomVoice": ("custom_voice", "0b6", 32),
    "0.6B-Base": ("base", "0b6", 32),
    "1.7B-CustomVoice": ("custom_voice", "1b7", 64),
    "1.7B-Base": ("base", "1b7", 64),
    "1.7B-VoiceDesign": ("voice_design", "1b7", 64),
}
TEXT = "The tide is in. Is it 5 o'clock?!"
LONG = "The tide is in, and the boats are in the harbour. 你好，世界。"
# `streamed` is the layout in which text enters a token a frame, where that is not the default.
CASES = {
    "preset": ("0.6B-CustomVoice", TEXT, {"voice": "ryan", "language": "en"}),
    "preset streamed": ("0.6B-CustomVoice", TEXT, {"voice": "ryan", "streamed": True}),
    "dialect": ("0.6B-CustomVoice", "你好，世界。", {"voice": "eric"}),
    "x-vector": ("0.6B-Base", TEXT, {"transcript": ""}),
    "in context, short text": ("0.6B-Base", "Go.", {"transcript": "The tide.", "language": "en"}),
    "in context, long text": ("0.6B-Base", LONG, {"transcript": "The tide."}),
    "instructed": ("1.7B-CustomVoice", TEXT, {"voice": "ryan", "instructions": "Be calm."}),
    "large x-vector": ("1.7B-Base", TEXT, {"transcript": "", "language": "zh"}),
    "large in context": ("1.7B-Base", LONG, {"transcript": "The tide."}),
    "design": ("1.7B-VoiceDesign", TEXT, {"instructions": "An old sailor."}),
    "design streamed": ("1.7B-VoiceDesign", LONG, {"instructions": "A child.", "streamed": True}),
}
FRAMES = 40  # longer than the codec's window, and than a page
_SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_WORDS = ["assistant", "user", "The", "Ġthe", "Ġtide", "Ġis", "Ġin", "?!", "'c"]


def _tokenizer_files():
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    symbols = [*map(chr, plain), *(chr(256 + n) for n in range(256 - len(plain)))]
    merges = dict.fromkeys((word[:n], word[n]) for word in _WORDS for n in range(1, len(word)))
    merges = [
        ("a", "s"),
        ("as", "s"),
        *(pair for pair in merges if pair not in [("a", "s"), ("as", "s")]),
    ]
    vocabulary = {token: n for n, token in enumerate(symbols + ["".join(pair) for pair in merges])}
    added = {
        str(len(vocabulary) + n): {"content": t, "special": True} for n, t in enumerate(_SPECIALS)
    }
    settings = {"tokenizer_class": "Qwen2Tokenizer", "added_tokens_decoder": added}
    lines = ["#version: 0.2", *map(" ".join, merges)]
    return vocabulary, "\n".join(lines) + "\n", settings


def configs(variant):
    kind, size, hidden = VARIANTS[variant]
    layers = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
    layers |= {"intermediate_size": 64, "num_code_groups": 4, "rope_theta": 1e6}
    names = "pad bos eos_token think nothink think_bos think_eos".split()
    has_speakers = kind == "custom_voice"
    talker = layers | {
        "code_predictor_config": layers | {"hidden_size": 32, "num_hidden_layers": 2},
        "hidden_size": hidden,
        "num_hidden_layers": 2,
        "rope_scaling": {"rope_type": "default", "interleaved": True, "mrope_section": [8, 4, 4]},
        "text_vocab_size": 320,
        "text_hidden_size": 48,
        **{f"codec_{name}_id": 2148 + n for n, name in enumerate(names)},
        "codec_language_id": {"english": 2050, "chinese": 2055, "sichuan_dialect": 2062},
        "spk_id": {"ryan": 3061, "eric": 2875} if has_speakers else {},
        "spk_is_dialect": {"ryan": False, "eric": "sichuan_dialect"} if has_speakers else {},
    }
    speaker = {"enc_dim": hidden, "enc_channels": [16, 16, 16, 16, 48], "enc_res2net_scale": 4}
    model = {
        "model_type": "qwen3_tts",
        "tokenizer_type": "qwen3_tts_tokenizer_12hz",
        "tts_model_type": kind,
        "tts_model_size": size,
        "talker_config": talker,
        "speaker_encoder_config": speaker | {"enc_attention_channels": 8, "enc_se_channels": 8},
        **{f"tts_{name}_token_id": 310 + n for n, name in enumerate(["pad", "bos", "eos"])},
    }
    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
    small |= {"num_attention_heads": 2, "num_key_value_heads": 2, "codebook_dim": 16}
    codec = {
        "model_type": "qwen3_tts_tokenizer_12hz",
        "encoder_valid_num_quantizers": 4,
        "decoder_config": small
        | {"latent_dim": 32, "decoder_dim": 128, "num_quantizers": 4, "sliding_window": 9},
        "encoder_config": small
        | {
            "num_filters": 4,
            "num_quantizers": 6,
            "upsample_groups": 32,
            "sliding_window": 5,
            "vector_quantization_hidden_dimension": 16,
        },
    }
    return model, codec


def write_settings(folder, model, codec):
    vocabulary, merges, settings = _tokenizer_files()
    extractor = {"feature_extractor_type": "EncodecFeatureExtractor", "sampling_rate": 24000}
    (folder / "speech_tokenizer").mkdir(parents=True, exist_ok=True)
    (folder / "merges.txt").write_text(merges, encoding="utf-8")
    for name, content in {
        "config.json": model,
        "generation_config.json": {"max_new_tokens": 8192},
        "vocab.json": vocabulary,
        "tokenizer_config.json": settings,
        "preprocessor_config.json": {"processor_class": "Qwen3TTSProcessor"},
        "speech_tokenizer/config.json": codec,
        "speech_tokenizer/preprocessor_config.json": extractor,
    }.items():
        (folder / name).write_text(json.dumps(content))


def _draw(name, shape):
    values = normal(name, shape)
    if name.endswith(("usage", "initialized")) or (len(shape) == 1 and name.endswith("weight")):
        return 1 + 0.2 * values.clip(-2, 2)
    if len(shape) == 1:
        return 0.3 * values if name.endswith(("scale", "gamma", "alpha", "beta")) else 0.05 * values
    if "embed" in name:
        return values * (0.1 if "embed_sum" in name else 1)
    if name == "talker.codec_head.weight":
        values[2150] *= 1.25  # so that some cases come to their end token
    gain = 0.5 if name.startswith("decoder.decoder") else 1  # so that the waveform is not clipped
    return gain * values / np.sqrt(np.prod(shape[1:]))


def write_weights(folder, shapes):
    for file, tensors in shapes.items():
        drawn = {name: _draw(name, shape).astype(np.float32) for name, shape in tensors.items()}
        save_file(drawn, folder / file, {"format": "pt"})


def build(folder, variant):
    shapes = json.loads((HERE / "shapes.json").read_text())
    write_settings(folder, *configs(variant))
    files = {
        "model.safetensors": shapes[variant],
        "speech_tokenizer/model.safetensors": shapes["codec"],
    }
    write_weights(folder, files)
    return folder


def for_rules(folder):
    return build(folder, "0.6B-Base")
