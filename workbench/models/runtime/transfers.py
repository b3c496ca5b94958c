"""Moves a step's arrays to the device and back, in one copy each way, through pinned memory."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
_ALIGNMENT = 64  # bytes


def _starts(arrays: Sequence[Array]) -> list[int]:
    return [0, *accumulate(array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays)]


def packed_bytes(arrays: Sequence[Array]) -> int:
    return _starts(arrays)[-1]


def pack(arrays: Sequence[Array]) -> Tensor:
    """Lay arrays end to end. torch reuses the pinned block only once its copy has been made."""
    *starts, size = _starts(arrays)
    pinned = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    memory = pinned.numpy()
    for array, start in zip(arrays, starts, strict=True):
        np.ndarray(array.shape, array.dtype, memory, start)[...] = array
    return pinned


def unpack(packed: Tensor, arrays: Sequence[Array]) -> list[Tensor]:
    """Give views of the bytes that `pack` made from those arrays."""
    return [
        packed[start : start + a.nbytes].view(getattr(torch, a.dtype.name)).view(a.shape)
        for a, start in zip(arrays, _starts(arrays), strict=False)
    ]


def upload(arrays: Sequence[Array], device: torch.device) -> list[Tensor]:
    """It does not wait for the device. On a CPU the tensors share the arrays' memory."""
    if device.type == "cpu":
        return [torch.from_numpy(array) for array in arrays]
    return unpack(pack(arrays).to(device, non_blocking=True), arrays)


class Download:
    """Tensors on their way to the host. The host is free until it calls `wait`."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        """There is at least one, and numpy has their dtypes."""
        self._done: torch.cuda.Event | None = None
        if tensors[0].is_cpu:
            self._arrays = [tensor.numpy() for tensor in tensors]
            return
        flat = [t.contiguous().as_strided((t.numel(),), (1,)).view(torch.uint8) for t in tensors]
        joined = torch.cat(flat) if len(flat) > 1 else flat[0]
        pinned = torch.empty(len(joined), dtype=torch.uint8, pin_memory=True)
        pinned.copy_(joined, non_blocking=True)
        self._done = torch.cuda.Event()  # type: ignore[no-untyped-call]
        self._done.record(torch.cuda.current_stream(joined.device))
        memory, starts = pinned.numpy(), accumulate(map(len, flat), initial=0)
        self._arrays = [
            np.ndarray(tensor.shape, str(tensor.dtype).removeprefix("torch."), memory, start)
            for tensor, start in zip(tensors, starts, strict=False)
        ]

    def wait(self) -> list[Array]:
        """Other threads run meanwhile."""
        if self._done is None:
            return self._arrays
        self._done.synchronize()
        return [array.copy() for array in self._arrays]  # or they would hold the pinned block
