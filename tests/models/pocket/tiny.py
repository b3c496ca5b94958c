"""Tiny random models in the makers' layout. Their venv imports this too, so it has no Workbench."""

import hashlib
import io
import json
import math
import re
import string
import wave
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from sentencepiece import SentencePieceTrainer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.models.drawn import normal

HERE = Path(__file__).parent
KINDS = "lsd", "drifting", "pointwise"
VOICE_ROWS, LATENT, SEED, RATE = 37, 16, 5, 8000
SHORT = "the tide is in"
# Two sentences that share a passage, and then one that is cut at its commas.
LONG = (
    "The boats lay still. Was it noon? When the wind had turned at last, and every sail in the "
    "harbour was out, the boats went down to the sea on the evening tide, one after the other, "
    "and the men who had stayed at home all day stood on the wall, and saw them go out of the bay."
)
# Each one's kind of model, text, voice and temperature.
CASES = {
    "short": ("lsd", SHORT, "alba", None),
    "long": ("lsd", LONG, "alba", 0.8),
    "cloned": ("lsd", "Every sail in the harbour was out,", "clip", None),
    "drifting": ("drifting", "The boats lay still.", "clip", None),
    "pointwise": ("pointwise", "Was it noon at last?", "alba", None),
}
TEXTS = (
    *(
        SHORT,
        LONG,
        "wait \u2014",
        'he said "go"',
        "«Bonjour», dit-il : c\u2019est ça;",
        "(so it is)",
    ),
    *('"Hi?", she said', "¿qué tal? ¡bien!", "one; two: three \u2013 four…", "über [alles],”"),
)
_LETTERS = string.ascii_letters + ".,;:!?'\"-"


def _words():
    return sorted({f"▁{word}" for word in re.findall(r"\w+", f"{SHORT} {LONG}")})


def write_tokenizer(folder, size=0):
    """A unigram model like the released one. It has whole words, and letters for the rest."""
    pieces = ["<unk>", "▁", *_LETTERS, *_words()]
    pieces += [f"<{n}>" for n in range(size - len(pieces))]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 0, False))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return {"tokenizer": "tokenizers", "n_bins": len(pieces)}, folder / "tokenizer.json"


def _write_sentencepiece(folder):
    model, letters = io.BytesIO(), iter([f"{_LETTERS} a"])
    size = len(_LETTERS) + 4
    SentencePieceTrainer.train(
        sentence_iterator=letters,
        model_writer=model,
        model_type="char",
        vocab_size=size,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    return {"tokenizer": "sentencepiece", "n_bins": size}, folder / "tokenizer.model"


def _codec(width, filters, taps, layers):
    seanet = {"dimension": width, "channels": 1, "n_filters": filters, "ratios": [8, 5, 4]}
    seanet |= {"n_residual_layers": layers, "kernel_size": taps, "residual_kernel_size": 3}
    seanet |= {"last_kernel_size": 3, "dilation_base": 2, "pad_mode": "constant", "compress": 2}
    transformer = {"d_model": width, "input_dimension": width, "output_dimensions": [width]}
    transformer |= {"num_heads": 2, "num_layers": layers, "layer_scale": 0.01, "context": 21}
    return seanet, transformer | {"dim_feedforward": 64}


def write_config(folder, kind):
    """As JSON, which is YAML too. The kinds but the first have all that the small models have."""
    folder.mkdir(parents=True, exist_ok=True)
    table, path = (write_tokenizer if kind == "lsd" else _write_sentencepiece)(folder)
    transformer = {"d_model": 64, "num_heads": 2, "num_layers": 2, "hidden_scale": 2}
    model = {
        "dtype": "float32",
        "insert_bos_before_voice": kind != "pointwise",
        "flow": {"dim": 32, "depth": 2, "type": kind},
        "transformer": transformer | {"max_period": 10_000},
        "lookup_table": table | {"dim": 64, "tokenizer_path": str(path)},
    }
    # A frame has 4 rows in the codec's transformers, and 640 samples.
    mimi = {"dtype": "float32", "sample_rate": RATE, "channels": 1, "frame_rate": 12.5}
    mimi |= dict(zip(("seanet", "transformer"), _codec(32, 8, 7, 1), strict=True))
    mimi |= {"inner_dim": LATENT, "quantizer": {"dimension": LATENT, "output_dimension": 32}}
    config = {"flow_lm": model, "mimi": mimi, "replace_characters": {"\u2019": "'"}}
    if kind != "lsd":
        model["z_dim"], model["lookup_table"]["rank"] = 48, 8
        model["transformer"] |= {"num_heads": 3, "attn_dim": 96, "num_kv_heads": 1}
        model["transformer"]["dim_feedforward"] = 80
        mimi["decoder_seanet"], mimi["decoder_transformer"] = _codec(64, 6, 3, 2)
        mimi["quantizer"]["output_dimension"], config["default_eos_threshold"] = 64, -3.5
    (folder / "config.yaml").write_text(json.dumps(config))
    return config


def draw(name, shape):
    """At a scale that keeps each layer's part audible, and rounded as the released weights are."""
    values = normal(name, shape)
    if name.endswith("out_eos.bias"):
        values = np.full(shape, -4.6)
    elif name.endswith(("freqs", "bos_emb", "bos_before_voice", "embed.weight")):
        values = values / (math.prod(shape[1:]) ** 0.5 if "cond_embed" in name else 1)
    elif len(shape) == 1:
        values = 0.2 * values + (0 if name.endswith(("bias", "mean")) else 0.8)
    else:
        inputs = 2 * shape[0] if "model" in name and "convtr" in name else math.prod(shape[1:])
        is_last = name.startswith("mimi.decoder") and shape[0] == 1
        values = values / inputs**0.5 * (0.03 if is_last else 1)
    return torch.tensor(values).bfloat16()


def write_voice(path, config, rows=VOICE_ROWS):
    """As `pocket-tts export-voice` writes one."""
    sizes = config["flow_lm"]["transformer"]
    head = (sizes.get("attn_dim") or sizes["d_model"]) // sizes["num_heads"]
    shape, tensors = (2, 1, rows, sizes.get("num_kv_heads") or sizes["num_heads"], head), {}
    for n in range(sizes["num_layers"]):
        name = f"transformer.layers.{n}.self_attn"
        tensors[f"{name}/cache"] = torch.tensor(normal(path.stem + name, shape)).float()
        tensors[f"{name}/offset"] = torch.tensor([rows])
    path.parent.mkdir(exist_ok=True)
    save_file(tensors, path)


def build(folder, kind="lsd", change=lambda tensors: None):
    config = write_config(folder, kind)
    shapes = json.loads((HERE / "shapes.json").read_text())[kind]
    change(tensors := {name: draw(name, shape) for name, shape in shapes.items()})
    save_file(tensors, folder / "model.safetensors")
    for name in ("alba", "marius"):
        write_voice(folder / f"embeddings/{name}.safetensors", config)
    return folder


def for_rules(folder):
    return build(folder)


def write_clip(path):
    """5.3 s, which is over one block of the encoder, and ends in near silence."""
    time = np.arange(round(5.3 * RATE)) / RATE
    samples = 0.4 * np.sin(900 * time + 40 * np.sin(5 * time)) + 0.1 * normal("clip", len(time))
    samples[time > 4.73] *= 0.003
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return path


def digest(shapes):
    """Of a checkpoint's names and shapes, since each released one has hundreds."""
    return hashlib.sha256(json.dumps(shapes, sort_keys=True).encode()).hexdigest()[:16]
