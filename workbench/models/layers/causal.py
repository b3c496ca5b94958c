"""Causal layers on concatenated chunks. With each stream's state, they equal a whole pass."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.attention import Rows
from workbench.models.kernels.conv import make_conv
from workbench.models.layers.packing import bucket, round_up
from workbench.models.layers.state_pool import StatePool
from workbench.models.runtime.transfers import Array

# What goes before a stream's first row, if not zeros. It is given the rows' distances back from
# the first, and gives the rows of the first frame to put there.
Pad = Callable[[Tensor], Tensor]


@dataclass(frozen=True, slots=True)
class CodecState:
    """Where one stream's state is, between two chunks."""

    slot: int
    frames: int = 0
    side: int = 0  # which of the slot's two copies of the tails is current


def describe_chunks(
    states: Sequence[CodecState], counts: Sequence[int], pool: StatePool, width: int = 0
) -> tuple[Array, Array]:
    """Give the arrays of a `ChunkBatch`. With a `width`, each chunk is padded to so many frames."""
    widths = np.full(len(counts), width) if width else np.array(counts)
    copies = [2 * state.slot + state.side for state in states]
    table = [
        widths.cumsum() - widths,
        counts,
        [state.frames for state in states],
        [state.slot for state in states],
        [copy if s.frames else pool.zero_copy for s, copy in zip(states, copies, strict=True)],
        [copy ^ 1 for copy in copies],
    ]
    return np.repeat(np.arange(len(counts)), widths), np.array(table)


@dataclass(frozen=True, slots=True)
class _Layout:
    """The rows of a pass, with each chunk after its tail."""

    order: Tensor  # each row's index among the chunks' rows, or 0 if it is none of those
    tails: Tensor  # [chunks, size]
    window_starts: Tensor  # for each row of the chunks, the row that is a tail's length before it
    new_tails: Tensor  # [chunks * size]


class ChunkBatch:
    """One pass over a batch of chunks. Each layer in turn takes its old tail and leaves a new.

    No operation is repeated for each chunk, and on a GPU no shape depends on a value. Padding at a
    chunk's end changes nothing, since every layer is causal.
    """

    def __init__(self, owners: Tensor, table: Tensor, pool: StatePool) -> None:
        self._owners, self._pool, self._size = owners, pool, table.shape[1]
        self._firsts, self._counts, self._starts, self._slots, reads, self._writes = table.unbind()
        self._width = int(self._counts.max()) if owners.is_cpu else len(owners) // self._size
        self._old = None if pool.tails is None else pool.tails[reads]
        self._new: list[Tensor] = []
        self._layouts: dict[tuple[int, int], _Layout] = {}
        self.rate = 1  # rows for each frame. A layer that upsamples multiplies it

    def _range(self, *ends: int) -> Tensor:
        return torch.arange(*ends, device=self._owners.device)

    def _row_owners(self) -> Tensor:
        return self._owners[:, None].expand(-1, self.rate).flatten()

    def positions(self) -> Tensor:
        """Give each row's position in its stream."""
        shifts = (self._starts - self._firsts) * self.rate
        return shifts[self._row_owners()] + self._range(len(self._owners) * self.rate)

    def _layout(self, size: int) -> _Layout:
        if (self.rate, size) not in self._layouts:
            rows, tail_rows = len(self._owners) * self.rate, self._size * size
            window_starts = self._range(rows).add_(self._row_owners(), alpha=size)
            tails = self._range(tail_rows).view(-1, size) + self._firsts[:, None] * self.rate
            order = tails.new_zeros(bucket(tail_rows + rows, 8))
            order[size:][window_starts] = self._range(rows)
            new_tails = tails.add(self._counts[:, None], alpha=self.rate).flatten()
            self._layouts[self.rate, size] = _Layout(order, tails, window_starts, new_tails)
        return self._layouts[self.rate, size]

    def with_tails(self, x: Tensor, size: int, pad: Pad | None = None) -> tuple[Tensor, Tensor]:
        """Put before each chunk the `size` rows that came before it. Spare rows end the result.

        Also give, for each row of `x`, the index of the row that is `size` before it.
        """
        layout, taken = self._layout(size), sum(tail.shape[1] for tail in self._new)
        if self._old is None:
            tails = x.new_zeros(self._size, size, x.shape[1])
        else:
            tails = self._old[:, taken : taken + size * x.shape[1]].view(self._size, size, -1)
        if pad:
            opening = x[self._firsts[:, None] * self.rate + pad(self._range(size, 0, -1))]
            tails = torch.where((self._starts == 0)[:, None, None], opening, tails)
        rows = x.index_select(0, layout.order)
        rows[layout.tails] = tails
        self._new.append(rows.index_select(0, layout.new_tails).view(self._size, -1))
        return rows, layout.window_starts

    def windows(self, x: Tensor, taps: int) -> Tensor:
        """Give the rows that each row sees, as `[rows, channels, taps]`."""
        rows, starts = self.with_tails(x, taps - 1)
        return rows.unfold(0, taps, 1).index_select(0, starts)

    def ring(
        self, owner: Hashable, new_cache: Callable[[int], Tensor], pages: int
    ) -> tuple[Rows, Tensor]:
        """Give the rows and the cache for a transformer whose streams each have `pages`."""
        tables = self._slots[:, None] * pages + self._range(pages)
        rows = Rows(self.positions(), tables, self._row_owners(), self._width * self.rate)
        return rows, self._pool.ring(owner, new_cache, pages)

    def save_tails(self) -> None:
        if self._new:
            self._pool.write_tails(self._writes, torch.cat(self._new, 1))


class CausalConv:
    def __init__(
        self, weight: Tensor, bias: Tensor, dilation: int = 1, pad: Pad | None = None
    ) -> None:
        self._out, self._context, self._pad = len(bias), dilation * (weight.shape[2] - 1), pad
        extra = round_up(self._out, 32) - self._out if self._out == 1 else 0  # to suit the kernels
        self._conv = make_conv(
            F.pad(weight, (0, 0, 0, 0, 0, extra)), F.pad(bias, (0, extra)), dilation
        )

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        if not self._context:
            return self._conv(x)[:, : self._out]
        rows, starts = chunks.with_tails(x, self._context, self._pad)
        rows = self._conv(rows)  # which frees its input
        return rows[self._conv.reach :].index_select(0, starts)[:, : self._out]


class CausalUpsample:
    """A transposed convolution trimmed on the right, as a plain one with `stride` rows in each."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int) -> None:
        """`weight` is `[in, out, a multiple of stride]`."""
        size, out, _ = weight.shape
        weight = weight.reshape(size, out, -1, stride).flip(2).permute(3, 1, 0, 2)
        self._conv = CausalConv(weight.reshape(stride * out, size, -1), bias.repeat(stride))
        self._stride = stride

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        y = self._conv(x, chunks)
        chunks.rate *= self._stride
        return y.reshape(len(x) * self._stride, -1)
