"""What the C kernels are given: checked tensors and rows, and working memory."""

import ctypes
import math
import threading
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_LINE = 64
_local = threading.local()


def large_tensor(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Give an empty tensor in numpy's memory, for which Linux is asked to use huge pages.

    Reading large weights then misses the TLB less often.
    """
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _LINE, np.uint8)
    return torch.from_numpy(memory[-memory.ctypes.data % _LINE :][:size]).view(dtype).view(*shape)


def workspace(kernel: ctypes.CDLL) -> tuple[int, int]:
    """Give the address of the calling thread's working memory, and how many threads may use it."""
    threads = torch.get_num_threads()
    if getattr(_local, "threads", 0) < threads:
        _local.memory = large_tensor((threads, kernel.workspace_floats()), torch.float32)
        _local.threads, _local.address = threads, _local.memory.data_ptr()
    return _local.address, threads


def checked(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Check a tensor before C reads it, since the shapes come from a model file."""
    if x.shape != shape or x.dtype != torch.float32:
        raise ValueError(f"a kernel expected float32 {shape}, not {x.dtype} {tuple(x.shape)}")
    return x.contiguous()


def checked_spans(spans: Sequence[range], rows: int) -> "ctypes.Array[ctypes.c_int64]":
    """Give each span's start and stop, for a tensor of that many rows."""
    if not all(0 <= span.start <= span.stop <= rows for span in spans):
        raise ValueError("a kernel was given rows that its tensors do not have")
    edges = [edge for span in spans for edge in (span.start, span.stop)]
    return (ctypes.c_int64 * len(edges))(*edges)
