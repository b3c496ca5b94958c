"""Calls a user's function once for each segment, and hands its audio out in chunks."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from workbench.audio.chunk import AudioChunk, Samples, WordTime, time_word
from workbench.models.contract import Runner, Stream
from workbench.models.function.caller import FunctionCall, FunctionCaller
from workbench.scheduler.work import CHARS_PER_S, BatchLimits, Phase
from workbench.text.segments import Segment, TextRules, Word

FRAME_S = 0.01
_CHUNK_FRAMES = 50
_PIECE_FRAMES = 100  # what the scheduler takes for a generator's longest piece
_LEAST_WORD_S = 0.01


def frame_samples(sample_rate: int) -> int:
    return round(sample_rate * FRAME_S)


def limits(max_chars: int, is_generator: bool) -> Mapping[Phase, BatchLimits]:
    """Every batch is one request, since a call of the function cannot be undone."""
    frames = _PIECE_FRAMES if is_generator else math.ceil(max_chars / CHARS_PER_S / FRAME_S)
    return {
        Phase.CONDITIONING: BatchLimits(1, max_chars, max_chars),
        Phase.GENERATION: BatchLimits(1, frames, frames, is_divisible=is_generator),
        Phase.VOCODER: BatchLimits(1, _CHUNK_FRAMES, _CHUNK_FRAMES),
    }


class FunctionStream(Stream):
    """`function` takes a segment's text and its number, and gives audio or an iterator of audio."""

    def __init__(
        self,
        runner: "FunctionRunner",
        text_rules: TextRules,
        function: Callable[[str, int], object],
    ) -> None:
        self.runner, self.text_rules = runner, text_rules
        self._function, self._caller = function, runner.caller
        self._frame = frame_samples(runner.sample_rate)
        self._call: FunctionCall | None = None  # until all of its segment's audio has been taken
        self._samples: Samples = np.empty(0, np.float32)  # made, and not yet handed out
        self._words: deque[Word] = deque()
        self._segments = self._sent = self._expected_end = 0  # the last two are in samples
        self._words_end_s = 0.0

    @property
    def to_generate(self) -> int:
        if self._call is None:
            return 0
        return max(1, (self._expected_end - self._sent - len(self._samples)) // self._frame)

    @property
    def to_vocode(self) -> int:
        """An open generator keeps a sample back, so that a last chunk can carry the last words."""
        if self._call is None:
            return math.ceil(len(self._samples) / self._frame)
        return max(0, len(self._samples) - 1) // self._frame

    @property
    def held_bytes(self) -> int:
        """It is above 0 throughout a segment, even before there is any audio."""
        return self._samples.nbytes + (1 + call.piece_bytes if (call := self._call) else 0)

    def begin(self, segment: Segment) -> None:
        rate = self.runner.sample_rate
        self._call = FunctionCall(partial(self._function, segment.text, self._segments))
        self._words = deque(segment.words)
        self._segments += 1
        self._expected_end = self._sent + round(len(segment.text) / CHARS_PER_S * rate)
        self._words_end_s = max(self._words_end_s, self._sent / rate)

    def generate(self) -> None:
        """Take pieces of audio until there is one more frame, or the segment has ended."""
        before = self.to_vocode
        while (call := self._call) and self.to_vocode <= before:
            if (piece := self._caller.take_piece(call)) is not None:
                self._samples = np.concatenate([self._samples, piece])
            if call.is_done and not (call.pieces or call.error):
                self._call, self._expected_end = None, self._sent + len(self._samples)

    def take(self, frames: int) -> AudioChunk:
        count = min(max(frames, _CHUNK_FRAMES), self.to_vocode) * self._frame
        samples, self._samples = self._samples[:count].copy(), self._samples[count:]
        self._sent += len(samples)
        return AudioChunk(samples, self.runner.sample_rate, tuple(self._started_words()))

    def _started_words(self) -> Iterator[WordTime]:
        """A function gives no word times, so the segment's audio is divided by their lengths."""
        rate = self.runner.sample_rate
        end_s = max(self._expected_end, self._sent + len(self._samples)) / rate
        is_last = self._call is None and not len(self._samples)
        while self._words and (is_last or self._words_end_s < self._sent / rate):
            chars = sum(len(word.spoken) + 1 for word in self._words)
            word, start_s = self._words.popleft(), self._words_end_s
            length_s = (end_s - start_s) * (len(word.spoken) + 1) / chars
            self._words_end_s += max(_LEAST_WORD_S, length_s)
            yield time_word(word, start_s, self._words_end_s)

    def close(self) -> None:
        if self._call:
            self._caller.abandon(self._call)
        self._call, self._samples = None, np.empty(0, np.float32)
        del self._function, self._caller  # a finished `Speech` must not keep the weights


class FunctionRunner(Runner[FunctionStream]):
    def __init__(self, model: str, sample_rate: int, limits: Mapping[Phase, BatchLimits]) -> None:
        super().__init__(model, sample_rate, frame_samples(sample_rate), 1, limits)
        self.caller = FunctionCaller(sample_rate)
        self.spec.first_frames = 1  # audio that exists costs nothing to hand out

    def condition(self, batch: Sequence[tuple[FunctionStream, Segment]]) -> None:
        for stream, segment in batch:
            stream.begin(segment)

    def generate(self, batch: Sequence[tuple[FunctionStream, int]]) -> None:
        for stream, _ in batch:
            stream.generate()

    def vocode(self, batch: Sequence[tuple[FunctionStream, int]]) -> list[AudioChunk]:
        return [stream.take(frames) for stream, frames in batch]
