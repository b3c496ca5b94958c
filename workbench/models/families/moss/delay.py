"""The delay pattern: codebook `k` of frame `t` is made by step `t + k`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int64]


def delayed(frames: Codes, pad: int) -> Codes:
    """From `[frames, codebooks]` to a row for each step."""
    count, books = frames.shape
    rows = np.full((count + books - 1, books), pad)
    rows[np.arange(count)[:, None] + np.arange(books), np.arange(books)] = frames
    return rows


@dataclass(frozen=True, slots=True)
class DelayState:
    """One sequence's place in the pattern. It is immutable, so that a step can be retried."""

    recent: Codes  # the latest steps' rows, as many as there are codebooks
    # The codes to penalise: those seen in the first codebook, and those seen in any other.
    seen: NDArray[np.bool_]
    steps: int = 0
    length: int | None = None  # in frames, once the model has chosen its last
    slot: int = 0  # the latest step's text token

    @classmethod
    def start(cls, reference: Codes, pad: int) -> "DelayState":
        books, seen = reference.shape[1], np.zeros((2, pad + 1), bool)
        seen[0, reference[:, 0]] = seen[1, reference[:, 1:]] = True
        return cls(np.full((books, books), pad), seen)

    @property
    def speaking(self) -> NDArray[np.bool_]:
        """The codebooks that the next step makes. The rest have yet to start, or have ended."""
        frames = self.steps - np.arange(len(self.recent))
        return (frames >= 0) & (frames < (self.length or self.steps + 1))

    def after(self, slot: int, row: Codes, is_ending: bool) -> "DelayState":
        seen = self.seen.copy()
        seen[0, row[0]] = seen[1, row[1:]] = True
        length = self.length or (self.steps + 1 if is_ending else None)
        return DelayState(np.vstack([self.recent[1:], row]), seen, self.steps + 1, length, slot)

    @property
    def frame(self) -> list[int] | None:
        """The frame that the latest step completed, if any."""
        codes: list[int] = self.recent.diagonal().tolist()
        return codes if self.steps >= len(codes) else None

    @property
    def is_over(self) -> bool:
        return self.steps - len(self.recent) + 1 == self.length
