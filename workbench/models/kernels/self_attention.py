"""An encoder's attention on a CPU, in `self_attention.c`."""

import ctypes
from collections.abc import Sequence
from functools import cache

from torch import Tensor

from workbench.models.kernels import native
from workbench.models.kernels.arguments import checked, checked_spans, workspace


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := native.library(instructions):
        loaded.self_attend.argtypes = [*[ctypes.c_void_p] * 5, *[ctypes.c_int64] * 4, ctypes.c_int]
    return native.if_right(loaded, _is_right)


def _is_right(kernel: ctypes.CDLL) -> bool:
    """With one offset, a learned key and value count only for a row's attention to itself."""
    qkv, nearby = native.case(37, 96) / 2, native.case(2, 1, 32)
    (queries, keys, values), (key, value) = qkv.chunk(3, 1), nearby[:, 0]
    shares = (queries @ keys.T + (queries @ key).diag()).softmax(1)
    expected = shares @ values + shares.diag()[:, None] * value
    return native.agrees("self-attention", _run(kernel, qkv, [range(37)], 32, nearby), expected)


def self_attend(
    qkv: Tensor, spans: Sequence[range], size: int, nearby: Tensor | None = None
) -> Tensor | None:
    """Attend within each span of `[rows, 3 * heads * size]`. None if it does not suit the kernel.

    The queries have been scaled. `nearby` is `[2, offsets, size]`: learned keys and values for the
    offsets around each row. Rows outside the spans give zeros.
    """
    if not (qkv.is_cpu and size % 32 == 0 and (kernel := library())):
        return None
    nearby = qkv.new_empty(2, 0, size) if nearby is None else nearby
    most = max(map(len, spans)) + nearby.shape[1] + 64
    fits = most * (2 * size + 32) <= kernel.workspace_floats()
    return _run(kernel, qkv, spans, size, nearby) if fits else None


def _run(
    kernel: ctypes.CDLL, qkv: Tensor, spans: Sequence[range], size: int, nearby: Tensor
) -> Tensor:
    rows, heads, offsets = len(qkv), qkv.shape[1] // (3 * size), nearby.shape[1]
    qkv = checked(qkv, (rows, 3 * heads * size))
    nearby, y = checked(nearby, (2, offsets, size)), qkv.new_zeros(rows, heads * size)
    (memory, threads), edges = workspace(kernel), checked_spans(spans, rows)
    pointers = qkv.data_ptr(), nearby.data_ptr(), y.data_ptr(), edges, memory
    kernel.self_attend(*pointers, len(spans), heads, size, offsets, threads)
    return y
