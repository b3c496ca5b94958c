"""Nemotron-H, and the backend that keeps its Mamba state beside its KV pages."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.models.contract import Placement
from workbench.models.decoder import graphs
from workbench.models.decoder.backend import DecoderSequence, PagedBackend
from workbench.models.decoder.graphs import Step
from workbench.models.decoder.hybrid_config import ATTENTION, EXPERTS, MAMBA, HybridConfig
from workbench.models.decoder.layers import read_attention
from workbench.models.decoder.mamba import Mamba, MambaState
from workbench.models.decoder.moe import MixtureOfExperts, Mlp
from workbench.models.decoder.shape import Shape
from workbench.models.kernels.attention import PAGE, Attention, Rows
from workbench.models.loading.weight_reader import WeightReader


class _SelfAttention:
    def __init__(self, read: WeightReader, shape: Shape, like: Tensor) -> None:
        self._shape, self._like = shape, like
        self._qkv_proj, _, self._o_proj = read_attention(read, shape)
        self._counts = [shape.heads, shape.kv_heads, shape.kv_heads]
        self._attend = Attention(shape.heads // shape.kv_heads, shape.head_size, None, like)

    def new_cache(self, pages: int) -> Tensor:
        return self._like.new_empty(2, pages * PAGE, self._shape.kv_heads, self._shape.head_size)

    def __call__(self, x: Tensor, cache: Tensor, rows: Rows, slots: Tensor) -> Tensor:
        size, keys, values = self._shape.head_size, cache[0], cache[1]
        heads = self._qkv_proj(x).view(len(x), -1, size)
        queries, keys[slots], values[slots] = heads.split_with_sizes(self._counts, 1)
        queries = queries.view(len(x), self._shape.kv_heads, -1, size)
        return self._o_proj(self._attend(queries, keys, values, rows).reshape(len(x), -1))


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
        self.device = self._norm_f.weight.device

    def new_caches(self, pages: int, copies: int) -> HybridCache:
        """RAM is committed only as it is written."""
        mixers = [*enumerate(self._mixers)]
        return HybridCache(
            {n: m.new_cache(pages) for n, m in mixers if isinstance(m, _SelfAttention)},
            {n: m.new_states(copies) for n, m in mixers if isinstance(m, Mamba)},
        )

    def __call__(self, x: Tensor, rows: Rows, copies: Tensor, caches: HybridCache) -> Tensor:
        """From embeddings to hidden states, both `[rows, hidden]`."""
        slots, residual = rows.slots(rows.positions[:, None])[:, 0], x.float()
        for n, (norm, mixer) in enumerate(zip(self._norms, self._mixers, strict=True)):
            y = norm(residual).to(x.dtype)
            if isinstance(mixer, Mamba):
                residual = residual + mixer(y, caches.states[n], copies, rows.runs)
            elif isinstance(mixer, _SelfAttention):
                residual = residual + mixer(y, caches.pages[n], rows, slots)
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

    def __init__(self, backbone: HybridBackbone, head: Step, placement: Placement) -> None:
        super().__init__(backbone.config.attention, placement, backbone.device)
        self.weights = backbone
        self._backbone, self._head = backbone, head
        self._caches = backbone.new_caches(self.capacity // PAGE, 2 * placement.sequences)
        self._slots: dict[DecoderSequence, _Slot] = {}
        self.free_slots = list(reversed(range(placement.sequences)))
        self._run = graphs.with_graphs(self.forward_step, self._device, placement.buckets)

    def forward_step(
        self, x: Tensor, positions: Tensor, tables: Tensor, copies: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        """Run the backbone and the head. This is the function that a CUDA graph captures."""
        hidden = self._backbone(x, Rows(positions, tables), copies, self._caches)
        return self._head(hidden, *inputs)

    def prefill(self, batch: list[tuple[DecoderSequence, int]]) -> None:
        self._backbone(*self._prefill_rows(batch), self._copies(batch), self._caches)
        for sequence, count in batch:
            sequence.length += count

    def step(
        self, sequences: list[DecoderSequence], x: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        rows, copies = self._step_rows(sequences), self._copies([(s, 1) for s in sequences])
        return self._run(x, rows.positions, rows.tables, copies, *inputs)

    def _copies(self, batch: list[tuple[DecoderSequence, int]]) -> Tensor:
        """Give each sequence's copy to read, and its copy to write after that many more rows."""
        copies = []
        for sequence, count in batch:
            slot = self._slots.get(sequence) or self._open(sequence)
            side = slot.lengths.index(sequence.length)
            slot.lengths[1 - side] = sequence.length + count
            copies.append([2 * slot.number + side, 2 * slot.number + 1 - side])
        return torch.tensor(copies, device=self._device)

    def _open(self, sequence: DecoderSequence) -> _Slot:
        """Zero the state before the slot is assigned, so that a failure leaves no stale one."""
        first = 2 * self.free_slots[-1]
        for states in self._caches.states.values():
            states.conv[first] = states.ssm[first] = 0
        self.free_slots.remove(first // 2)  # another thread may have released one meanwhile
        slot = self._slots[sequence] = _Slot(first // 2, [0, -1])
        return slot

    def release(self, sequence: DecoderSequence) -> None:
        super().release(sequence)
        if slot := self._slots.pop(sequence, None):
            self.free_slots.append(slot.number)
