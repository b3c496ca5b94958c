"""Activations on `[rows, channels]`, in `activations.c` or in torch."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels import native
from workbench.models.kernels.arguments import checked
from workbench.models.kernels.conv import filter_to_one

_LEAST_ROWS = 16  # of a waveform, for each thread


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := native.library(instructions):
        common: list[Any] = [*[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 2, ctypes.c_int]
        loaded.gate.argtypes = loaded.gelu.argtypes = loaded.elu.argtypes = common
        loaded.waveform.argtypes = [*common, ctypes.c_void_p, ctypes.c_int64]
    return native.if_right(loaded, _is_right)


def _is_right(kernel: ctypes.CDLL) -> bool:
    x, taps = 2 * native.case(40, 64), native.case(3, 64) / 16
    pairs = [
        (_run(kernel.gate, x, 32), _plain_gate(x.clone())),
        (_run(kernel.gelu, x, 64), F.gelu(x, approximate="tanh")),
        (_run(kernel.elu, x, 64), F.elu(x)),
        (_waveform(kernel, x, taps), _plain_waveform(x.clone(), taps)),
    ]
    return all(native.agrees("activation", *pair) for pair in pairs)


def _kernel_for(x: Tensor) -> ctypes.CDLL | None:
    return library() if x.is_cpu and x.dtype == torch.float32 and x.shape[1] % 32 == 0 else None


def _run(function: Callable[..., object], x: Tensor, width: int) -> Tensor:
    x, y = x.contiguous(), x.new_empty(x.shape[0], width)
    function(x.data_ptr(), y.data_ptr(), x.shape[0], width, torch.get_num_threads())
    return y


def gate(x: Tensor) -> Tensor:
    """Give `(sigmoid(a) - 1/2) * sigmoid(b)`, where `a` and `b` are the halves of each row.

    It may overwrite `x`.
    """
    return _run(kernel.gate, x, x.shape[1] // 2) if (kernel := _kernel_for(x)) else _plain_gate(x)


def _plain_gate(x: Tensor) -> Tensor:
    signal, share = x.sigmoid_().chunk(2, dim=1)
    return (signal - 0.5).mul_(share)


def tanh_gelu(x: Tensor) -> Tensor:
    """On a CPU, torch's GELU rounds differently with the number of threads, and this does not."""
    if not x.is_cpu or x.dtype != torch.float32:
        return F.gelu(x, approximate="tanh")
    if kernel := _kernel_for(x):
        return _run(kernel.gelu, x, x.shape[1])
    inner = x.square().mul_(0.044715 * 0.7978845608).add_(0.7978845608).mul_(x)
    return inner.tanh_().add_(1).mul_(x).mul_(0.5)


def elu(x: Tensor) -> Tensor:
    """`F.elu` on `[rows, channels]`, which is several times as fast on a CPU."""
    return _run(kernel.elu, x, x.shape[1]) if (kernel := _kernel_for(x)) else F.elu(x)


def waveform(x: Tensor, taps: Tensor) -> Tensor:
    """Run a vocoder's last layer: a leaky ReLU, a filter to one channel, and a tanh.

    `taps` is `[taps, channels]`. There is no padding, so the result is shorter than `x`, which it
    may overwrite.
    """
    if len(x) - len(taps) >= _LEAST_ROWS and (kernel := _kernel_for(x)):
        return _waveform(kernel, x, taps)
    return _plain_waveform(x, taps)


def _waveform(kernel: ctypes.CDLL, x: Tensor, taps: Tensor) -> Tensor:
    x, taps = x.contiguous(), checked(taps, (len(taps), x.shape[1]))
    y = x.new_empty(len(x) - len(taps) + 1)
    sizes = len(y), x.shape[1], min(torch.get_num_threads(), len(y) // _LEAST_ROWS)
    kernel.waveform(x.data_ptr(), y.data_ptr(), *sizes, taps.data_ptr(), len(taps))
    return y


def _plain_waveform(x: Tensor, taps: Tensor) -> Tensor:
    return filter_to_one(F.leaky_relu_(x).float(), taps).tanh_()
