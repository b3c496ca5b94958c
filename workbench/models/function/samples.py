"""Whatever a user's function gives as audio, as mono float32 samples."""

from typing import Any

import numpy as np

from workbench.audio.chunk import AudioChunk, Samples
from workbench.errors import FaultError

_MAX_PEAK = 8.0  # louder floats are on another scale, and clipping them would give noise


def to_samples(given: Any, sample_rate: int) -> Samples:
    """It gives a copy, since the function may use its buffer again."""
    if isinstance(given, AudioChunk):
        if given.sample_rate != sample_rate:
            raise _refusal(f"audio at {given.sample_rate} Hz", f"Give it at {sample_rate} Hz")
        given = given.samples
    if hasattr(given, "detach"):  # a torch tensor, perhaps on a GPU or in bfloat16
        given = given.detach().cpu()
        given = (given.float() if given.is_floating_point() else given).numpy()
    remedy = "Give only the samples, as an array or a tensor of floats or of int16"
    try:
        array = np.asarray(given, np.float32 if isinstance(given, list | tuple) else None)
    except (TypeError, ValueError):
        raise _refusal(f"a {type(given).__name__} that is not samples", remedy) from None
    if not array.ndim or (array.dtype.kind != "f" and array.dtype != np.int16):
        kind = f"{array.dtype} samples" if array.ndim else f"a {type(given).__name__}"
        raise _refusal(kind, remedy)
    if sum(size > 1 for size in array.shape) > 1:
        raise _refusal(f"audio of shape {array.shape}", "Give one channel")
    samples: Samples = array.astype(np.float32).ravel()
    if array.dtype == np.int16:
        samples /= 32768
    if not (peak := np.abs(samples).max(initial=0)) <= _MAX_PEAK:
        raise _refusal(f"a sample of {peak:g}", "Give finite floats between -1 and 1, or int16")
    return samples.clip(-1, 1)


def _refusal(what: str, remedy: str) -> FaultError:
    return FaultError(f"The model's function gave {what}. {remedy}.")
