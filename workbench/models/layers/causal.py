"""Causal convolutions on concatenated chunks. With each stream's tails, they equal a whole pass."""

from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.conv import make_conv
from workbench.models.layers.packing import bucket, round_up

Tails = tuple[Tensor, ...]  # the latest input of each convolution; none at the start


class ChunkBatch:
    """One pass over a batch of chunks. Each layer in turn takes its old tail and leaves a new."""

    def __init__(self, old: list[Tails], lengths: list[int]) -> None:
        self._old, self.lengths = old, lengths
        self.tails: list[list[Tensor]] = [[] for _ in old]

    def with_tails(self, x: Tensor, size: int) -> list[Tensor]:
        members = []
        for old, new, chunk in zip(
            self._old, self.tails, torch.split(x, self.lengths), strict=True
        ):
            tail = old[len(new)] if old else x.new_zeros(size, x.shape[1])
            members.append(torch.cat([tail, chunk]))
            new.append(members[-1][-size:].clone())
        return members


class CausalConv:
    def __init__(self, weight: Tensor, bias: Tensor, dilation: int = 1) -> None:
        self._out, self._context = len(bias), dilation * (weight.shape[2] - 1)
        extra = round_up(self._out, 32) - self._out if self._out == 1 else 0  # to suit the kernels
        self._conv = make_conv(
            F.pad(weight, (0, 0, 0, 0, 0, extra)), F.pad(bias, (0, extra)), dilation
        )

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        members = chunks.with_tails(x, self._context)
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
        chunks.lengths = [length * self._stride for length in chunks.lengths]
        return y.reshape(len(x) * self._stride, -1)
