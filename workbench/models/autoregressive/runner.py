"""The base class of an autoregressive family's `Runner`."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, TypeVar

import numpy as np

from workbench.audio.chunk import AudioChunk, Samples
from workbench.models.autoregressive.passage import Passage
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import MAX_SEQUENCES, Placement, Stream
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.codec import Codec, CodecRunner
from workbench.models.decoder.runner import ConfigT, DecoderRunner, Row, TokenizerT
from workbench.models.footprint import Footprint
from workbench.models.runtime.devices import inference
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
    """Runs the three phases, for a family that writes `load` and has a stream of its own."""

    stream_type: ClassVar[Callable[..., Stream]]  # of a runner, a voice, a language and options
    vocoder: Any  # `load` sets these two, so that their tensors are counted
    encoders: tuple[object, ...] = ()  # for baking voices

    @staticmethod
    @abstractmethod
    def estimate(config: ConfigT, placement: Placement) -> Footprint:
        """Estimate the memory that a model of those dimensions needs."""

    @abstractmethod
    def dummy_stream(self) -> StreamT: ...

    def load_codec(self, codec: Codec, stacked: int = 1) -> None:
        """Make a causal codec the vocoder. `stacked` of its frames are one of the model's."""
        self.vocoder = codec
        self.codec = CodecRunner(codec, self.graphs, self.placement.sequences, stacked)

    def decode(self, batch: Sequence[tuple[StreamT, int]]) -> tuple[list[Samples], list[Any]]:
        """Vocode that many of each first passage's `next_frames`, and change no stream.

        Give the samples and the next states. A family whose vocoder is no codec overrides this.
        """
        assert self.codec
        chunks = [np.vstack(stream.passages[0].next_frames(count)) for stream, count in batch]
        return self.codec.decode(chunks, [s.passages[0].vocoder or s.primer for s, _ in batch])

    def sequence_of(self, stream: StreamT) -> DecoderSequence:
        sequence = stream.passages[0].sequence
        assert sequence
        return sequence

    def step_inputs(self, stream: StreamT) -> Row:
        passage = stream.passages[0]
        ids = stream.next_ids(passage) if passage.steps else self.sequence_of(stream).prompt.ids[-1]
        return ids, *stream.head_inputs(passage)

    def example_head_inputs(self) -> Row:
        return self.dummy_stream().head_inputs(Passage())

    def weights(self) -> dict[Phase, object]:
        stages = self.encoders, (self.backend.heads, self.backend.weights), self.vocoder
        return dict(zip(Phase, stages, strict=True))

    def condition(self, batch: Sequence[tuple[StreamT, Segment]]) -> None:
        with ExitStack() as members:  # one stream may raise after others have taken their text
            for stream, segment in batch:
                members.enter_context(stream.rollback_text_on_error())
                stream.add(segment)
        for stream, _ in batch:
            stream.settle()

    def prefill(self, batch: Sequence[tuple[StreamT, int]]) -> None:
        work = [
            (s.passages[0].sequence or DecoderSequence(s.prompt(s.passages[0])), count)
            for s, count in batch
        ]
        self.prefill_sequences(work)
        for (stream, _), (sequence, _) in zip(batch, work, strict=True):
            stream.passages[0].sequence = sequence

    def generate(self, batch: Sequence[tuple[StreamT, int]]) -> None:
        streams = [stream for stream, _ in batch]
        results = zip(streams, self.run_step(streams), strict=True)
        outputs = [stream.step_output(stream.passages[0], *rows) for stream, rows in results]
        for stream, output in zip(streams, outputs, strict=True):
            stream.accept(output)

    def vocode(self, batch: Sequence[tuple[StreamT, int]]) -> list[AudioChunk]:
        with inference(self.device):
            samples, states = self.decode(batch)
        return [
            stream.accept_audio(count, piece, state)
            for (stream, count), piece, state in zip(batch, samples, states, strict=True)
        ]
