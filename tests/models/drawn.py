"""Random weights and a clip, the same in every venv. The reference venvs have only numpy for it."""

import json
import wave
import zlib

import numpy as np


def normal(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)  # numpy froze it


def shapes_of(network):
    return {name: list(tensor.shape) for name, tensor in network.state_dict().items()}


def write_shapes(path, shapes):
    """The reference modules' tensors, a line for each, which give tiny checkpoints their layout."""
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in shapes.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_clip(path):
    """1.7 s of a wavering tone in noise, which ends inside a frame."""
    time = np.arange(41_000) / 24_000
    tone = np.sin(900 * time + 40 * np.sin(5 * time)) * np.sin(7 * time)
    samples = 0.4 * tone + 0.1 * np.random.RandomState(0).standard_normal(len(time))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 24_000, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return path
