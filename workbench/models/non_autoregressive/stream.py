"""The base class of a `Stream` that speaks one segment at a time, with known durations."""

from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.audio.chunk import WordTime
from workbench.models.contract import Runner, Stream, choose_seed
from workbench.models.kernels.noise import make_key
from workbench.models.options import SpeechOptions
from workbench.text.segments import TextRules

_MIN_WORD_S = 0.025


class SegmentStream(Stream):
    def __init__(self, runner: Runner[Any], rules: TextRules, options: SpeechOptions) -> None:
        self.runner, self.text_rules, self.speed = runner, rules, options.speed or 1.0
        self._seed = choose_seed(options.seed)
        self._num_segments = 0
        self._words: deque[WordTime] = deque()  # not yet sent with a chunk
        self.frames_spoken = 0  # over all segments

    def noise_key(self, purpose: int = 0) -> int:
        """Give a key to the next segment's noise. It does not depend on the batch."""
        return make_key(self._seed, self._num_segments, purpose)

    def begin_segment(self, words: Sequence[WordTime], num_frames: int) -> None:
        self._num_segments += 1
        frame_s = self.runner.spec.frame_s
        start_s, end_s = self.frames_spoken * frame_s, (self.frames_spoken + num_frames) * frame_s
        self._words.extend(lengthen_short_words(words, start_s, end_s))

    def speak(self, frames: int) -> tuple[WordTime, ...]:
        """Count frames as vocoded, and return the words that start in them."""
        self.frames_spoken += frames
        self.advance(frames)
        goes_on = self.to_vocode or self.to_generate
        until_s, started = self.frames_spoken * self.runner.spec.frame_s, []
        while self._words and (self._words[0].start_s < until_s or not goes_on):
            started.append(self._words.popleft())
        return tuple(started)

    @abstractmethod
    def advance(self, frames: int) -> None:
        """Move past that many vocoded frames, and free the segment's tensors if it has ended."""


def lengthen_short_words(words: Sequence[WordTime], start_s: float, end_s: float) -> list[WordTime]:
    """Give every word some time, in order, between its segment's start and end.

    A word can have none when it shares its phonemes with a neighbour, or lies in trimmed silence.
    """
    least_s = min(_MIN_WORD_S, (end_s - start_s) / max(1, len(words)))
    result, free_from_s = [], start_s
    for index, word in enumerate(words):
        latest_end_s = end_s - least_s * (len(words) - 1 - index)
        word_start_s = max(free_from_s, min(word.start_s, latest_end_s - least_s))
        free_from_s = min(max(word.end_s, word_start_s + least_s), latest_end_s)
        result.append(replace(word, start_s=word_start_s, end_s=free_from_s))
    return result
