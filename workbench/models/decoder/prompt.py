"""A prompt as rows of ids, which stay on the host until a step embeds them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from workbench.models.kernels.attention import PAGE

Ids = NDArray[np.int64]
NO_ID = -1  # its embedding is zero
# A voice's number is never used again, as its address would be once it was freed.
_voice_numbers: Any = WeakTensorKeyDictionary()
_numbers = count()


def id_rows(columns: int, tokens: Sequence[int]) -> Ids:
    """Give a row for each token, which is in the first column."""
    ids = np.full((len(tokens), columns), NO_ID)
    ids[:, 0] = tokens
    return ids


def floats_as_ids(values: NDArray[np.float32]) -> Ids:
    """Give the bits of each two floats as one id, for a model whose frames are vectors."""
    return np.ascontiguousarray(values).view(np.int64)


def ids_as_floats(ids: Tensor) -> Tensor:
    """Undo `floats_as_ids`, on the device."""
    return ids.contiguous().view(torch.float32)


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    return table[ids].masked_fill((ids < 0)[..., None], 0)


def lookup_each(tables: Tensor, ids: Tensor) -> Tensor:
    """Look each column of `[rows, tables]` up in its own table, of `[tables, size, hidden]`."""
    rows = tables[torch.arange(len(tables), device=ids.device), ids]
    return rows.masked_fill((ids < 0)[..., None], 0)


@dataclass(frozen=True, slots=True)
class Prompt:
    """What a sequence starts with. Sequences that start alike share those pages of the KV pool."""

    ids: Ids  # [rows, columns], as the family embeds them. The last row is the first step's input
    voice: Tensor | None = None  # [any, hidden]: added to some rows before the last
    voice_row: int = 0  # the first of those
    shared_rows: int = 0  # so many of its first rows hold nothing of this request's text
    # [layers, 2, rows, heads, size]: the keys and values of its first rows, for a voice that is
    # kept so. Those rows are never run, and their ids are not read.
    cached: Tensor | None = None

    @property
    def cached_rows(self) -> int:
        return 0 if self.cached is None else self.cached.shape[2]

    def voice_between(self, start: int, stop: int) -> tuple[int, Tensor] | None:
        """Give the part of the voice that lies in those rows, and the first row of that part."""
        if self.voice is None:
            return None
        first, last = max(start, self.voice_row), min(stop, self.voice_row + len(self.voice))
        if first >= last:
            return None
        return first, self.voice[first - self.voice_row : last - self.voice_row]

    def page_keys(self) -> list[bytes]:
        """Give a key for each whole page of the shared rows. It covers all the rows up to there."""
        digest, keys = hashlib.blake2b(digest_size=16), []
        if self.cached is not None:
            digest.update(f"{_voice_numbers.setdefault(self.cached, next(_numbers))}".encode())
        for stop in range(PAGE, min(self.shared_rows, len(self.ids) - 1) + 1, PAGE):
            digest.update(self.ids[stop - PAGE : stop].tobytes())
            if self.voice is not None and stop > self.voice_row:
                number = _voice_numbers.setdefault(self.voice, next(_numbers))
                digest.update(f"{number} at {self.voice_row}".encode())
            keys.append(digest.digest())
        return keys
