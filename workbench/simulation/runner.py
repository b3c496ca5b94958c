"""The runner of a simulated device. It has no weights, and adds up what its steps would take."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.models.contract import Placement, Runner
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.prompt import Prompt
from workbench.scheduler.work import KvPoolSpec, Phase
from workbench.simulation.costs import step_size
from workbench.simulation.device import SimulatedModel
from workbench.simulation.streams import AnswerCounter, PassageCounter, SegmentCounter
from workbench.text.segments import Segment

_Speaking = SegmentCounter | PassageCounter
_MOST_KEPT_VOICES = 1024


class SimulatedRunner(Runner[Any]):
    """Its calls return at once. Whoever steps it moves the clock on by `take_spent_s()`."""

    def __init__(
        self, name: str, model: SimulatedModel, placement: Placement, rng: random.Random
    ) -> None:
        self.model, self.footprint, self._rng = model, model.footprint, rng
        about, kv, pool = model.description, model.footprint.kv, None
        if kv:
            pool = KvPoolSpec(placement.pool_tokens, kv.token_bytes, placement.sequences)
        frame_samples, limits = model.footprint.frame_s * about.sample_rate, model.footprint.limits
        sizes = about.sample_rate, frame_samples, about.frame_multiple, limits, pool
        super().__init__(name, *sizes, speaks=about.text is not None)
        self.spec.first_frames, self.spec.starts_early = (
            about.first_frames,
            model.times.starts_early,
        )
        self._batch_sizes = dict.fromkeys(Phase, sorted(placement.buckets))
        self._batch_sizes[Phase.GENERATION] = sorted(placement.decode_buckets or placement.buckets)
        self._kept_voices: set[str] = set()  # whose prompts have pages in the pool
        self._spent_s = 0.0
        self.is_after_idle = False

    def take_spent_s(self) -> float:
        spent_s, self._spent_s = self._spent_s, 0.0
        return spent_s

    def between_steps_s(self, batch: int, unfinished: int) -> float:
        return self.model.times.between_steps_s(batch, unfinished, self._rng.random())

    def _spend(self, phase: Phase, units: Sequence[int], context_tokens: int = 0) -> None:
        times = self.model.times
        size = step_size(phase, units, context_tokens, times.graphed, self._batch_sizes[phase])
        if self.is_after_idle:
            size, self.is_after_idle = size._replace(after_idle=True), False
        self._spent_s += times.step_s(phase, size, self._rng.random())

    def condition(self, batch: Sequence[tuple[_Speaking, Segment]]) -> None:
        if self.spec.pool is None:
            self._spend(Phase.CONDITIONING, [len(segment.text) for _, segment in batch])
        for stream, segment in batch:
            if isinstance(stream, PassageCounter) and not (stream.passages or stream.steps):
                self._spent_s += self.model.times.text_s
            stream.add(segment)

    def prefill(self, batch: Sequence[tuple[PassageCounter | AnswerCounter, int]]) -> None:
        units, context_tokens = [], 0
        for stream, count in batch:
            if isinstance(stream, AnswerCounter):
                context_tokens += stream.kv_tokens
                stream.prefill(count)
            else:
                passage = stream.passages[0]
                sequence = passage.sequence = passage.sequence or self._start_sequence(stream)
                context_tokens, count = (
                    context_tokens + sequence.length,
                    min(count, sequence.to_prefill),
                )
                sequence.length += count
            units.append(count)
        self._spend(Phase.CONDITIONING, units, context_tokens)

    def _start_sequence(self, stream: PassageCounter) -> DecoderSequence:
        """The pages of its voice are reused, if another passage has had that voice."""
        assert self.model.description.prompt
        rows = stream.prompt_rows(stream.passages[0])
        sequence = DecoderSequence(Prompt(np.empty((rows, 0), np.int64)))
        if stream.steps or stream.voice in self._kept_voices:
            sequence.length = min(self.model.description.prompt.shared_tokens, rows - 1)
        elif stream.voice is not None and len(self._kept_voices) < _MOST_KEPT_VOICES:
            self._kept_voices.add(stream.voice)
        return sequence

    def generate(self, batch: Sequence[tuple[_Speaking | AnswerCounter, int]]) -> None:
        context_tokens = sum([stream.kv_tokens for stream, _ in batch])
        self._spend(Phase.GENERATION, [frames for _, frames in batch], context_tokens)
        for stream, frames in batch:
            stream.generate(frames)

    def vocode(self, batch: Sequence[tuple[_Speaking, int]]) -> list[AudioChunk]:
        self._spend(Phase.VOCODER, [frames for _, frames in batch])
        return [stream.vocode(frames) for stream, frames in batch]
