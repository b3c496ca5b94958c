"""Runs `qwen-tts` on the tiny checkpoints, greedily. Use `make goldens-qwen3_tts`."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from qwen_tts import Qwen3TTSModel
from qwen_tts.core import Qwen3TTSTokenizerV2Config, Qwen3TTSTokenizerV2Model
from qwen_tts.core.models import Qwen3TTSConfig, Qwen3TTSForConditionalGeneration

from tests.models.drawn import shapes_of, write_clip, write_shapes
from tests.models.qwen3_tts import tiny

GREEDY = {"do_sample": False, "subtalker_dosample": False, "max_new_tokens": tiny.FRAMES + 1}


def write_layouts():
    shapes = {}
    for variant in tiny.VARIANTS:
        model, codec = tiny.configs(variant)
        shapes[variant] = shapes_of(Qwen3TTSForConditionalGeneration(Qwen3TTSConfig(**model)))
    shapes["codec"] = shapes_of(Qwen3TTSTokenizerV2Model(Qwen3TTSTokenizerV2Config(**codec)))
    write_shapes(tiny.HERE / "shapes.json", shapes)


def speak(model, text, options, clip):
    language = {"en": "English", "zh": "Chinese", None: "Auto"}[options.get("language")]
    layout = {"non_streaming_mode": False} if options.get("streamed") else {}
    if "transcript" in options:
        words = options["transcript"]
        return model.generate_voice_clone(text, language, str(clip), words, not words, **GREEDY)
    if "voice" in options:
        arguments = (options["voice"], language, options.get("instructions"))
        return model.generate_custom_voice(text, *arguments, **layout, **GREEDY)
    return model.generate_voice_design(text, options["instructions"], language, **layout, **GREEDY)


def main(folder):
    write_layouts()
    clip, goldens = write_clip(folder / "clip.wav"), {}
    for name, (variant, text, options) in tiny.CASES.items():
        model = Qwen3TTSModel.from_pretrained(str(tiny.build(folder / variant, variant)))
        codec = model.model.speech_tokenizer
        with patch.object(codec, "decode", wraps=codec.decode) as decode:
            [samples], _ = speak(model, text, options, clip)
        codes = decode.call_args.args[0][0]["audio_codes"].numpy()  # an example's come first
        goldens[f"{name}: codes"] = codes.astype(np.int16)
        goldens[f"{name}: samples"] = samples[:: tiny.EVERY]
        print(
            f"{name}: {len(codes)} frames, RMS {samples.std():.2f}, peak {abs(samples).max():.2f}"
        )
    np.savez_compressed(tiny.HERE / "goldens.npz", **goldens)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
