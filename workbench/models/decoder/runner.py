"""The base of every runner that has a backbone and a KV pool, for speech or for text."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from workbench.errors import WorkbenchError
from workbench.models.contract import Placement, Runner, StreamT
from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.backend import Backend, DecoderSequence, Heads
from workbench.models.decoder.codec import CodecRunner
from workbench.models.decoder.paged import NativeBackend
from workbench.models.decoder.shape import Shape
from workbench.models.decoder.vllm_backend import VllmBackend
from workbench.models.footprint import CapturedGraphs, Footprint
from workbench.models.kernels.selection import reporting_fallbacks
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.models.runtime.graphs import GraphPool
from workbench.models.runtime.transfers import Array, Download
from workbench.scheduler.work import BatchLimits, Phase

ConfigT = TypeVar("ConfigT")
TokenizerT = TypeVar("TokenizerT")
Row = Sequence[ArrayLike]  # one sequence's part of each of a step's inputs


@dataclass(frozen=True, slots=True)
class _StartedStep:
    rows: Mapping[tuple[DecoderSequence, int], int]  # by sequence, and its length then
    results: Download


class DecoderRunner(Runner[StreamT], Generic[ConfigT, TokenizerT, StreamT]):
    """Its streams read its `config` and `tokenizer`, and need not know the subclass."""

    tokenizer: TokenizerT
    backend: Backend
    codec: CodecRunner | None = None  # if its vocoder is a causal codec
    speaks = True
    first_frames = 0  # if set, the size of the first chunk of a request that runs alone

    def __init__(
        self,
        name: str,
        config: ConfigT,
        locate: Locate | None,
        placement: Placement,
        estimate: Footprint,
    ) -> None:
        """`estimate` gives the length of a frame and the limits of a step."""
        self.config, self.placement, self.is_dummy = config, placement, locate is None
        self.device, self.dtype = torch.device(placement.device), getattr(torch, placement.dtype)
        self.graphs = GraphPool(self.device)
        self._next: _StartedStep | None = None
        with inference(self.device), reporting_fallbacks(name) as fallbacks:
            for checkpoint in self.load(locate):
                checkpoint.finish()
        rate, pool = self.sample_rate, self.backend.pool
        frame_samples = estimate.frame_s * rate
        super().__init__(name, rate, frame_samples, 1, estimate.limits, pool, speaks=self.speaks)
        self.spec.first_frames = self.first_frames
        if not placement.is_cpu:
            self._capture(dict(zip(Phase, placement.limits, strict=False)), fallbacks)

    def _capture(self, planned: Mapping[Phase, BatchLimits], fallbacks: list[str]) -> None:
        limits, graphs = {**self.spec.limits, **planned}, self.graphs
        with inference(self.device):
            phases = self._add_graphs(limits)
            graphs.capture()
        covered = {phase: limits[phase] for phase in phases}
        self.spec.limits = {**self.spec.limits, **covered}
        self.captured = CapturedGraphs(graphs.count, graphs.memory_bytes, covered, tuple(fallbacks))
        self.spec.starts_early = self.placement.backend == "native"

    @abstractmethod
    def load(self, locate: Locate | None) -> Sequence[Checkpoint]:
        """Set `sample_rate` and `tokenizer`, read the weights, and call `load_backend`.

        Without `locate`, use random weights. Give back the checkpoints that were read, which
        must have no tensor left over.
        """

    @abstractmethod
    def sequence_of(self, stream: StreamT) -> DecoderSequence:
        """Give the sequence of a stream that can generate."""

    @abstractmethod
    def step_inputs(self, stream: StreamT) -> Row:
        """Give the ids of a stream's next step, and then its inputs to the heads."""

    @abstractmethod
    def example_head_inputs(self) -> Row:
        """Give any stream's inputs to the heads. All streams' have the same shapes."""

    def load_backend(self, read: WeightReader, shape: Shape, heads: Heads, max_tokens: int) -> None:
        """Read the backbone's weights, for sequences of at most `max_tokens`."""
        if self.placement.backend == "vllm":
            self.backend = VllmBackend(read, shape, heads, self.placement, self.graphs, max_tokens)
        else:
            self.use_backbone(Backbone.read(read, shape), heads, max_tokens)

    def use_backbone(self, backbone: Backbone, heads: Heads, max_tokens: int) -> None:
        """As `load_backend`, for a backbone whose weights have a layout of their own."""
        if self.placement.backend != "native":
            raise WorkbenchError("This model does not run on vLLM. Use the backend 'native'.")
        self.backend = NativeBackend(backbone, heads, self.placement, self.graphs, max_tokens)

    def _add_graphs(self, limits: Mapping[Phase, BatchLimits]) -> list[Phase]:
        """Ask for the graphs of steps up to those limits, and give the phases that have them."""
        phases = self.backend.add_graphs(limits, _to_arrays([self.example_head_inputs()]))
        if self.codec:
            self.codec.add_graphs(limits[Phase.VOCODER], self.placement.buckets)
        return [*phases, Phase.VOCODER] if self.codec else phases

    def unload(self) -> None:
        if graphs := vars(self).get("graphs"):
            graphs.clear()
        super().unload()

    def prefill_sequences(self, batch: Sequence[tuple[DecoderSequence, int]]) -> None:
        """Prefill up to that many rows of each. If it raises, new sequences hold no pages."""
        work = [(s, min(count, s.to_prefill)) for s, count in batch if s.to_prefill]
        new = [sequence for sequence, _ in work if not sequence.length]
        try:
            if work:
                with inference(self.device):
                    self.backend.prefill(work)
        except BaseException:
            for sequence in new:
                self.backend.release(sequence)
            raise

    def start_next(self, streams: Sequence[StreamT]) -> None:
        self._next = self._start(streams)

    def _start(self, streams: Sequence[StreamT]) -> _StartedStep:
        sequences = [*map(self.sequence_of, streams)]
        arrays = _to_arrays([*map(self.step_inputs, streams)])
        with inference(self.device):
            results = self.backend.step(sequences, *arrays)
        return _StartedStep({(s, s.length): row for row, s in enumerate(sequences)}, results)

    def run_step(self, streams: Sequence[StreamT]) -> list[tuple[Array, ...]]:
        """Give each stream's row of each of the heads' results, apart from the sums."""
        places = [(sequence, sequence.length) for sequence in map(self.sequence_of, streams)]
        started, self._next = self._next, None
        if started is None or not all(place in started.rows for place in places):
            started = self._start(streams)
        rows = [started.rows[place] for place in places]
        *results, sums = started.results.wait()
        check_finite(sums[rows])
        return [*zip(*(result[rows] for result in results), strict=True)]


def _to_arrays(rows: Sequence[Row]) -> list[Array]:
    return [np.array(column) for column in zip(*rows, strict=True)]


AnyDecoderRunner = DecoderRunner[Any, Any, Any]
