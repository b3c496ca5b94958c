"""Runs ports of the reference code on the tiny checkpoint, greedily. Use `make goldens-moss`.

The prompt is mlx-audio's, generation is moss-tts-lite's, the codec is vllm-omni's copy of the
reference's, and a clip's loudness is sglang-omni's.
"""

import ast
import importlib.util
import sys
import tempfile
import wave
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import mlx.core as mx
import numpy as np
import torch
from mlx_audio.tts.models.moss_tts.config import ModelConfig
from mlx_audio.tts.models.moss_tts.processor import MossTTSDelayProcessor
from moss_tts_lite.bpe import QwenBPE
from moss_tts_lite.codec import delayed_rows_to_segments
from moss_tts_lite.generate import generate
from moss_tts_lite.model import MossTTSModel
from moss_tts_lite.st_loader import read_safetensors
from safetensors.torch import load_file
from transformers import Qwen3Config, Qwen3Model

from tests.models.drawn import shapes_of, write_clip, write_shapes
from tests.models.moss import tiny

LANGUAGES = {"en": "English", "zh": "Chinese", None: None}
# vllm-omni's names for the parts of a transformer, and the released ones that it loads into them.
RENAMED = {
    "attn.in_proj": "self_attn.in_projs.0",
    "attn.out_proj": "self_attn.out_projs.0",
    "ff1": "linear1",
    "ff2": "linear2",
    "ls1": "layer_scale_1",
    "ls2": "layer_scale_2",
    "in_proj": "input_proj",
    "out_proj": "output_proj",
}


def released_name(name):
    found = [old for old in RENAMED if f".{old}." in name and not name.startswith("quantizer")]
    return name.replace(found[0], RENAMED[found[0]]) if found else name


def make_codec():
    """By its file, since importing its package needs vLLM."""
    path = "vllm_omni/model_executor/models/moss_tts/audio_tokenizer.py"
    spec = importlib.util.spec_from_file_location(
        "mat", distribution("vllm-omni").locate_file(path)
    )
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.MossAudioTokenizerModel(module.MossAudioTokenizerConfig(**tiny.configs()[1]))


def level(samples):
    """One function and its constants, since importing its package needs SGLang."""
    path = distribution("sglang-omni").locate_file("sglang_omni/models/moss_tts/audio_tokenizer.py")
    nodes = [
        node
        for node in ast.walk(ast.parse(path.read_text()))
        if getattr(node, "name", "") == "loudness_normalize"
        or (isinstance(node, ast.Assign) and ast.unparse(node).startswith("_LOUDNESS"))
    ]
    exec(compile(ast.Module(nodes, []), path, "exec"), scope := {"torch": torch})
    return scope["loudness_normalize"](samples)


def write_layout(codec):
    config = Qwen3Config(**tiny.configs()[0]["language_config"])
    model = {f"language_model.{name}": s for name, s in shapes_of(Qwen3Model(config)).items()}
    model["lm_heads.0.weight"] = [config.vocab_size, config.hidden_size]
    for name in (
        f"{part}.weight" for n in range(32) for part in (f"emb_ext.{n}", f"lm_heads.{n + 1}")
    ):
        model[name] = [1025, config.hidden_size]
    parts = {released_name(name): shape for name, shape in shapes_of(codec).items()}
    write_shapes(tiny.HERE / "shapes.json", {"model": model, "codec": parts})


def read_clip(path):
    with wave.open(str(path)) as file:
        return torch.tensor(np.frombuffer(file.readframes(10**6), "<i2") / 32768).float()


class Reference:
    def __init__(self, folder, codec):
        weights = load_file(folder / tiny.CODEC / "model.safetensors")
        codec.load_state_dict({name: weights[released_name(name)] for name in codec.state_dict()})
        self.codec = codec.eval()
        self.model = MossTTSModel(read_safetensors(str(folder)), "cpu", torch.float32)
        bpe = QwenBPE(
            *(folder / name for name in ("vocab.json", "merges.txt", "added_tokens.json"))
        )
        names = {number: name for name, number in tiny.CONTROLS.items()}
        tokenizer = SimpleNamespace(encode=bpe.encode, convert_ids_to_tokens=names.get)
        language = tiny.configs()[0]["language_config"]
        language |= {"rms_norm_eps": 1e-6, "max_position_embeddings": 8192}
        config = ModelConfig.from_dict({"language_config": language})
        self.processor = MossTTSDelayProcessor(tokenizer, config)

    def encode(self, samples):
        made = self.codec.batch_encode([level(samples)])
        return made.audio_codes[:, 0, : made.audio_codes_lengths[0]].T

    def speak(self, text, example=None, language=None, repetition_penalty=1.0, frames=tiny.FRAMES):
        reference = None if example is None else [mx.array(example.numpy())]
        message = self.processor.build_user_message(text, reference, language=LANGUAGES[language])
        ids = torch.tensor(np.array(self.processor([message])["input_ids"]))
        made = generate(
            self.model,
            {"input_ids": ids},
            max_new_tokens=frames + 32,
            greedy=True,
            audio_repetition_penalty=repetition_penalty,
        )
        assert made.text_ids[0] == tiny.CONTROLS["<|audio_start|>"]
        [codes] = delayed_rows_to_segments(made.audio_frames)
        return codes, self.codec.batch_decode([codes.T]).audio[0, 0]


def run_cases(reference, folder):
    clip = reference.encode(read_clip(write_clip(folder / "clip.wav")))
    spoken = {}
    for name, (text, options) in tiny.CASES.items():
        options = dict(options)
        spoken[name] = reference.speak(text, clip if options.pop("voice", "") else None, **options)
    first = reference.speak(tiny.LONG, frames=500)
    second = reference.speak(tiny.TEXT, first[0][:125], frames=500)
    spoken["two passages"] = map(torch.cat, zip(first, second, strict=True))
    goldens = {"clip": clip.numpy().astype(np.int16)}
    for name, (codes, samples) in spoken.items():
        print(f"{name}: {len(codes)} frames, peak {samples.abs().max():.2f}")
        goldens[f"{name}: codes"] = codes.numpy().astype(np.int16)
        goldens[f"{name}: samples"] = samples[:: tiny.EVERY].numpy()
    return goldens


def main():
    write_layout(codec := make_codec())
    with tempfile.TemporaryDirectory() as name, torch.inference_mode():
        folder = tiny.build(Path(name))
        goldens = run_cases(Reference(folder, codec), folder)
    np.savez_compressed(tiny.HERE / "goldens.npz", **goldens)


if __name__ == "__main__":
    main()
