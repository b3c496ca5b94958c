"""Our own backend: a paged KV cache, with CUDA graphs for prefill and for steps."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from workbench.models.contract import Placement
from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.backend import (
    Backend,
    DecoderSequence,
    Heads,
    embed_prompt,
    prompt_rows,
)
from workbench.models.decoder.pages import PagePool
from workbench.models.decoder.prompt import Ids
from workbench.models.decoder.shape import Shape
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.kernels.plain import Kernels
from workbench.models.runtime.graphs import (
    GraphPool,
    StepFunction,
    bucket_of,
    pad_rows,
    size_buckets,
)
from workbench.models.runtime.transfers import Array, Download, upload
from workbench.scheduler.work import BatchLimits, Phase

_LEAST_PREFILL_ROWS = 16
_PLAIN_WIDTHS = (16, 64, 256)  # of page tables. The plain attention copies all that a table covers
_MAX_PLAIN_PAGES = 2048  # in one graph's tables. A larger step runs without a graph


class PagedBackend(Backend):
    """A subclass has the backbone and its cache."""

    kernels: Kernels
    state_columns = 0  # of `_states`

    def __init__(
        self, shape: Shape, heads: Heads, placement: Placement, graphs: GraphPool, max_tokens: int
    ) -> None:
        super().__init__(shape, heads, placement, graphs)
        self.pages = PagePool(self.capacity // PAGE)
        self._max_width = -(-min(max_tokens, self.capacity) // PAGE)
        self._batch_sizes: list[int] = []  # these are empty with no graphs
        self._widths: list[int] = []

    @abstractmethod
    def _forward(self, x: Tensor, rows: Rows, states: Tensor) -> Tensor: ...

    def _states(self, batch: Sequence[tuple[DecoderSequence, int]]) -> Ids:
        """Say where each sequence's recurrent state is, for a pass of that many rows."""
        return np.zeros((len(batch), 0), np.int64)

    def add_graphs(
        self, limits: Mapping[Phase, BatchLimits], head_inputs: Sequence[Array]
    ) -> list[Phase]:
        largest = limits[Phase.GENERATION].max_requests
        given = self._placement.decode_buckets or self._placement.buckets
        self._batch_sizes = size_buckets(largest, given=given)
        self._widths = [self._max_width]
        if not self.kernels.is_fused:
            self._widths = size_buckets(self._max_width, given=_PLAIN_WIDTHS)
        zeros = partial(np.zeros, dtype=np.int64)
        states = zeros((1, self.state_columns))
        for size, width in sorted(product(self._batch_sizes, self._widths), key=math.prod):
            if self.kernels.is_fused or size * width <= _MAX_PLAIN_PAGES:
                rows = zeros((1, self.heads.columns)), zeros(1), zeros((1, width)), states
                self._graphs.add(self._step, [[pad_rows(a, size) for a in (*rows, *head_inputs)]])
        return [Phase.GENERATION]

    def prefill(self, batch: list[tuple[DecoderSequence, int]]) -> None:
        self._start_prefill(batch).wait()
        for sequence, count in batch:
            sequence.length += count

    def _start_prefill(self, batch: list[tuple[DecoderSequence, int]]) -> Download:
        rows, voices = self._prefill_rows(batch)
        tables, run = self._tables(batch, []), max(count for _, count in batch)
        function = partial(self._prefill, torch.cat(voices) if voices else None, run)
        return self._graphs.launch(function, *rows, tables, self._states(batch))

    def _prefill_rows(
        self, batch: list[tuple[DecoderSequence, int]]
    ) -> tuple[list[Ids], list[Tensor]]:
        ids, indices, voices = prompt_rows([(s.prompt, s.length, s.length + n) for s, n in batch])
        positions = np.concatenate([np.arange(s.length, s.length + n) for s, n in batch])
        owners = np.repeat(np.arange(len(batch)), [count for _, count in batch])
        return [ids, indices, positions, owners], voices

    def _prefill(
        self,
        voices: Tensor | None,
        run: int,
        ids: Tensor,
        indices: Tensor,
        positions: Tensor,
        owners: Tensor,
        tables: Tensor,
        states: Tensor,
    ) -> Sequence[Tensor]:
        x = embed_prompt(self.heads, ids, indices, voices)
        self._forward(x, Rows(positions, tables, owners, run), states)
        return [positions[:1]]  # something to wait for

    def step(self, sequences: list[DecoderSequence], ids: Ids, *head_inputs: Array) -> Download:
        batch = [(sequence, 1) for sequence in sequences]
        positions = np.array([sequence.length for sequence in sequences])
        arrays = ids, positions, self._tables(batch, self._widths), self._states(batch)
        size = bucket_of(len(batch), self._batch_sizes)
        return self._graphs.launch(self._step, *(pad_rows(a, size) for a in arrays + head_inputs))

    def _step(
        self, ids: Tensor, positions: Tensor, tables: Tensor, states: Tensor, *head_inputs: Tensor
    ) -> Sequence[Tensor]:
        hidden = self._forward(self.heads.embed(ids), Rows(positions, tables), states)
        return self.heads(hidden, *head_inputs)

    def _tables(self, batch: Sequence[tuple[DecoderSequence, int]], widths: Sequence[int]) -> Ids:
        """Give each sequence pages for that many more rows, and list all its pages."""
        for sequence, count in batch:
            while len(sequence.pages) * PAGE < sequence.length + count:
                sequence.pages.append(self.pages.take())
        width = bucket_of(max(len(sequence.pages) for sequence, _ in batch), widths)
        tables = np.zeros((len(batch), width), np.int64)
        for table, (sequence, _) in zip(tables, batch, strict=True):
            table[: len(sequence.pages)] = sequence.pages
        return tables

    def release(self, sequence: DecoderSequence) -> None:
        pages, sequence.pages = sequence.pages, []
        self.pages.release(pages)


class NativeBackend(PagedBackend):
    """A transformer. All its state is in pages, so prompts can share those that they start with."""

    def __init__(
        self,
        backbone: Backbone,
        heads: Heads,
        placement: Placement,
        graphs: GraphPool,
        max_tokens: int,
    ) -> None:
        super().__init__(backbone.shape, heads, placement, graphs, max_tokens)
        self.weights = self._backbone = backbone
        self.kernels, self._cache = backbone.kernels, backbone.new_cache(self.capacity // PAGE)
        self._prefill_sizes: list[int] = []

    def _forward(self, x: Tensor, rows: Rows, states: Tensor) -> Tensor:
        return self._backbone(x, rows, self._cache)

    def add_graphs(
        self, limits: Mapping[Phase, BatchLimits], head_inputs: Sequence[Array]
    ) -> list[Phase]:
        """Only the fused attention has a prefill whose shapes depend on the total rows alone."""
        phases = super().add_graphs(limits, head_inputs)
        if not self.kernels.is_fused:
            return phases
        most = limits[Phase.CONDITIONING]
        self._prefill_sizes = size_buckets(most.max_units, _LEAST_PREFILL_ROWS)
        self._prefill_sequences = most.max_requests
        hidden = self._backbone.shape.hidden
        self._voices = self._graphs.new_buffer(self._cache, most.max_units, hidden)
        self._graphed_prefill: StepFunction = partial(self._prefill, self._voices, most.max_units)
        ids, row = np.zeros((1, self.heads.columns), np.int64), np.zeros(1, np.int64)
        tables = np.zeros((1, self._max_width), np.int64)
        examples = (self._padded([ids, row, row, row], tables, n) for n in self._prefill_sizes)
        self._graphs.add(self._graphed_prefill, examples)
        return [Phase.CONDITIONING, *phases]

    def _padded(self, rows: list[Ids], tables: Ids, size: int) -> list[Ids]:
        tables = pad_rows(tables, max(len(tables), min(size, self._prefill_sequences)))
        return [*(pad_rows(array, size) for array in rows), tables, tables[:, :0]]

    def prefill(self, batch: list[tuple[DecoderSequence, int]]) -> None:
        keys = {sequence: sequence.prompt.page_keys() for sequence, _ in batch}
        for sequence, _ in batch:
            if not sequence.pages:
                sequence.pages = self.pages.reuse(keys[sequence])
                sequence.length = PAGE * len(sequence.pages)
                if sequence.length + PAGE <= sequence.prompt.cached_rows:
                    self._copy_cached([sequence])  # now, so that the rest of the batch shares it
                    self.pages.keep(keys[sequence], sequence.pages[: sequence.length // PAGE])
        if partly := [s for s, _ in batch if s.length < s.prompt.cached_rows]:
            self._copy_cached(partly)
        if work := [(s, min(count, s.to_prefill)) for s, count in batch if s.to_prefill]:
            super().prefill(work)
        for sequence, _ in work:
            self.pages.keep(keys[sequence], sequence.pages[: sequence.length // PAGE])

    def _copy_cached(self, sequences: Sequence[DecoderSequence]) -> None:
        """Write what remains of each prompt's `cached` keys and values into its pages."""
        tables = self._tables([(s, s.prompt.cached_rows - s.length) for s in sequences], [])
        pieces, slots = [], []
        for sequence, table in zip(sequences, tables, strict=True):
            cached = sequence.prompt.cached
            assert cached is not None
            positions = np.arange(sequence.length, cached.shape[2])
            pieces.append(cached[:, :, sequence.length :])
            slots.append(table[positions // PAGE] * PAGE + positions % PAGE)
        [index] = upload([np.concatenate(slots)], self._cache.device)
        self._cache.index_copy_(2, index, torch.cat(pieces, 2))
        for sequence in sequences:
            sequence.length = sequence.prompt.cached_rows

    def _start_prefill(self, batch: list[tuple[DecoderSequence, int]]) -> Download:
        total = sum(count for _, count in batch)
        if total > max(self._prefill_sizes, default=0):
            return super()._start_prefill(batch)
        rows, voices = self._prefill_rows(batch)
        if voices:
            torch.cat(voices, out=self._voices[: sum(voice.shape[0] for voice in voices)])
        tables, size = self._tables(batch, self._widths), bucket_of(total, self._prefill_sizes)
        return self._graphs.launch(self._graphed_prefill, *self._padded(rows, tables, size))
