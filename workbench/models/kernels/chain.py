"""The sum of some residual blocks in `chain.c`, which keeps their rows in a core's cache."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from workbench.models.kernels import native, winograd
from workbench.models.kernels.arguments import checked, workspace
from workbench.models.kernels.conv import Conv
from workbench.models.kernels.winograd import WinogradConv

_NOTHING, _INPUT, _OUTPUT, _INNER, *_BUFFERS = range(-1, 5)
_MAX_CHANNELS = 128  # wider layers' weights are better divided among the threads
_PIECE_FLOATS = 65536


class Member(NamedTuple):
    wanted: range  # of the output's rows, within `filled`
    filled: range  # other rows are padding, and count as zeros at every layer
    shift: int  # from a row of the output to that row of the input


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := winograd.library(instructions):
        pointers, sizes = [ctypes.c_void_p] * 5, [ctypes.c_int64] * 3
        loaded.run_chain.argtypes = [*pointers, *sizes, ctypes.c_float, ctypes.c_int]
    return native.if_right(loaded, _is_right)


def _is_right(kernel: ctypes.CDLL) -> bool:
    """Its layers have already proved themselves against torch."""
    conv, x = WinogradConv(kernel, native.case(32, 32, 3), native.case(32), 2), native.case(40, 32)
    chain = ResidualChain(kernel, [[(conv, conv)], [(conv,)]], 0.1)
    found = chain(x, [Member(range(40), range(40), 0)], 40)
    return native.agrees("residual", found, conv(conv(x, 0.1), 0.1) + conv(x, 0.1) + 2 * x)


def make_chain(blocks: Sequence[Sequence[Sequence[Conv]]], slope: float) -> "ResidualChain | None":
    """Each block has residual steps, of one convolution or two. None if they do not suit."""
    fast = [[[c for c in step if isinstance(c, WinogradConv)] for step in b] for b in blocks]
    if fast != [[*map(list, block)] for block in blocks] or not (kernel := library()):
        return None
    convs = [conv for block in fast for step in block for conv in step]
    widths = {width for conv in convs for width in (conv.in_channels, conv.out_channels)}
    if len(widths) > 1 or max(widths) > _MAX_CHANNELS or any(conv.extra_rows for conv in convs):
        return None
    chain = ResidualChain(kernel, fast, slope)
    return chain if chain.most_rows >= 2 * chain.reach else None  # see `_pieces`


class ResidualChain:
    def __init__(
        self, kernel: ctypes.CDLL, blocks: Sequence[Sequence[Sequence[WinogradConv]]], slope: float
    ) -> None:
        self._kernel, self._blocks, self._slope = kernel, blocks, slope
        self._channels = blocks[0][0][0].in_channels
        self.reach = max(sum(conv.reach for step in block for conv in step) for block in blocks)
        steps = [step for n, block in enumerate(blocks) for step in _steps(block, is_first=n == 0)]
        self._steps = np.array(steps, np.int64)
        held = kernel.chain_buffer_floats() // self._channels - 2 * self.reach
        self.most_rows = min(_PIECE_FLOATS // self._channels, held)

    def __call__(self, x: Tensor, members: Sequence[Member], rows: int) -> Tensor:
        """Give `[rows, channels]`, of which only the members' wanted rows are written."""
        x = checked(x, (len(x), self._channels))
        for wanted, filled, shift in members:
            is_inside = 0 <= filled.start <= wanted.start and wanted.stop <= filled.stop <= rows
            if not (is_inside and filled.start + shift >= 0 and filled.stop + shift <= len(x)):
                raise ValueError("a residual block was given rows that its tensors do not have")
        memory, threads = workspace(self._kernel)
        pieces = np.array([*self._pieces(members, threads)], np.int64)
        y = torch.empty(rows, self._channels, dtype=x.dtype, device=x.device)
        pointers = self._steps.ctypes.data, pieces.ctypes.data, x.data_ptr(), y.data_ptr(), memory
        sizes = len(self._steps), len(pieces), self.reach
        self._kernel.run_chain(*pointers, *sizes, self._slope, threads)
        return y

    def _pieces(self, members: Sequence[Member], threads: int) -> Iterator[tuple[int, ...]]:
        """Cut each member into equal pieces, the same number for each thread.

        None is shorter than its own context, unless the member is. So one may have twice `reach`.
        """
        for wanted, filled, shift in members:
            count = -(-len(wanted) // (self.most_rows * threads)) * threads
            count = max(1, min(count, len(wanted) // max(1, self.reach)))
            edges = (wanted.start + len(wanted) * n // count for n in range(count + 1))
            yield from ((*piece, filled.start, filled.stop, shift) for piece in pairwise(edges))


def _steps(block: Sequence[Sequence[WinogradConv]], is_first: bool) -> Iterator[tuple[int, ...]]:
    """List a block's convolutions as `chain.c`'s steps: layer, x, add, onto, y and margin."""
    margin, source = sum(conv.reach for step in block for conv in step), _INPUT
    for number, (*inner, last) in enumerate(block):
        x = source
        for conv in inner:
            margin -= conv.reach
            yield conv.address, x, _NOTHING, _NOTHING, _INNER, margin
            x = _INNER
        margin -= last.reach
        target = _OUTPUT if number == len(block) - 1 else _BUFFERS[number % 2]
        onto = _OUTPUT if target == _OUTPUT and not is_first else _NOTHING
        yield last.address, x, source, onto, target, margin
        source = target
