"""The base class of an autoregressive family's `Runner`."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from workbench.audio.chunk import AudioChunk
from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import MAX_SEQUENCES, Placement, Stream
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.runner import ConfigT, DecoderRunner, TokenizerT
from workbench.models.footprint import Footprint
from workbench.models.runtime.devices import inference, to_samples
from workbench.scheduler.work import BatchLimits, Phase
from workbench.text.segments import Segment

StreamT = TypeVar("StreamT", bound=AutoregressiveStream[Any, Any])
_PREFILL_ROWS = 48


def batch_limits(
    placement: Placement, chunk_frames: int, context_frames: int = 1
) -> dict[Phase, BatchLimits]:
    """`chunk_frames` is the vocoder's largest chunk, and `context_frames` its cost per chunk."""
    scale = 1 if placement.is_cpu else 16
    return {
        Phase.CONDITIONING: BatchLimits(
            MAX_SEQUENCES, 2 * _PREFILL_ROWS * scale, _PREFILL_ROWS * scale
        ),
        Phase.GENERATION: BatchLimits(MAX_SEQUENCES, MAX_SEQUENCES, 1),
        Phase.VOCODER: BatchLimits(
            MAX_SEQUENCES, 2 * chunk_frames * scale, chunk_frames, context_frames
        ),
    }


class AutoregressiveRunner(DecoderRunner[ConfigT, TokenizerT, StreamT]):
    """Runs the three phases, for a family that writes `load`, `prompt` and `step`.

    `prompt`, `step` and `decode` work on each stream's first passage. They must not change the
    stream or the passage: this class stores their results once the whole batch has succeeded.
    """

    stream_type: ClassVar[Callable[..., Stream]]  # of a runner, a voice, a language and options
    heads: object  # `load` sets these three, so that their tensors are counted
    vocoder: Any
    encoders: tuple[object, ...] = ()  # for baking voices

    @staticmethod
    @abstractmethod
    def estimate(config: ConfigT, placement: Placement) -> Footprint:
        """Estimate the memory that a model of those dimensions needs."""

    @abstractmethod
    def prompt(self, stream: StreamT, passage: Passage) -> Tensor:
        """Embed a passage's prompt as `[rows, hidden]`. The last row is the first step's input."""

    @abstractmethod
    def step(self, streams: list[StreamT], x: Tensor) -> list[StepOutput]:
        """Run one step with `forward`, and give each stream's output.

        `x` has a row for each stream: its passage's `next_row`, or at first its prompt's last row.
        """

    def decode(self, batch: Sequence[tuple[StreamT, int]]) -> tuple[list[Tensor], list[Any]]:
        """Vocode that many of each passage's `next_frames`. Give the samples and the next states.

        By default it calls `vocoder` with each stream's codes and its state.
        """
        codes = [torch.tensor(stream.passages[0].next_frames(count)) for stream, count in batch]
        before = [s.passages[0].vocoder or s.first_vocoder_state() for s, _ in batch]
        samples, states = self.vocoder(codes, before)
        return samples, states

    def forward(self, streams: list[StreamT], x: Tensor, *inputs: Tensor) -> list[Tensor]:
        """Run the backbone on `x`, and the head on its hidden states and `inputs`."""
        sequences = [sequence for s in streams if (sequence := s.passages[0].sequence)]
        return self.step_sequences(sequences, x, *inputs)

    def weights(self) -> dict[Phase, object]:
        stages = self.encoders, (self.heads, self.backend.weights), self.vocoder
        return dict(zip(Phase, stages, strict=True))

    def condition(self, batch: Sequence[tuple[StreamT, Segment]]) -> None:
        with ExitStack() as members:  # one stream may raise after others have taken their text
            for stream, segment in batch:
                members.enter_context(stream.rollback_text_on_error())
                stream.add(segment)
        for stream, _ in batch:
            stream.settle()

    def prefill(self, batch: Sequence[tuple[StreamT, int]]) -> None:
        with inference(self.device):
            work = [
                (s.passages[0].sequence or DecoderSequence(self.prompt(s, s.passages[0])), count)
                for s, count in batch
            ]
            self.prefill_sequences(work)
        for (stream, _), (sequence, _) in zip(batch, work, strict=True):
            stream.passages[0].sequence = sequence

    def generate(self, batch: Sequence[tuple[StreamT, int]]) -> None:
        streams, rows = [stream for stream, _ in batch], []
        with inference(self.device):
            for passage in (stream.passages[0] for stream in streams):
                assert passage.sequence
                row = passage.next_row
                rows.append(passage.sequence.prompt[-1] if row is None else row)
            results = self.step(streams, torch.stack(rows))
        for stream, output in zip(streams, results, strict=True):
            stream.accept(output)

    def vocode(self, batch: Sequence[tuple[StreamT, int]]) -> list[AudioChunk]:
        with inference(self.device):
            pieces, states = self.decode(batch)
            samples = to_samples(pieces)
        chunks = []
        for (stream, count), piece, state in zip(batch, samples, states, strict=True):
            passage = stream.passages[0]
            if passage.start_s is None:
                passage.start_s = stream.samples / self.sample_rate
            passage.vocoder, passage.vocoded = state, passage.vocoded + count
            stream.samples += len(piece)
            stream.settle()
            times = passage.start_s, stream.samples / self.sample_rate
            is_over = passage not in stream.passages and not stream.is_cut_short
            chunks.append(
                AudioChunk(piece, self.sample_rate, passage.word_times(*times) if is_over else ())
            )
        return chunks
