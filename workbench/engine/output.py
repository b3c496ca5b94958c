"""Turns a model's chunks into a request's: its pauses, speed, loudness and sample rate."""

from collections import deque
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from workbench.audio.chunk import AudioChunk, Samples, WordTime
from workbench.audio.encoder import HIGHEST_RATE, LOWEST_RATE
from workbench.audio.filters import StreamFilter, soft_limit
from workbench.models.contract import Stream

SampleRate = Annotated[int, Field(ge=LOWEST_RATE, le=HIGHEST_RATE)]
Volume = Annotated[float, Field(ge=0, le=4)]


class AudioOptions(BaseModel):
    """What a request asks of its audio, whatever the model."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    sample_rate: SampleRate | None = None
    volume: Volume = 1.0
    level: bool = True


class AudioOutput:
    """A pause counts as frames for the vocoder, so the scheduler needs no other kind of step."""

    def __init__(self, options: AudioOptions, stream: Stream, stretch: float) -> None:
        self._options = options
        self.sample_rate = options.sample_rate or stream.runner.sample_rate
        self._given = 0  # samples
        self._words: deque[WordTime] = deque()  # their audio is still in the filter
        self._silence = 0  # the model's samples that are left of this pause
        self._must_drain = False
        self.follow(stream, stretch)

    def follow(self, stream: Stream, stretch: float) -> None:
        """Take chunks from another stream. All of the last one's audio has been given."""
        options, rate = self._options, stream.runner.sample_rate
        self._model_rate, self._stretch = rate, stretch
        self._frame_samples = round(stream.runner.spec.frame_s * rate)
        self._gain = options.volume * (stream.gain if options.level else 1.0)
        self._filter = StreamFilter(rate, self.sample_rate, stretch, options.volume > 1)
        self._origin_s = self._given / self.sample_rate  # moved on by each pause

    @property
    def frames_left(self) -> int:
        return -(-self._silence // self._frame_samples) or int(self._must_drain)

    def begin_pause(self, pause_s: float) -> None:
        self._silence = round(pause_s * self._stretch * self._model_rate)
        self._origin_s += self._silence / self._model_rate / self._stretch

    def begin_drain(self) -> None:
        """No audio follows for now, so `take` must give what the filter holds back."""
        self._must_drain = self._filter.is_holding

    def take(self, frames: int) -> AudioChunk:
        if count := min(self._silence, frames * self._frame_samples):
            self._silence -= count
            return self._give(self._filter.add(np.zeros(count, np.float32)))
        self._must_drain = False
        return self._give(self._filter.drain())

    def convert(self, chunk: AudioChunk) -> AudioChunk:
        for word in chunk.words:
            start_s, end_s = (
                self._origin_s + s / self._stretch for s in (word.start_s, word.end_s)
            )
            self._words.append(replace(word, start_s=start_s, end_s=end_s))
        samples = chunk.samples if self._gain == 1 else chunk.samples * np.float32(self._gain)
        return self._give(self._filter.add(samples))

    def _give(self, samples: Samples) -> AudioChunk:
        if self._gain != 1:
            samples = soft_limit(samples)
        elif self.sample_rate != self._model_rate:  # resampling can overshoot a peak
            samples = samples.clip(-1, 1)
        self._given += len(samples)
        words, until_s = [], self._given / self.sample_rate
        while self._words and len(samples):
            if self._filter.is_holding and self._words[0].start_s >= until_s:
                break
            words.append(self._words.popleft())
        return AudioChunk(samples, self.sample_rate, tuple(words))
