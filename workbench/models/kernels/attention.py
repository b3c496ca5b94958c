"""Attention over a paged cache, in `attention.c` or in torch."""

import ctypes
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.build import load_library

PAGE = 16  # positions


@dataclass(frozen=True, slots=True)
class Rows:
    """Attention metadata for one pass: each row's position, and its sequence's page table."""

    positions: Tensor  # [rows]
    tables: Tensor  # [rows, pages]; position `t` is on page `t // PAGE % pages`
    runs: tuple[int, ...] = ()  # each sequence's number of rows; empty if each has one

    def slots(self, positions: Tensor) -> Tensor:
        """Give the cache slots of `[rows, any]` positions."""
        pages = self.tables.gather(1, positions // PAGE % self.tables.shape[1])
        return pages * PAGE + positions % PAGE


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := load_library(Path(__file__).with_suffix(".c"), instructions):
        loaded.attend.argtypes = [*[ctypes.c_void_p] * 6, *[ctypes.c_int64] * 6, ctypes.c_int]
    return loaded


class Attention:
    """From queries `[rows, heads, group, size]`, and keys and values `[slots, heads, size]`."""

    def __init__(self, group: int, size: int, window: int | None, like: Tensor) -> None:
        suits = like.is_cpu and like.dtype == torch.float32 and group <= 16 and size % 16 == 0
        self._kernel, self._window = library() if suits else None, window or 2**62

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, rows: Rows) -> Tensor:
        if self._kernel:
            queries = queries.contiguous()
            out = torch.empty_like(queries)
            tensors = [
                t.contiguous() for t in (queries, keys, values, rows.positions, rows.tables, out)
            ]
            sizes = (*queries.shape, rows.tables.shape[1], self._window)
            self._kernel.attend(*(t.data_ptr() for t in tensors), *sizes, torch.get_num_threads())
            return out
        if not rows.runs:
            return self._gathered(queries[:, None], keys, values, rows)[:, 0]
        parts, end = [], 0
        for run in rows.runs:
            end += run
            last = Rows(rows.positions[end - 1 : end], rows.tables[end - 1 : end])
            parts.append(self._gathered(queries[None, end - run : end], keys, values, last)[0])
        return torch.cat(parts)

    def _gathered(self, queries: Tensor, keys: Tensor, values: Tensor, rows: Rows) -> Tensor:
        """`[sequences, run, ...]` queries that end at `rows`. No shape depends on any value."""
        count, run, heads, group, size = queries.shape
        span = min(self._window + run - 1, rows.tables.shape[1] * PAGE)
        back = torch.arange(span, device=keys.device)
        seen = rows.positions[:, None] - back
        # Masked positions read the sequence's first slot, since unwritten slots may hold NaN.
        slots = rows.slots(seen.clamp(min=0))
        ages = back - torch.arange(run - 1, -1, -1, device=keys.device)[:, None]
        mask = (seen >= 0)[:, None] & (ages >= 0) & (ages < self._window)
        out = F.scaled_dot_product_attention(
            queries.permute(0, 2, 1, 3, 4).reshape(count, heads, run * group, size),
            keys[slots].transpose(1, 2),
            values[slots].transpose(1, 2),
            mask.repeat_interleave(group, 1)[:, None],
        )
        return out.view(count, heads, run, group, size).transpose(1, 2)
