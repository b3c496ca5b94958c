"""A voice is the backbone's keys and values after a clip: `[layers, 2, rows, heads, size]`.

They are stored as the makers' are, with RoPE's pairs side by side.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from workbench.errors import WorkbenchError
from workbench.models.families.pocket.config import PocketConfig

State = NDArray[np.float32]
VOICES_BYTES = 128 * 2**20
USUAL_ROWS = 126  # of a preset, which has 10 s


def dummy_state(name: str, config: PocketConfig, rows: int = USUAL_ROWS) -> State:
    shape = config.flow_lm.transformer.shape
    sizes = shape.layers, 2, rows, shape.kv_heads, shape.head_size
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(sizes, np.float32)


def check_state(state: State, config: PocketConfig) -> State:
    shape, most = config.flow_lm.transformer.shape, config.max_voice_rows
    layers, _, rows, heads, size = state.shape
    if (layers, heads, size) != (shape.layers, shape.kv_heads, shape.head_size):
        raise WorkbenchError(
            f"The voice has {layers} layers of {heads} heads of {size}, and this model has "
            f"{shape.layers} of {shape.kv_heads} of {shape.head_size}. Use one made for it."
        )
    if rows > most:
        raise WorkbenchError(
            f"The voice has {rows:,} frames, and the limit is {most}. Make it from a shorter clip."
        )
    return state


def read_state(path: Path, config: PocketConfig) -> State:
    """Read a preset, or what `pocket-tts export-voice` wrote."""
    try:
        file: Any = safetensors.safe_open(path, "pt")  # numpy has no bfloat16
        names, layers = set(file.keys()), list[Any]()
        while (name := f"transformer.layers.{len(layers)}.self_attn/") + "cache" in names:
            if name + "current_end" in names:  # an older file, in which this length is the count
                rows = len(file.get_tensor(name + "current_end"))
            else:
                rows = int(file.get_tensor(name + "offset"))
            cache = file.get_tensor(name + "cache")
            if cache.ndim != 5 or cache.shape[:2] != (2, 1) or not 0 < rows <= cache.shape[2]:
                raise ValueError("a cache has the wrong shape")
            layers.append(cache[:, 0, :rows].float().numpy())
        if not layers:
            raise ValueError("it has no keys and values")
        if not np.isfinite(state := np.stack(layers)).all():
            raise ValueError("its tensors are not finite")
    except (OSError, ValueError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise WorkbenchError(
            f"{str(path)!r} is not a voice of Pocket TTS: {str(error)[:200]}. Give a clip, or a "
            "file from `pocket-tts export-voice`."
        ) from error
    return check_state(state, config)
