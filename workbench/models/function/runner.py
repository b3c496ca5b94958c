"""Calls a user's function once for each segment, and hands its audio out in chunks."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.audio.chunk import AudioChunk, Samples, WordTime, time_word
from workbench.models.contract import Runner, Stream
from workbench.models.function.samples import to_samples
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
    """`call` takes a segment's text and its number, and gives audio or an iterator of audio."""

    def __init__(
        self, runner: Runner[Any], text_rules: TextRules, call: Callable[[str, int], object]
    ) -> None:
        self.runner, self.text_rules, self._call = runner, text_rules, call
        self._frame = frame_samples(runner.sample_rate)
        self._text: str | None = None  # of the segment, until all of its audio has been made
        self._pieces: Iterator[object] | None = None
        self._failure: Exception | None = None
        self._samples: Samples = np.empty(0, np.float32)  # made, and not yet handed out
        self._words: deque[Word] = deque()
        self._segments = self._sent = self._expected_end = 0  # the last two are in samples
        self._words_end_s = 0.0

    @property
    def to_generate(self) -> int:
        if self._text is None:
            return 0
        return max(1, (self._expected_end - self._sent - len(self._samples)) // self._frame)

    @property
    def to_vocode(self) -> int:
        """An open generator keeps a sample back, so that a last chunk can carry the last words."""
        if self._text is None:
            return math.ceil(len(self._samples) / self._frame)
        return max(0, len(self._samples) - 1) // self._frame

    @property
    def held_bytes(self) -> int:
        return self._samples.nbytes + len(self._text or "")

    def begin(self, segment: Segment) -> None:
        rate = self.runner.sample_rate
        self._text, self._words = segment.text, deque(segment.words)
        self._expected_end = self._sent + round(len(segment.text) / CHARS_PER_S * rate)
        self._words_end_s = max(self._words_end_s, self._sent / rate)

    def generate(self) -> None:
        """Call the function, or take pieces from its generator until there is one more frame."""
        if self._failure:  # a generator that has raised is over, and must not pass for finished
            raise self._failure
        if self._pieces is None:
            result = self._call(self._text or "", self._segments)
            if not isinstance(result, Iterator):
                self._add(result)
                self._end_segment()
                return
            self._pieces = result
        before = self.to_vocode
        try:
            for piece in self._pieces:
                self._add(piece)
                if self.to_vocode > before:
                    return
        except Exception as error:
            self._failure = error
            raise
        self._end_segment()

    def _add(self, piece: object) -> None:
        self._samples = np.concatenate([self._samples, to_samples(piece, self.runner.sample_rate)])

    def _end_segment(self) -> None:
        self._text, self._pieces = None, None
        self._segments += 1
        self._expected_end = self._sent + len(self._samples)

    def take(self, frames: int) -> AudioChunk:
        count = min(max(frames, _CHUNK_FRAMES), self.to_vocode) * self._frame
        samples, self._samples = self._samples[:count].copy(), self._samples[count:]
        self._sent += len(samples)
        return AudioChunk(samples, self.runner.sample_rate, tuple(self._started_words()))

    def _started_words(self) -> Iterator[WordTime]:
        """A function gives no word times, so the segment's audio is divided by their lengths."""
        rate = self.runner.sample_rate
        end_s = max(self._expected_end, self._sent + len(self._samples)) / rate
        is_last = self._text is None and not len(self._samples)
        while self._words and (is_last or self._words_end_s < self._sent / rate):
            chars = sum(len(word.spoken) + 1 for word in self._words)
            word, start_s = self._words.popleft(), self._words_end_s
            length_s = (end_s - start_s) * (len(word.spoken) + 1) / chars
            self._words_end_s += max(_LEAST_WORD_S, length_s)
            yield time_word(word, start_s, self._words_end_s)

    def close(self) -> None:
        pieces, self._pieces, self._text, self._failure = self._pieces, None, None, None
        self._samples = np.empty(0, np.float32)
        if isinstance(pieces, Generator):
            pieces.close()


class FunctionRunner(Runner[FunctionStream]):
    def __init__(self, model: str, sample_rate: int, limits: Mapping[Phase, BatchLimits]) -> None:
        super().__init__(model, sample_rate, frame_samples(sample_rate), 1, limits)
        self.spec.first_frames = 1  # audio that exists costs nothing to hand out

    def condition(self, batch: Sequence[tuple[FunctionStream, Segment]]) -> None:
        for stream, segment in batch:
            stream.begin(segment)

    def generate(self, batch: Sequence[tuple[FunctionStream, int]]) -> None:
        try:
            for stream, _ in batch:
                stream.generate()
        except SystemExit:
            raise RuntimeError("the function called sys.exit") from None

    def vocode(self, batch: Sequence[tuple[FunctionStream, int]]) -> list[AudioChunk]:
        return [stream.take(frames) for stream, frames in batch]
