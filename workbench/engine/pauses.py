"""Silence between a request's words. The engine inserts it, so no model has to."""

from dataclasses import replace

import numpy as np

from workbench.audio.chunk import AudioChunk


class Pauses:
    def __init__(self, sample_rate: int, frame_s: float) -> None:
        self._sample_rate = sample_rate
        self._frame_samples = round(frame_s * sample_rate)
        self._left = self._made = 0  # samples

    @property
    def frames_left(self) -> int:
        return -(-self._left // self._frame_samples)

    def begin(self, pause_s: float) -> None:
        self._left = round(pause_s * self._sample_rate)

    def take(self, frames: int) -> AudioChunk:
        count = min(self._left, frames * self._frame_samples)
        self._left -= count
        self._made += count
        return AudioChunk(np.zeros(count, np.float32), self._sample_rate)

    def delay_words(self, chunk: AudioChunk) -> AudioChunk:
        """Shift word times by the pauses so far, which the model does not know of."""
        if not self._made:
            return chunk
        by_s = self._made / self._sample_rate
        words = (replace(w, start_s=w.start_s + by_s, end_s=w.end_s + by_s) for w in chunk.words)
        return replace(chunk, words=tuple(words))
