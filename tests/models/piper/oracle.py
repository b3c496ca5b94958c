"""The piper-tts package and onnxruntime, with the noise turned off."""

import json

import numpy as np
from piper import PiperVoice, SynthesisConfig

SENTENCE = "Please shut the garden gate behind you."


def silence_noise(weights, settings, folder, **changes):
    """The same voice as a local file, with settings that draw no noise."""
    config = json.loads(settings.read_bytes()) | changes
    config["inference"] |= {"noise_scale": 0, "noise_w": 0}
    path = folder / "quiet.onnx"
    path.symlink_to(weights)
    path.with_suffix(".onnx.json").write_text(json.dumps(config))
    return path


def reference_audio(path, text=SENTENCE, **options):
    chunks = PiperVoice.load(path).synthesize(
        text, SynthesisConfig(normalize_audio=False, **options)
    )
    return np.concatenate([chunk.audio_float_array for chunk in chunks])
