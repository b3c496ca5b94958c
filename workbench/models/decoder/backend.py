"""Continuous batching: sequences join, wait and leave at any step, and no cache is copied."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from workbench.models.contract import Placement
from workbench.models.decoder.footprint import token_bytes
from workbench.models.decoder.prompt import NO_ID, Ids, Prompt
from workbench.models.decoder.shape import Shape
from workbench.models.kernels.attention import PAGE
from workbench.models.layers.packing import round_up
from workbench.models.runtime.graphs import GraphPool
from workbench.models.runtime.transfers import Array, Download
from workbench.scheduler.work import BatchLimits, KvPoolSpec, Phase


class Heads(Protocol):
    """A family's layers on both sides of the backbone. They must suit a CUDA graph."""

    columns: int  # in a row of ids

    def embed(self, ids: Tensor) -> Tensor:
        """From `[rows, columns]` to `[rows, hidden]`."""

    def __call__(self, hidden: Tensor, *inputs: Any, **named: Any) -> Sequence[Tensor]:
        """Give a step's results as int64 or float32. The last is each row's sum, to find NaN."""


@dataclass(eq=False, slots=True)
class DecoderSequence:
    prompt: Prompt
    length: int = 0  # positions in the cache. The caller adds one after each step that it accepts
    pages: list[int] = field(default_factory=list)

    @property
    def to_prefill(self) -> int:
        return max(0, len(self.prompt.ids) - 1 - self.length)


class Backend(ABC):
    """Embeds rows of ids, and runs a backbone and then the heads."""

    weights: object  # whatever holds the backbone's tensors

    def __init__(self, shape: Shape, heads: Heads, placement: Placement, graphs: GraphPool) -> None:
        self.heads, self._placement, self._graphs = heads, placement, graphs
        self.token_bytes = token_bytes(shape, placement)
        self.capacity = placement.pool_tokens // PAGE * PAGE
        self.pool = KvPoolSpec(self.capacity, self.token_bytes, placement.sequences)

    def reservation(self, tokens: int) -> int:
        """Give the pool's tokens that a sequence of that length needs, in whole pages."""
        return round_up(max(1, tokens), PAGE)

    @abstractmethod
    def add_graphs(
        self, limits: Mapping[Phase, BatchLimits], head_inputs: Sequence[Array]
    ) -> list[Phase]:
        """Ask for graphs up to the limits, and give their phases. `head_inputs` have one row."""

    @abstractmethod
    def prefill(self, batch: list[tuple[DecoderSequence, int]]) -> None:
        """Take in about that many more rows of each prompt, and wait for the device."""

    @abstractmethod
    def step(self, sequences: list[DecoderSequence], ids: Ids, *head_inputs: Array) -> Download:
        """Start one row for each sequence. It can be repeated until `length` is advanced.

        The results may have more rows at the end.
        """

    @abstractmethod
    def release(self, sequence: DecoderSequence) -> None:
        """Free a sequence's cache. Any thread may call it, even while other sequences run."""


def prompt_rows(parts: Sequence[tuple[Prompt, int, int]]) -> tuple[Ids, Ids, list[Tensor]]:
    """Join rows `start` to `stop` of prompts. Give their ids, and their voices' rows.

    The second array has each row's index into the voices' rows once those are concatenated.
    """
    ids = np.concatenate([prompt.ids[start:stop] for prompt, start, stop in parts])
    indices, voices, row, taken = np.full(len(ids), NO_ID), [], 0, 0
    for prompt, start, stop in parts:
        if found := prompt.voice_between(start, stop):
            first, rows = found[0] - start + row, found[1].shape[0]
            indices[first : first + rows] = np.arange(taken, taken + rows)
            voices.append(found[1])
            taken += rows
        row += stop - start
    return ids, indices, voices


def embed_prompt(heads: Heads, ids: Tensor, indices: Tensor, voices: Tensor | None) -> Tensor:
    x = heads.embed(ids)
    return x if voices is None else torch.where((indices < 0)[:, None], x, x + voices[indices])
