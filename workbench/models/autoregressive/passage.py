"""A passage: the stretch of text that the backbone speaks as one sequence."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from workbench.audio.chunk import WordTime, time_word
from workbench.models.decoder.backend import DecoderSequence
from workbench.scheduler.work import CHARS_PER_S
from workbench.text.segments import Word

MAX_PASSAGE_LENGTH, MAX_WORD_CHARS = 600, 100  # for models that gather words into passages
_SPARE_S, _SLOWEST = 4.0, 3


def text_length(text: str) -> int:
    """Measure text for its speaking time: a Latin letter is 1, a Chinese character or digit 3."""
    return len(text.encode(errors="ignore")) + 2 * sum(map(str.isdecimal, text))


@lru_cache(4096)  # every step asks for it, for each of its requests
def frame_cap(length: int, frame_s: float, is_dummy: bool = False) -> int:
    """Limit a passage to about three times its usual length in frames.

    Dummy weights never predict an end, so they are given the usual length.
    """
    usual_s = length / CHARS_PER_S
    return max(1, round((usual_s if is_dummy else _SPARE_S + _SLOWEST * usual_s) / frame_s))


@dataclass(eq=False)
class Passage:
    """Its text, and how far its generation and its vocoding have come."""

    words: list[Word] = field(default_factory=list)
    text: str = ""
    is_closed: bool = False
    tokens: list[int] = field(default_factory=list)  # only the tokens that more text cannot change

    sequence: DecoderSequence | None = None
    steps: int = 0
    state: Any = None  # whatever else a family carries from step to step
    frames: list[Any] = field(default_factory=list)  # codes or hidden states, on the host
    is_generated: bool = False

    vocoder: Any = None  # the vocoder's state between two chunks
    vocoded: int = 0  # frames
    start_s: float | None = None  # in the request's audio

    @cached_property
    def closed_length(self) -> int:
        """The `text_length` of a passage that is closed. Every step asks for it."""
        return text_length(self.text)

    def add(self, word: Word) -> None:
        if self.words and word.spoken[0] not in ".,":
            last = self.words[-1]
            is_wrapped = " " in last.spoken  # a long spoken form is split into several words
            if word.start > last.end or (is_wrapped and word.spoken[0].isalnum()):
                self.text += " "
        self.text += word.spoken
        self.words.append(word)

    def next_frames(self, count: int) -> list[Any]:
        """Give the next `count` frames that have not been vocoded."""
        return self.frames[self.vocoded : self.vocoded + count]

    def word_times(self, start_s: float, end_s: float) -> tuple[WordTime, ...]:
        """Divide the passage's time by the words' lengths, since the model gives no alignment."""
        lengths = [text_length(word.spoken) + 1 for word in self.words]
        unit_s, times = (end_s - start_s) / sum(lengths), []
        for word, length in zip(self.words, lengths, strict=True):
            if word.typed:
                times.append(time_word(word, start_s, min(end_s, start_s + length * unit_s)))
            start_s += length * unit_s
        return tuple(times)


@dataclass(frozen=True, slots=True)
class StepOutput:
    """What one step made for one passage."""

    frame: Any | None  # None if this step completes no frame
    state: Any = None
    is_last: bool = False
