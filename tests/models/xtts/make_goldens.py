"""Runs `coqui-tts` on the tiny checkpoint, greedily. Use `make goldens-xtts`."""

import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
import torch
from TTS.tts.configs.xtts_config import XttsConfig
from TTS.tts.layers.xtts import hifigan_decoder
from TTS.tts.layers.xtts.tokenizer import VoiceBpeTokenizer
from TTS.tts.models import xtts

from tests.models.drawn import shapes_of, write_shapes
from tests.models.xtts import tiny


def read_audio(path):
    """For torchaudio's, which needs FFmpeg's libraries."""
    samples, rate = soundfile.read(path, dtype="float32")
    return torch.from_numpy(samples)[None], rate


def narrow():
    """No config reaches these two widths."""
    xtts.HifiDecoder = partial(
        xtts.HifiDecoder, upsample_initial_channel_decoder=tiny.VOCODER_CHANNELS
    )
    hifigan_decoder.ResNetSpeakerEncoder = partial(
        hifigan_decoder.ResNetSpeakerEncoder,
        num_filters=[tiny.SPEAKER_CHANNELS << level for level in range(4)],
    )


def load(folder):
    tiny.write_settings(folder)
    config = XttsConfig()
    config.load_json(str(folder / "config.json"))
    model = xtts.Xtts(config)
    model.tokenizer = VoiceBpeTokenizer(folder / "vocab.json")
    model.init_models()
    write_shapes(tiny.HERE / "shapes.json", {"model": shapes_of(model)})
    model.load_checkpoint(config, tiny.build(folder, pickles_config=False))
    return model


def speak(model, text, options, clip):
    voice = (
        {"speaker_wav": str(clip)} if options["voice"] == "me" else {"speaker": options["voice"]}
    )
    asked = {"language": options.get("language", "en"), "speed": options.get("speed", 1.0)}
    with (
        patch.object(model.gpt, "forward", wraps=model.gpt.forward) as second_pass,
        patch.object(model, "inference", wraps=model.inference) as inference,
        patch("torchaudio.load", read_audio),
    ):
        samples = model.synthesize(text, **voice, **asked, do_sample=False)["wav"]
    return second_pass.call_args.args[2][0].numpy(), samples, inference.call_args.args[2:4]


def main(folder):
    model, clip, goldens = load(folder), tiny.write_clip(folder / "clip.wav"), {}
    for name, (text, options) in tiny.CASES.items():
        codes, samples, voice = speak(model, text, options, clip)
        goldens[f"{name}: codes"] = codes.astype(np.int16)
        goldens[f"{name}: samples"] = samples[:: tiny.EVERY]
        goldens[f"{name}: length"] = len(samples)
        if options["voice"] == "me":
            goldens["gpt_cond_latent"], goldens["speaker_embedding"] = (t.squeeze() for t in voice)
        print(
            f"{name}: {len(codes)} frames, RMS {samples.std():.2f}, peak {abs(samples).max():.2f}"
        )
    for code, text in tiny.SENTENCES.items():
        text = text.lower() if code == "ja" else text  # as `inference` does first
        goldens[f"{code}: text"] = model.tokenizer.preprocess_text(text, code).encode()
        goldens[f"{code}: tokens"] = np.array(model.tokenizer.encode(text, code), np.int8)
        goldens[f"{code}: limit"] = model.tokenizer.char_limits[code]
    np.savez_compressed(tiny.HERE / "goldens.npz", **goldens)


if __name__ == "__main__":
    narrow()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
