"""A causal codec's state for all its streams, in tensors that are indexed by slot."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.models.runtime.transfers import upload


@dataclass(frozen=True, slots=True)
class Primer:
    """The state after a voice's clip, for its streams to start from."""

    frames: int
    tails: Tensor  # [values]
    rings: Sequence[Tensor]  # each transformer's


class StatePool:
    """The codec's first pass shows what it keeps, so that pass allocates the tensors.

    A pass reads one copy of a slot's tails, and writes the other. A ring is long enough that a
    pass overwrites nothing that it reads. So a pass that fails can be made again.
    """

    def __init__(self, slots: int) -> None:
        self.slots, self.zero_copy = slots, 2 * slots
        self.tails: Tensor | None = None  # [copies, values]: every layer's latest inputs
        self.rings: dict[Hashable, Tensor] = {}  # [layers, 2, slots * positions, heads, size]

    @property
    def slot_bytes(self) -> int:
        tails = 0 if self.tails is None else 2 * self.tails[0].nbytes
        return tails + sum(ring.nbytes for ring in self.rings.values()) // self.slots

    def ring(self, owner: Hashable, new_cache: Callable[[int], Tensor], pages: int) -> Tensor:
        """Give a transformer's KV cache, in which each slot has `pages` of its own."""
        if owner not in self.rings:
            self.rings[owner] = new_cache(self.slots * pages)
        return self.rings[owner]

    def write_tails(self, copies: Tensor, values: Tensor) -> None:
        if self.tails is None:
            self.tails = values.new_empty(self.zero_copy + 1, values.shape[1])
            self.tails[self.zero_copy].zero_()
        self.tails[copies] = values

    def load(self, slots: Sequence[int], primers: Sequence[Primer]) -> None:
        """Put primers in their slots, as the first copy of the tails."""
        assert self.tails is not None
        [index] = upload([np.array(slots)], self.tails.device)
        self.tails[2 * index] = torch.stack([primer.tails for primer in primers])
        for n, ring in enumerate(self.rings.values()):
            by_slot = torch.unflatten(ring, 2, (self.slots, -1))
            by_slot[:, :, index] = torch.stack([primer.rings[n] for primer in primers], 2)
