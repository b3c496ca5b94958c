"""Writes a paged cache and attends over it, in `attention.c` or in torch."""

import ctypes
from dataclasses import dataclass, field
from functools import cache, cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels import native
from workbench.models.kernels.arguments import checked
from workbench.models.kernels.norm import Norm

PAGE = 16  # positions


@dataclass(frozen=True)
class Rows:
    """Attention metadata for one pass. A sequence's rows lie together, in order of position.

    For fused kernels, rows at the end may repeat the row before them, to fill a graph.
    """

    positions: Tensor  # [rows]
    tables: Tensor  # [sequences, pages]; position `t` is on page `t // PAGE % pages`
    owners: Tensor | None = None  # [rows], ascending: each row's table. None if each has its own
    run: int = 1  # no sequence has more rows than this
    _rotation: list[Tensor] = field(default_factory=list, init=False)

    @cached_property
    def row_tables(self) -> Tensor:
        return self.tables if self.owners is None else self.tables[self.owners]

    @cached_property
    def slots(self) -> Tensor:
        """Each row's slot in the cache."""
        return _slots(self.row_tables, self.positions[:, None])[:, 0]

    @cached_property
    def highest_slot(self) -> int:
        return int(self.slots.max())

    @cached_property
    def grid(self) -> tuple[Tensor, Tensor]:
        """Give each sequence's last `run` rows as `[sequences, run]`, and each row's place there.

        A sequence with fewer rows starts with some of another's.
        """
        count, run, device = len(self.tables), self.run, self.tables.device
        rows = torch.arange(len(self.positions), device=device)
        owners = rows if self.owners is None else self.owners.contiguous()
        ends = torch.searchsorted(owners, torch.arange(count, device=device), right=True)
        grid = (ends[:, None] + torch.arange(-run, 0, device=device)).clamp(min=0)
        return grid, (owners + 1) * run + rows - ends[owners]

    def rotation(self, frequencies: Tensor, dtype: torch.dtype) -> list[Tensor]:
        """Give RoPE's cosines and signed sines, which all the layers of a pass share."""
        if not self._rotation:
            angles = self.positions[:, None, None] * frequencies
            sin = angles.sin()
            both = angles.cos().repeat(1, 1, 2), torch.cat([-sin, sin], 2)
            self._rotation.extend(x.to(dtype) for x in both)
        return self._rotation


def _slots(tables: Tensor, positions: Tensor) -> Tensor:
    return tables.gather(1, positions // PAGE % tables.shape[1]) * PAGE + positions % PAGE


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := native.library(instructions):
        loaded.attend.argtypes = [*[ctypes.c_void_p] * 6, *[ctypes.c_int64] * 6, ctypes.c_int]
        loaded.store.argtypes = [*[ctypes.c_void_p] * 7, *[ctypes.c_int64] * 4]
    return native.if_right(loaded, _is_right)


def _is_right(kernel: ctypes.CDLL) -> bool:
    with torch.device("cpu"):
        rows = Rows(torch.tensor([3, 45]), torch.tensor([[1, 0, 0], [3, 0, 2]]))
    queries, (keys, values) = native.case(2, 2, 3, 32), native.case(2, 4 * PAGE, 2, 32)
    expected = _gathered(queries[:, None], keys, values, rows.positions, rows.tables, 40)[:, 0]
    found = _in_place(kernel, queries, keys, values, rows, 40)
    heads, frequencies = native.case(2, 10, 32), native.case(16)
    stored, wanted = (torch.stack([keys, values]) for _ in range(2))
    rotated = _store_in_c(kernel, heads, frequencies, rows, *stored)
    plain = _store_in_torch(heads, None, frequencies, rows, *wanted)
    pairs = (found, expected), (rotated, plain), (stored, wanted)
    return all(native.agrees("attention", *pair) for pair in pairs)


def store(
    heads: Tensor,
    norm: Norm | None,
    frequencies: Tensor | None,
    rows: Rows,
    keys: Tensor,
    values: Tensor,
) -> Tensor:
    """See `Kernels.store`."""
    suits = keys.is_cpu and keys.dtype == torch.float32 and keys.shape[2] % 32 == 0
    suits = suits and keys.is_contiguous() and values.is_contiguous()
    if suits and norm is None and frequencies is not None and (kernel := library()):
        return _store_in_c(kernel, heads, frequencies, rows, keys, values)
    return _store_in_torch(heads, norm, frequencies, rows, keys, values)


def _store_in_torch(
    heads: Tensor,
    norm: Norm | None,
    frequencies: Tensor | None,
    rows: Rows,
    keys: Tensor,
    values: Tensor,
) -> Tensor:
    _, count, size = keys.shape
    qk = norm(heads[:, :-count]) if norm else heads[:, :-count]
    if frequencies is not None:
        cos, sin = rows.rotation(frequencies, qk.dtype)
        qk = torch.addcmul(qk * cos, qk.roll(size // 2, 2), sin)
    keys[rows.slots], values[rows.slots] = qk[:, -count:], heads[:, -count:]
    return qk[:, :-count].view(len(qk), count, -1, size)


def _store_in_c(
    kernel: ctypes.CDLL,
    heads: Tensor,
    frequencies: Tensor,
    rows: Rows,
    keys: Tensor,
    values: Tensor,
) -> Tensor:
    (slots, count, size), (length, total, _) = keys.shape, heads.shape
    if rows.highest_slot >= slots or values.shape != keys.shape or len(rows.slots) != length:
        raise ValueError("rows were given slots that the cache does not have")
    cos, sin = (checked(x, (length, 1, size)) for x in rows.rotation(frequencies, keys.dtype))
    queries = heads.new_empty(length, count, total // count - 2, size)
    given = checked(heads, (length, count * (queries.shape[2] + 2), size))
    tensors = given, cos, sin, rows.slots.contiguous(), queries, keys, values
    kernel.store(*(t.data_ptr() for t in tensors), length, total - 2 * count, count, size)
    return queries


def attend(queries: Tensor, keys: Tensor, values: Tensor, rows: Rows, window: int | None) -> Tensor:
    """From queries `[rows, heads, group, size]`, and keys and values `[slots, heads, size]`."""
    window, (_, _, group, size) = window or 2**62, queries.shape
    suits = keys.is_cpu and keys.dtype == torch.float32 and group <= 16 and size % 16 == 0
    if suits and (kernel := library()):
        return _in_place(kernel, queries, keys, values, rows, window)
    if rows.owners is None:
        return _gathered(queries[:, None], keys, values, rows.positions, rows.tables, window)[:, 0]
    grid, places = rows.grid
    out = _gathered(queries[grid], keys, values, rows.positions[grid[:, -1]], rows.tables, window)
    return out.flatten(0, 1)[places]


def _in_place(
    kernel: ctypes.CDLL, queries: Tensor, keys: Tensor, values: Tensor, rows: Rows, window: int
) -> Tensor:
    out = queries.new_empty(queries.shape)
    given = queries, keys, values, rows.positions, rows.row_tables, out
    tensors = [tensor.contiguous() for tensor in given]
    sizes = (*queries.shape, rows.tables.shape[1], window)
    kernel.attend(*(t.data_ptr() for t in tensors), *sizes, torch.get_num_threads())
    return out


def _gathered(
    queries: Tensor, keys: Tensor, values: Tensor, last: Tensor, tables: Tensor, window: int
) -> Tensor:
    """`[sequences, run, ...]` queries that end at the positions `last`. It copies their caches."""
    count, run, heads, group, size = queries.shape
    back = torch.arange(min(window + run - 1, tables.shape[1] * PAGE), device=keys.device)
    seen = last[:, None] - back
    # Masked positions read the sequence's first slot, since unwritten slots may hold NaN.
    slots = _slots(tables, seen.clamp(min=0))
    ages = back - torch.arange(run - 1, -1, -1, device=keys.device)[:, None]
    mask = (seen >= 0)[:, None] & (ages >= 0) & (ages < window)
    out = F.scaled_dot_product_attention(
        queries.permute(0, 2, 1, 3, 4).reshape(count, heads, run * group, size),
        keys[slots].transpose(1, 2),
        values[slots].transpose(1, 2),
        mask.repeat_interleave(group, 1)[:, None],
    )
    return out.view(count, heads, run, group, size).transpose(1, 2)
