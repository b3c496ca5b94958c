"""The float32 CPU convolution in `winograd.c`: its matrices, and the call into it."""

import ctypes
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels import native

_MAX_CHANNELS = 16384
# Points near one, paired with their reciprocals, keep the transforms well conditioned.
_POINTS = (1, 2, 1 / 2, 3 / 4, 4 / 3, 1 / 4, 4)


class _CLayer(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernels", "spread", "gather", "bias")),
        *((name, ctypes.c_int64) for name in ("in", "out", "span", "tile", "dilation", "reach")),
        ("is_half", ctypes.c_int64),
    )


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := native.library(instructions):
        pointers, rows = [ctypes.c_void_p] * 5, [ctypes.c_int64] * 2
        loaded.convolve.argtypes = [*pointers, *rows, ctypes.c_float, ctypes.c_int]
    return native.checked(loaded, _is_right)


def _is_right(kernel: ctypes.CDLL) -> bool:
    x, add, bias = native.case(61, 32), native.case(61, 64), native.case(64)
    weights = [native.case(64, 32, taps) for taps in (1, 3, 5, 11)]
    found, expected = [], []
    for weight in (*weights, weights[0].bfloat16().float()):
        layer = WinogradConv(kernel, weight, bias, 2)
        found.append(layer(x, 0.1, add))
        signal = F.leaky_relu(x, 0.1).T.double()
        expected.append(F.conv1d(signal, weight.double(), bias.double(), 1, layer.reach, 2).T + add)
    return native.agrees("convolution", torch.cat(found), torch.cat(expected))


def suits(weight: Tensor) -> bool:
    out, channels, taps = weight.shape
    fits = out % 32 == 0 and channels % 16 == 0 and channels <= _MAX_CHANNELS and taps <= 11
    return fits and weight.is_cpu and weight.dtype == torch.float32


def _choose_span(weight: Tensor) -> int:
    """A longer span needs fewer products, but larger kernels, and it rounds worse."""
    out, channels, taps = weight.shape
    if taps == 1:
        return 1
    if taps > 7 or (taps == 7 and channels >= 128):
        return 16
    # With short inputs, reading the kernels is the main cost.
    if taps <= 3 and out * channels > 128 * 512:
        return 4
    return 8 if taps <= 3 else 12


@cache
def _matrices(span: int, taps: int) -> tuple[Tensor, Tensor, Tensor]:
    """The transforms of the input, the kernel and the output."""
    if span == 1:
        return torch.ones(1, 1), torch.ones(1, 1, dtype=torch.float64), torch.ones(1, 1)
    points = [sign * point for point in _POINTS[: span // 2 - 1] for sign in (1, -1)]

    def evaluate(terms: int) -> Tensor:  # [span, terms]: a polynomial at 0, infinity and `points`
        ends = np.eye(terms)[[0, -1]]
        return torch.from_numpy(np.vstack([ends, np.vander(points, terms, increasing=True)]))

    spread, gather = evaluate(span).inverse().T, evaluate(span - taps + 1).T
    return spread.float().contiguous(), evaluate(taps), gather.float().contiguous()


class WinogradConv:
    def __init__(self, kernel: ctypes.CDLL, weight: Tensor, bias: Tensor, dilation: int) -> None:
        self._out, self._in, taps = weight.shape
        self.reach = dilation * (taps // 2)
        self._extra_rows = 2 * self.reach - dilation * (taps - 1)
        span, width = _choose_span(weight), kernel.panel_width()
        spread, evaluate, gather = _matrices(span, taps)
        panels = weight.reshape(-1, width, self._in, taps)
        # Most checkpoints are bfloat16. Keeping them so gives the same sums and halves the reads.
        is_half = taps == 1 and torch.equal(weight.bfloat16().float(), weight)
        if is_half:
            kernels = panels.bfloat16().reshape(-1, 2, width // 2, self._in).permute(0, 3, 2, 1)
        elif taps == 1:
            kernels = panels.permute(0, 3, 2, 1)
        else:
            kernels = torch.einsum("st,pwit->psiw", evaluate, panels.double()).float()
        kernels = kernels.contiguous()
        self._tensors = (kernels, spread, gather, bias.contiguous())  # alive for as long as _layer
        sizes = (self._in, self._out, span, len(gather), dilation, self.reach, is_half)
        self._layer = _CLayer(*(tensor.data_ptr() for tensor in self._tensors), *sizes)
        self._convolve = kernel.convolve

    def __call__(
        self, x: Tensor, slope: float = 1.0, add: Tensor | None = None, onto: Tensor | None = None
    ) -> Tensor:
        shape = (x.shape[0] + self._extra_rows, self._out)
        x = _checked(x, (x.shape[0], self._in))
        add = None if add is None else _checked(add, shape)
        y = x.new_empty(shape) if onto is None else _checked(onto, shape)
        if self._convolve(
            ctypes.addressof(self._layer),
            x.data_ptr(),
            None if add is None else add.data_ptr(),
            None if onto is None else y.data_ptr(),
            y.data_ptr(),
            x.shape[0],
            shape[0],
            slope,
            torch.get_num_threads(),
        ):
            raise MemoryError("no memory for a convolution's working space")
        return y


def _checked(x: Tensor, shape: tuple[int, int]) -> Tensor:
    """Check a tensor before C reads it, since the shapes come from a model file."""
    if x.shape != shape or x.dtype != torch.float32:
        raise ValueError(f"a convolution expected float32 {shape}, not {x.dtype} {tuple(x.shape)}")
    return x.contiguous()
