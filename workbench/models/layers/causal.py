"""Causal layers on concatenated chunks. With each stream's state, they equal a whole pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.conv import make_conv
from workbench.models.layers.packing import bucket, round_up

Tails = tuple[Tensor, ...]  # each layer's latest input or KV cache; none at the start
Pad = Callable[[Tensor, int], Tensor]  # makes that many rows to go before a stream's first chunk


def _zeros(x: Tensor, size: int) -> Tensor:
    return x.new_zeros(size, x.shape[1])


@dataclass(frozen=True, slots=True)
class CodecState:
    """One stream's state between two chunks."""

    frames: int = 0
    tails: Tails = ()

    @property
    def nbytes(self) -> int:
        return sum(tail.nbytes for tail in self.tails)


class ChunkBatch:
    """One pass over a batch of chunks. Each layer in turn takes its old tail and leaves a new."""

    def __init__(self, chunks: Sequence[Tensor], states: Sequence[CodecState | None]) -> None:
        """Each chunk has a row for each frame. A stream's state is None at first."""
        self._frames, self._old = [*map(len, chunks)], [state or CodecState() for state in states]
        self._new: list[list[Tensor]] = [[] for _ in states]
        self.rate = 1  # rows for each frame. A layer that upsamples multiplies it

    @property
    def lengths(self) -> list[int]:
        return [frames * self.rate for frames in self._frames]

    @property
    def starts(self) -> list[int]:
        """The position of each chunk's first row in its stream."""
        return [state.frames * self.rate for state in self._old]

    def with_tails(self, x: Tensor, size: int, pad: Pad = _zeros) -> list[Tensor]:
        """Give each chunk's rows, after the `size` rows that came before them."""
        members = []
        for old, new, chunk in zip(self._old, self._new, torch.split(x, self.lengths), strict=True):
            tail = old.tails[len(new)] if old.tails else pad(chunk, size)
            members.append(torch.cat([tail, chunk]))
            new.append(members[-1][-size:].clone())
        return members

    def runs(
        self, new_ring: Callable[[int], Tensor], max_frames: int
    ) -> list[tuple[int, int, Tensor]]:
        """Give the runs of `Backbone.forward_chunks`. Its ring is a tail that changes in place."""
        for old, new in zip(self._old, self._new, strict=True):
            new.append(old.tails[len(new)] if old.tails else new_ring(max_frames * self.rate))
        return [*zip(self.starts, self.lengths, (new[-1] for new in self._new), strict=True)]

    def finish(self, x: Tensor) -> tuple[list[Tensor], list[CodecState]]:
        """Give each stream's part of the last layer's output, flattened, and its next state."""
        parts = zip(self._old, self._frames, self._new, strict=True)
        states = [CodecState(old.frames + frames, tuple(new)) for old, frames, new in parts]
        return [rows.flatten() for rows in torch.split(x, self.lengths)], states


class CausalConv:
    def __init__(self, weight: Tensor, bias: Tensor, dilation: int = 1, pad: Pad = _zeros) -> None:
        self._out, self._context, self._pad = len(bias), dilation * (weight.shape[2] - 1), pad
        extra = round_up(self._out, 32) - self._out if self._out == 1 else 0  # to suit the kernels
        self._conv = make_conv(
            F.pad(weight, (0, 0, 0, 0, 0, extra)), F.pad(bias, (0, extra)), dilation
        )

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        members = chunks.with_tails(x, self._context, self._pad)
        starts = [0, *accumulate(map(len, members))]
        y = self._conv(
            torch.cat([*members, x.new_zeros(bucket(starts[-1], 8) - starts[-1], x.shape[1])])
        )
        pairs = zip(starts, chunks.lengths, strict=False)
        return torch.cat(
            [y.narrow(0, start + self._conv.reach, n)[:, : self._out] for start, n in pairs]
        )


class CausalUpsample:
    """A transposed convolution trimmed on the right, as a plain one with `stride` rows in each."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int) -> None:
        """`weight` is `[in, out, a multiple of stride]`."""
        size, out, _ = weight.shape
        weight = weight.reshape(size, out, -1, stride).flip(2).permute(3, 1, 0, 2)
        weight, bias = weight.reshape(stride * out, size, -1), bias.repeat(stride)
        self._conv = CausalConv(weight, bias) if weight.shape[2] > 1 else make_conv(weight, bias)
        self._stride = stride

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        y = self._conv(x, chunks) if isinstance(self._conv, CausalConv) else self._conv(x)
        chunks.rate *= self._stride
        return y.reshape(len(x) * self._stride, -1)
