"""Whole numbers of frames for a segment's phonemes, at a given speed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HALVINGS = 12


def frames_at_speed(
    durations: NDArray[Any], speed: float, to_whole: Callable[[NDArray[Any]], NDArray[Any]]
) -> NDArray[np.int64]:
    """Scale the durations so that their total is that at speed 1, divided by `speed`.

    Dividing each by `speed` would miss, since `to_whole` gives every phoneme a frame or more.
    """
    frames = to_whole(durations)
    if speed != 1:
        wanted, low, high = frames.sum() / speed, 0.0, 4 / speed
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_short = to_whole(durations * middle).sum() < wanted
            low, high = (middle, high) if is_short else (low, middle)
        frames = to_whole(durations * high)
    return frames.astype(np.int64)
