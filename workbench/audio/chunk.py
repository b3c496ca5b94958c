"""Audio, whole or in part."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workbench.text.segments import Boundary, Word

Samples = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class WordTime:
    """When a word is heard, from the start of the speech, and where it is in the text as typed."""

    text: str
    start_s: float
    end_s: float
    start_char: int
    end_char: int
    ends_sentence: bool = False  # or a heading, an item or a paragraph


@dataclass(frozen=True, slots=True, eq=False)
class AudioChunk:
    samples: Samples  # mono, between -1 and 1
    sample_rate: int
    words: tuple[WordTime, ...] = ()  # those that start in this chunk
    is_noise: bool = False  # dummy weights made it

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate

    def _repr_html_(self) -> str:
        from workbench.audio.display import player

        return player(self)


def time_word(word: Word, start_s: float, end_s: float) -> WordTime:
    return WordTime(
        word.typed, start_s, end_s, word.start, word.end, word.boundary is Boundary.SENTENCE
    )


def to_pcm16(samples: Samples) -> NDArray[np.int16]:
    return np.rint(np.clip(samples, -1, 1) * 32767).astype("<i2")
