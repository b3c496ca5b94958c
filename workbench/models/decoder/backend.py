"""Continuous batching: sequences join, wait and leave at any step, and no cache is copied."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch
from torch import Tensor

from workbench.models.contract import Placement
from workbench.models.decoder import graphs
from workbench.models.decoder.backbone import Backbone, make_rows
from workbench.models.decoder.footprint import token_bytes
from workbench.models.decoder.graphs import Step
from workbench.models.decoder.shape import Shape
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.layers.packing import round_up
from workbench.scheduler.work import KvPoolSpec

_LEAST_GRAPH_PAGES = 16


@dataclass(eq=False, slots=True)
class DecoderSequence:
    prompt: Tensor  # [rows, hidden]; its last row is the input of the first step
    length: int = 0  # positions in the cache. The caller adds one after each step that it accepts
    pages: list[int] = field(default_factory=list)

    @property
    def to_prefill(self) -> int:
        return max(0, len(self.prompt) - 1 - self.length)


class Backend(ABC):
    """Runs a backbone and then a head, which turns hidden states into a step's results."""

    weights: object  # whatever holds the backbone's tensors

    def __init__(self, shape: Shape, placement: Placement) -> None:
        self.token_bytes = token_bytes(shape, placement)
        self.capacity = placement.pool_tokens // PAGE * PAGE
        self.pool = KvPoolSpec(self.capacity, self.token_bytes, placement.sequences)

    def reservation(self, tokens: int) -> int:
        """Give the pool's tokens that a sequence of that length needs, in whole pages."""
        return round_up(max(1, tokens), PAGE)

    @abstractmethod
    def prefill(self, batch: list[tuple[DecoderSequence, int]]) -> None:
        """Take in about that many more rows of each prompt."""

    @abstractmethod
    def step(
        self, sequences: list[DecoderSequence], x: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        """Run one row of `x` for each sequence. It can be repeated until `length` is advanced."""

    @abstractmethod
    def release(self, sequence: DecoderSequence) -> None:
        """Free a sequence's cache. Any thread may call it, even while other sequences run."""


class PagedBackend(Backend):
    """Hands out the pages of a KV cache."""

    def __init__(self, shape: Shape, placement: Placement, device: torch.device) -> None:
        super().__init__(shape, placement)
        self._device = device
        # The most recently freed page is reused first.
        self.free_pages = list(reversed(range(self.capacity // PAGE)))

    def _prefill_rows(self, batch: list[tuple[DecoderSequence, int]]) -> tuple[Tensor, Rows]:
        rows = make_rows([self._grow(sequence, count) for sequence, count in batch], self._device)
        return torch.cat([s.prompt[s.length : s.length + count] for s, count in batch]), rows

    def _step_rows(self, sequences: list[DecoderSequence]) -> Rows:
        runs = [self._grow(sequence, 1) for sequence in sequences]
        width = max(len(sequence.pages) for sequence in sequences)
        if graphs.uses_graphs(self._device):
            width = max(_LEAST_GRAPH_PAGES, 1 << (width - 1).bit_length())
        return make_rows(runs, self._device, width)

    def _grow(self, sequence: DecoderSequence, count: int) -> tuple[int, int, list[int]]:
        while len(sequence.pages) * PAGE < sequence.length + count:
            sequence.pages.append(self.free_pages.pop())
        return sequence.length, count, sequence.pages

    def release(self, sequence: DecoderSequence) -> None:
        self.free_pages.extend(sequence.pages[::-1])
        sequence.pages = []


class NativeBackend(PagedBackend):
    def __init__(self, backbone: Backbone, head: Step, placement: Placement) -> None:
        super().__init__(backbone.shape, placement, backbone.device)
        self.weights = backbone
        self._backbone, self._head = backbone, head
        self._cache = backbone.new_cache(self.capacity // PAGE)
        self._run = graphs.with_graphs(self.forward_step, self._device, placement.buckets)

    def forward_step(
        self, x: Tensor, positions: Tensor, tables: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        """Run the backbone and the head. This is the function that a CUDA graph captures."""
        return self._head(self._backbone(x, Rows(positions, tables), self._cache), *inputs)

    def prefill(self, batch: list[tuple[DecoderSequence, int]]) -> None:
        self._backbone(*self._prefill_rows(batch), self._cache)
        for sequence, count in batch:
            sequence.length += count

    def step(
        self, sequences: list[DecoderSequence], x: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        rows = self._step_rows(sequences)
        return self._run(x, rows.positions, rows.tables, *inputs)
