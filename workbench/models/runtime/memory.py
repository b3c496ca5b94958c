"""How much memory a device has, and how much is in use."""

import ctypes
import math
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import psutil
import torch

from workbench.container import memory_limits

# Held while a CUDA graph is captured. A second capture, or freeing cached blocks, would break it.
CAPTURE_LOCK = threading.RLock()
_TRIM_CHECK_S, _TRIM_SLACK_BYTES = 0.25, 32 << 20
_OUT_OF_MEMORY = (
    "allocate memory",
    "not enough memory",
    "out of memory",
    "bad_alloc",
    "ALLOC_FAIL",
)


@dataclass(frozen=True, slots=True)
class Memory:
    """On a GPU, what torch holds on it. On a CPU, the process's resident RAM."""

    kind: Literal["gpu", "ram"]
    allocated_bytes: int
    reserved_bytes: int | None  # by torch's allocator; a GPU only
    total_bytes: int  # of RAM, no more than the container allows
    simulated: str = ""  # if it is no reading: the device, and "calibrated" or "estimated"


_last_resident_bytes = 0


def _resident_bytes() -> int:
    """Give the last reading if the process has no file handle left for a new one."""
    global _last_resident_bytes
    with suppress(OSError):
        _last_resident_bytes = psutil.Process().memory_info().rss
    return _last_resident_bytes


def read_memory(device: str) -> Memory:
    if device == "cpu":
        return Memory("ram", _resident_bytes(), None, _total_ram_bytes())
    return Memory(
        "gpu",
        torch.cuda.memory_allocated(device),
        torch.cuda.memory_reserved(device),
        torch.cuda.get_device_properties(device).total_memory,
    )


def free_bytes(device: str) -> int:
    """What neither this process nor any other has taken."""
    if device != "cpu":
        return torch.cuda.mem_get_info(device)[0]
    return min(
        [psutil.virtual_memory().available, *(most - used for most, used in memory_limits())]
    )


@cache
def _total_ram_bytes() -> int:
    return min([psutil.virtual_memory().total, *(most for most, _ in memory_limits())])


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(words in str(error) for words in _OUT_OF_MEMORY)
    )


def give_back_memory() -> None:
    """Ask the allocators to return freed memory to the system."""
    with CAPTURE_LOCK, suppress(RuntimeError):  # a GPU that has failed refuses
        torch.cuda.empty_cache()
    with suppress(OSError, AttributeError, TypeError):  # glibc only
        ctypes.CDLL(None).malloc_trim(0)


def keep_heap_between_steps() -> None:
    """Free one large block, so that glibc stops unmapping memory between steps.

    glibc keeps twice the largest block that was ever freed, up to 64 MB. With less, each step
    faults its tensors' pages in again, which costs Piper a sixth of its time.
    """
    np.empty(31 << 20, np.uint8)


class HeapTrimmer:
    """Trims the heap when long-lived state has left holes in it, which can double a step's size."""

    def __init__(self) -> None:
        self.working_bytes = math.inf  # that the heap may keep for the next step
        self._process, self._floor_bytes, self._due_s = psutil.Process(), math.inf, 0.0

    def after_step(self, now_s: float) -> None:
        if now_s < self._due_s:
            return
        self._due_s, held = now_s + _TRIM_CHECK_S, self._process.memory_info().rss
        if held > self._floor_bytes + self.working_bytes + _TRIM_SLACK_BYTES:
            give_back_memory()
            self._floor_bytes = self._process.memory_info().rss
        self._floor_bytes = min(self._floor_bytes, held)
