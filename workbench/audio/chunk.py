"""A chunk of audio, and the times of the words in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workbench.audio.display import player, simulated_note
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
    ends_sentence: bool = False  # also true at the end of a heading, a list item or a paragraph


@dataclass(frozen=True, slots=True, eq=False)
class AudioChunk:
    """A part of a speech's audio, or all of it. A notebook shows it as a player."""

    samples: Samples  # mono, between -1 and 1
    sample_rate: int
    words: tuple[WordTime, ...] = ()  # the words that start in this chunk
    is_noise: bool = False  # true if dummy weights made the samples
    simulated: str = ""  # the label of the simulated device, if the samples are its silence

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate

    def _repr_html_(self) -> str:
        note = self.simulated and simulated_note(self.simulated)
        return player(self.samples, self.sample_rate, note, is_noise=self.is_noise)


def time_word(word: Word, start_s: float, end_s: float) -> WordTime:
    """The `WordTime` of a segment's word. The times count from the start of the speech."""
    ends_sentence = word.boundary is Boundary.SENTENCE
    return WordTime(word.typed, start_s, end_s, word.start, word.end, ends_sentence)
