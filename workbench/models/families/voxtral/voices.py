"""A voice is a recording as the backbone takes it in: one row for each of its frames."""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from workbench.errors import WorkbenchError
from workbench.models.contract import VoiceData
from workbench.models.loading.embeddings import to_array
from workbench.sizes import MIB

MAX_VOICE_ROWS = 400  # 32 s
VOICES_BYTES = 64 * MIB
VoiceRows = NDArray[np.float32]


def rows_of(voice: VoiceData) -> VoiceRows:
    """Give a voice's one tensor, or raise the `WorkbenchError` that `Model.unbake` describes."""
    shapes = [tensor.shape for tensor in voice.tensors.values()]
    if len(shapes) != 1 or len(shapes[0]) != 2 or not 1 < shapes[0][0] <= MAX_VOICE_ROWS:
        raise WorkbenchError(f"it is not one tensor of 2 to {MAX_VOICE_ROWS} rows")
    return next(iter(voice.tensors.values()))


def to_rows(given: object) -> VoiceRows:
    """Take an array, or a file like those in the repo's voice_embedding folder."""
    name = "The voice's embedding"
    if isinstance(given, Path):
        from workbench.models.loading.pickles import load_pickle  # listing voices needs no torch

        given, name = load_pickle(given), repr(str(given))
    rows = to_array(given, name)
    if rows.ndim != 2 or not 1 < len(rows) <= MAX_VOICE_ROWS:
        raise WorkbenchError(
            f"{name} has the shape {rows.shape}. "
            f"Give a row for each frame of a recording, from 2 to {MAX_VOICE_ROWS} of them."
        )
    return rows


def dummy_rows(name: str, count: int, width: int) -> VoiceRows:
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return rng.standard_normal((count, width), np.float32) / np.float32(width**0.5)
