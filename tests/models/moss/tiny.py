"""A tiny checkpoint in the released layout, and the cases that are run on it.

It needs only numpy, so the references' venv builds the very same files. Control tokens have their
real ids, which the references hard-code.
"""

import json
import re
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from tests.models.drawn import normal
from tests.models.qwen3_tts.tiny import _tokenizer_files

HERE = Path(__file__).parent
EVERY = 23  # of the waveform's samples are kept, which meets every place in a patch
FRAMES = 48  # longer than the delay, and than the codec's rings
TEXT = "The tide is in. Is it 5 o'clock?"
LONG = " ".join(["The tide is in, and the boats are in the harbour."] * 5)  # a whole passage
CASES = {
    "plain": (TEXT, {}),
    "language": ("你好，世界。", {"language": "zh"}),
    "cloned": (TEXT, {"voice": "me", "language": "en"}),
    "penalised": ("Go.", {"voice": "me", "repetition_penalty": 1.3}),
}
CONTROLS = {
    "<|endoftext|>": 151_643,
    "<|im_start|>": 151_644,
    "<|im_end|>": 151_645,
    "<|audio_start|>": 151_652,
    "<|audio_end|>": 151_653,
    "<|audio_user_slot|>": 151_654,
    "<|audio_assistant_gen_slot|>": 151_656,
    "<|audio_assistant_delay_slot|>": 151_662,
}
CODEC = "audio_tokenizer"
_WORDS = 320  # the rows between these and the control tokens are never used


def _stage(size, out, layers=1):
    stage = {"module_type": "Transformer", "input_dimension": size, "output_dimension": out}
    stage |= {"d_model": 32, "num_heads": 2, "num_layers": layers, "dim_feedforward": 64}
    stage |= {"causal": True, "conv_layout": True, "gating": "none", "norm": "layer_norm"}
    return stage | {"layer_scale": 0.01, "max_period": 10_000, "positional_embedding": "rope"}


def configs(books=32):
    language = {"model_type": "qwen3", "vocab_size": 151_680, "rope_theta": 1e6}
    language |= {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
    language |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
    two, samples = ({"module_type": "PatchedPretransform", "patch_size": n} for n in (2, 240))
    quantizer = {"input_dim": 48, "rvq_dim": 24, "output_dim": 48, "quantizer_type": "rlfq"}
    quantizer |= {"num_quantizers": books, "codebook_size": 1024, "codebook_dim": 8}
    codec = {
        "causal_transformer_context_duration": 0.8,
        "encoder_kwargs": [
            *(samples, _stage(240, 16), two, _stage(32, 24)),
            *(two, _stage(48, 16), two, _stage(32, 48, 2)),
        ],
        "decoder_kwargs": [
            *(_stage(48, 32, 2), two, _stage(16, 32), two),
            *(_stage(16, 48), two, _stage(24, 240), samples),
        ],
        "quantizer_kwargs": quantizer,
    }
    return {"model_type": "moss_tts_delay", "n_vq": books, "language_config": language}, codec


def write_settings(folder, books=32):
    (folder / CODEC).mkdir(parents=True, exist_ok=True)
    (vocabulary, merges, _), (model, codec) = _tokenizer_files(), configs(books)
    (folder / "merges.txt").write_text(merges, encoding="utf-8")
    for name, content in {
        "config.json": model,
        "vocab.json": vocabulary,
        "added_tokens.json": CONTROLS,
        f"{CODEC}/config.json": codec,
    }.items():
        (folder / name).write_text(json.dumps(content))


def _draw(name, shape):
    """At scales that make every tensor count, and that leave the waveform unclipped."""
    values = normal(name, shape)
    if name.endswith("original0") or (len(shape) == 1 and name.endswith("weight")):
        return 1 + 0.2 * values.clip(-2, 2)
    if len(shape) == 1:
        return values * (0.7 if name.endswith("scale") else 0.05)
    if "emb_ext" in name or "codebook" in name:
        return 0.2 * values
    gain = 0.06 if name == "decoder.6.output_proj.weight" else 1
    return gain * values / np.sqrt(np.prod(shape[1:]))


def _text_tables(shape, persistence):
    """All rows share a channel, by which the model opens its audio, goes on, and ends its turn."""
    used = [*range(_WORDS), *CONTROLS.values()]
    table, head = np.zeros((2, *shape), np.float16)
    table[used], head[used] = normal("text", (2, len(used), shape[1]))
    head[used] /= 8
    table[used, 0] = 8
    leanings = {"audio_start": 5, "im_end": 10, "audio_assistant_gen_slot": persistence}
    for token, leaning in leanings.items():
        head[CONTROLS[f"<|{token}|>"], 0] = leaning
    return {"language_model.embed_tokens.weight": table, "lm_heads.0.weight": head}


def _is_kept(name, books):
    found = re.search(r"(emb_ext|quantizers|lm_heads)\.(\d+)", name)
    return not found or int(found[2]) < books + (found[1] == "lm_heads")


def build(folder, books=32, persistence=0.35):
    """The greater its `persistence`, the longer it speaks."""
    write_settings(folder, books)
    shapes = json.loads((HERE / "shapes.json").read_text())
    text = _text_tables(shapes["model"]["lm_heads.0.weight"], persistence)
    model, codec = (
        {
            name: _draw(name, shape).astype(dtype)
            for name, shape in shapes[part].items()
            if name not in text and _is_kept(name, books)
        }
        for part, dtype in (("model", np.float16), ("codec", np.float32))
    )
    shards = {f"model-0000{n}-of-00002.safetensors": part for n, part in ((1, text), (2, model))}
    for file, tensors in {**shards, f"{CODEC}/model.safetensors": codec}.items():
        save_file(tensors, folder / file, {"format": "pt"})
    files = {name: file for file, tensors in shards.items() for name in tensors}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def for_rules(folder):
    return build(folder, books=4, persistence=1.6)
