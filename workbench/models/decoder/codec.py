"""Runs a causal codec on a batch of chunks, with its state in slots and its passes as graphs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
from torch import Tensor

from workbench.audio.chunk import Samples
from workbench.models.decoder.prompt import Ids
from workbench.models.layers.causal import ChunkBatch, CodecState, describe_chunks
from workbench.models.layers.state_pool import Primer, StatePool
from workbench.models.runtime.devices import check_finite
from workbench.models.runtime.graphs import GraphPool, bucket_of, pad_rows, size_buckets
from workbench.models.runtime.transfers import Array
from workbench.scheduler.work import BatchLimits


class Codec(Protocol):
    """A causal vocoder. Its `ChunkBatch` keeps all of its state."""

    groups: int  # the codes in a frame

    def __call__(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        """From `[frames, groups]` to float32 samples, the same number for each frame."""


class CodecRunner:
    def __init__(self, codec: Codec, graphs: GraphPool, slots: int, stacked: int = 1) -> None:
        """`stacked` of the codec's frames are one frame to the scheduler."""
        self._codec, self._graphs, self._stacked = codec, graphs, stacked
        self.pool, self.free_slots = StatePool(slots), list(reversed(range(slots)))
        self._batch_sizes: list[int] = []  # these are empty with no graphs
        self._widths: list[int] = []
        graphs.launch(self._run, *self._example(1, 1)).wait()  # which allocates the pool
        self.slot_bytes = self.pool.slot_bytes

    def add_graphs(self, limits: BatchLimits, batch_sizes: Sequence[int]) -> None:
        self._batch_sizes = size_buckets(limits.max_requests, given=batch_sizes)
        self._widths = [self._stacked * frames for frames in size_buckets(limits.max_units_each)]
        shapes = [(size, width) for size in self._batch_sizes for width in self._widths]
        shapes.sort(key=lambda shape: shape[0] * shape[1])
        self._graphs.add(self._run, (self._example(*shape) for shape in shapes))

    def _example(self, size: int, width: int) -> list[Array]:
        chunks = describe_chunks([CodecState(0)] * size, [width] * size, self.pool)
        return [np.zeros((size * width, self._codec.groups), np.int64), *chunks]

    def _run(self, codes: Tensor, owners: Tensor, table: Tensor) -> Sequence[Tensor]:
        samples = self._codec(codes, chunks := ChunkBatch(owners, table, self.pool))
        chunks.save_tails()
        return [samples.reshape(len(codes), -1)]

    def decode(
        self, chunks: Sequence[Ids], states: Sequence[CodecState | Primer | None]
    ) -> tuple[list[Samples], list[CodecState]]:
        """Give each chunk's samples and next state. A stream starts from None, or from a primer.

        If it raises, the states still hold, and no slot has been taken.
        """
        taken: list[int] = []
        primers: dict[int, Primer] = {}

        def in_slot(state: CodecState | Primer | None) -> CodecState:
            if isinstance(state, CodecState):
                return state
            taken.append(slot := self.free_slots.pop())
            if state:
                primers[slot] = state
            return CodecState(slot, state.frames if state else 0)

        try:
            before = [*map(in_slot, states)]
            if primers:
                self.pool.load([*primers], [*primers.values()])
            samples = self._decode(chunks, before)
        except BaseException:
            self.free_slots += reversed(taken)
            raise
        pairs = zip(before, chunks, strict=True)
        return samples, [replace(s, frames=s.frames + len(c), side=1 - s.side) for s, c in pairs]

    def _decode(self, chunks: Sequence[Ids], states: list[CodecState]) -> list[Samples]:
        counts, width = [*map(len, chunks)], 0
        if self._widths:  # a graph's chunks have one length, and the last may be repeated
            width = bucket_of(max(counts), self._widths)
            members = pad_rows(np.arange(len(counts)), bucket_of(len(counts), self._batch_sizes))
            chunks = [pad_rows(chunks[n], width) for n in members]
            owners, table = describe_chunks(
                [states[n] for n in members], [counts[n] for n in members], self.pool, width
            )
        else:
            owners, table = describe_chunks(states, counts, self.pool)
        [frames] = self._graphs.launch(self._run, np.concatenate(chunks), owners, table).wait()
        pieces = [frames[a : a + n].flatten() for a, n in zip(table[0], counts, strict=False)]
        check_finite(np.array([piece.sum() for piece in pieces]))
        return pieces

    def release(self, state: CodecState) -> None:
        """Any thread may call it, even while other streams are decoded."""
        self.free_slots.append(state.slot)
