"""Nemotron-H, and the backend that keeps its Mamba state beside its KV pages."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.models.contract import Placement
from workbench.models.decoder.backbone import TRIAL_PAGES, trial_passes
from workbench.models.decoder.backend import DecoderSequence, Heads
from workbench.models.decoder.hybrid_config import ATTENTION, EXPERTS, MAMBA, HybridConfig
from workbench.models.decoder.layers import read_attention
from workbench.models.decoder.mamba import Mamba, MambaState
from workbench.models.decoder.moe import MixtureOfExperts, Mlp
from workbench.models.decoder.paged import PagedBackend
from workbench.models.decoder.prompt import Ids
from workbench.models.decoder.shape import Shape
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.kernels.plain import Kernels
from workbench.models.kernels.selection import choose_kernels
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.graphs import GraphPool


class _SelfAttention:
    def __init__(self, read: WeightReader, shape: Shape, like: Tensor) -> None:
        self._shape, self._like = shape, like
        self._qkv_proj, _, self._o_proj = read_attention(read, shape)

    def new_cache(self, pages: int) -> Tensor:
        return self._like.new_empty(2, pages * PAGE, self._shape.kv_heads, self._shape.head_size)

    def __call__(self, kernels: Kernels, x: Tensor, cache: Tensor, rows: Rows) -> Tensor:
        keys, values = cache.unbind()
        heads = self._qkv_proj(x).view(len(x), -1, self._shape.head_size)
        queries = kernels.store(heads, None, None, rows, keys, values)
        return self._o_proj(kernels.attend(queries, keys, values, rows, None).reshape(len(x), -1))


@dataclass(frozen=True, slots=True)
class HybridCache:
    """KV pages and Mamba states, each by the index of its layer."""

    pages: dict[int, Tensor]
    states: dict[int, MambaState]


def _read_mixer(
    read: WeightReader, config: HybridConfig, kind: str, like: Tensor
) -> Mamba | _SelfAttention | MixtureOfExperts | Mlp:
    read_float32 = copy.copy(read)
    read_float32.dtype = torch.float32
    if kind == MAMBA:
        return Mamba(read, read_float32, config)
    if kind == ATTENTION:
        return _SelfAttention(read, config.attention, like)
    if kind == EXPERTS:
        return MixtureOfExperts(read, read_float32, config)
    return Mlp(read, config, config.intermediate_size)


class HybridBackbone:
    """It has no state: each pass reads and writes the caches that it is given."""

    def __init__(self, read: WeightReader, config: HybridConfig) -> None:
        self.config, size, epsilon = config, config.hidden_size, config.layer_norm_epsilon
        self._norms = [
            read.norm(f"layers.{n}.norm", size, epsilon) for n in range(config.num_hidden_layers)
        ]
        self._mixers = [
            _read_mixer(read.under(f"layers.{n}.mixer"), config, kind, self._norms[n].weight)
            for n, kind in enumerate(config.pattern)
        ]
        self._norm_f = read.norm("norm_f", size, epsilon)
        self.kernels = choose_kernels(self._norm_f.weight.device, self._trial)

    def _trial(self, kernels: Kernels) -> None:
        for mixer in self._mixers:
            if isinstance(mixer, _SelfAttention):
                cache = mixer.new_cache(TRIAL_PAGES)
                for x, rows in trial_passes(self.config.attention, self._norm_f.weight):
                    mixer(kernels, x, cache, rows)

    def new_caches(self, pages: int, copies: int) -> HybridCache:
        """RAM is committed only as it is written."""
        mixers = [*enumerate(self._mixers)]
        return HybridCache(
            {n: m.new_cache(pages) for n, m in mixers if isinstance(m, _SelfAttention)},
            {n: m.new_states(copies) for n, m in mixers if isinstance(m, Mamba)},
        )

    def __call__(self, x: Tensor, rows: Rows, copies: Tensor, caches: HybridCache) -> Tensor:
        """From embeddings to hidden states, both `[rows, hidden]`."""
        residual = x.float()
        for n, (norm, mixer) in enumerate(zip(self._norms, self._mixers, strict=True)):
            y = norm(residual).to(x.dtype)
            if isinstance(mixer, Mamba):
                residual = residual + mixer(y, caches.states[n], copies, rows)
            elif isinstance(mixer, _SelfAttention):
                residual = residual + mixer(self.kernels, y, caches.pages[n], rows)
            else:
                residual = residual + mixer(y)
        return self._norm_f(residual).to(x.dtype)


@dataclass(slots=True)
class _Slot:
    number: int
    lengths: list[int]  # the sequence's length when each of the two copies was written


class HybridBackend(PagedBackend):
    """Keeps two copies of each sequence's Mamba state.

    A pass reads one copy and writes the other. So it can be retried, or repeated by a padding row.
    """

    state_columns = 2

    def __init__(
        self,
        backbone: HybridBackbone,
        heads: Heads,
        placement: Placement,
        graphs: GraphPool,
        max_tokens: int,
    ) -> None:
        super().__init__(backbone.config.attention, heads, placement, graphs, max_tokens)
        self.weights = self._backbone = backbone
        self.kernels, self._zero_copy = backbone.kernels, 2 * placement.sequences
        self._caches = backbone.new_caches(self.capacity // PAGE, self._zero_copy + 1)
        for states in self._caches.states.values():  # what every sequence starts from
            states.conv[self._zero_copy].zero_()
            states.ssm[self._zero_copy].zero_()
        self._slots: dict[DecoderSequence, _Slot] = {}
        self.free_slots = list(reversed(range(placement.sequences)))

    def _forward(self, x: Tensor, rows: Rows, states: Tensor) -> Tensor:
        return self._backbone(x, rows, states, self._caches)

    def _states(self, batch: Sequence[tuple[DecoderSequence, int]]) -> Ids:
        """Give each sequence's copy to read, and its copy to write after that many more rows."""
        copies = []
        for sequence, count in batch:
            if (slot := self._slots.get(sequence)) is None:
                slot = self._slots[sequence] = _Slot(self.free_slots.pop(), [0, -1])
            side = slot.lengths.index(sequence.length)
            slot.lengths[1 - side] = sequence.length + count
            source = 2 * slot.number + side
            copies.append([source if sequence.length else self._zero_copy, source ^ 1])
        return np.array(copies)

    def release(self, sequence: DecoderSequence) -> None:
        super().release(sequence)
        if slot := self._slots.pop(sequence, None):
            self.free_slots.append(slot.number)
