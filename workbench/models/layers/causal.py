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
_ROWS_MULTIPLE = 4  # so that shapes repeat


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
        self.gap = 0  # spare rows before each chunk, which it multiplies too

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

    def _old_tails(self, x: Tensor, size: int) -> Tensor:
        """Give the next layer's, as `[chunks, size, channels]`."""
        if self._old is None:
            return x.new_zeros(self._size, size, x.shape[1])
        taken = sum(tail.shape[1] for tail in self._new)
        return self._old[:, taken : taken + size * x.shape[1]].view(self._size, size, -1)

    def open_gaps(self, x: Tensor, gap: int) -> Tensor:
        """Put `gap` spare rows before each chunk. Until `close_gaps`, `fill_gaps` puts tails there.

        That saves two copies of each layer's input, which counts in layers with few channels.
        """
        self.gap = gap
        rows = round_up(len(x) + self._size * gap, _ROWS_MULTIPLE)
        return x.index_select(0, self._layout(gap).order[:rows])

    def fill_gaps(self, x: Tensor, size: int) -> Tensor:
        """Write into `x`, before each chunk, the `size` rows that came before it."""
        ends = self._range(1, self._size + 1).mul_(self.gap).add_(self._firsts, alpha=self.rate)
        tails = ends[:, None] + self._range(-size, 0)
        x[tails] = self._old_tails(x, size)
        self._new.append(x[tails.add(self._counts[:, None], alpha=self.rate)].view(self._size, -1))
        return x

    def close_gaps(self, x: Tensor) -> Tensor:
        gap, self.gap = self.gap, 0
        rows = self._range(gap, gap + len(self._owners) * self.rate)
        return x.index_select(0, rows.add_(self._row_owners(), alpha=gap))

    def with_tails(self, x: Tensor, size: int, pad: Pad | None = None) -> tuple[Tensor, Tensor]:
        """Put before each chunk the `size` rows that came before it. Spare rows end the result.

        Also give, for each row of `x`, the index of the row that is `size` before it.
        """
        layout, tails = self._layout(size), self._old_tails(x, size)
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
    """A convolution whose weight is `[out, in, taps]`, and which sees no later row."""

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

    def in_gaps(self, x: Tensor, chunks: ChunkBatch) -> tuple[Tensor, int]:
        """Run on rows with open gaps, which it overwrites.

        The result leaves out some first rows, which are in a gap. Give their number too.
        """
        skipped = self._context - self._conv.reach
        y = self._conv(chunks.fill_gaps(x, self._context) if self._context else x)
        return y[: len(x) - skipped, : self._out], skipped


class CausalUpsample:
    """A transposed convolution trimmed on the right, as a plain one with `stride` rows in each."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int) -> None:
        """`weight` is `[in, out, a multiple of stride]`."""
        size, out, _ = weight.shape
        weight = weight.reshape(size, out, -1, stride).flip(2).permute(3, 1, 0, 2)
        self._conv = CausalConv(weight.reshape(stride * out, size, -1), bias.repeat(stride))
        self._stride = stride

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        """With open gaps, it must have at most twice as many taps as its stride."""
        y = self._conv.in_gaps(x, chunks)[0] if chunks.gap else self._conv(x, chunks)
        chunks.rate, chunks.gap = chunks.rate * self._stride, chunks.gap * self._stride
        return y.reshape(len(x) * self._stride, -1)
