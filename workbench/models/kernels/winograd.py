"""The float32 CPU convolution in `winograd.c`: its weights' layout, and the call into it."""

import ctypes
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels import native
from workbench.models.kernels.arguments import checked, large_tensor, workspace
from workbench.models.kernels.toom_cook import matrices

_MAX_CHANNELS = 16384
_MAX_TILE = 40960  # channels times points, of which a thread's workspace must hold twelve


class _CLayer(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernels", "spread", "gather", "bias")),
        *((name, ctypes.c_int64) for name in ("in", "out", "span", "points", "tile")),
        *((name, ctypes.c_int64) for name in ("dilation", "reach", "is_half")),
    )


class _CCall(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("x", "add", "onto", "y")),
        *((name, ctypes.c_int64) for name in ("read_start", "read_stop", "start", "stop")),
        ("slope", ctypes.c_float),
        ("snake", ctypes.c_void_p),
    )


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := native.library(instructions):
        loaded.convolve.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_int]
    return native.if_right(loaded, _is_right)


def _is_right(kernel: ctypes.CDLL) -> bool:
    x, add, bias = native.case(61, 32), native.case(61, 64), native.case(64)
    weights = [native.case(64, 32, taps) for taps in (1, 3, 5, 7, 11)]
    found, expected = [], []
    for weight in (*weights, weights[0].bfloat16().float()):
        layer = WinogradConv(kernel, weight, bias, 2)
        found.append(layer(x, 0.1, add))
        signal = F.leaky_relu(x, 0.1).T.double()
        expected.append(F.conv1d(signal, weight.double(), bias.double(), 1, layer.reach, 2).T + add)
    layer, terms, y = WinogradConv(kernel, weights[1], bias, 1), native.case(4, 32), add.clone()
    layer.after_snake(x, terms, range(61), range(61), None, y, adds_to_y=True)
    u = x * terms[0] + terms[1]
    found.append(y)
    expected.append(layer(u + (terms[2] * u).sin().square() * terms[3], add=add))
    return native.agrees("convolution", torch.cat(found), torch.cat(expected))


def suits(weight: Tensor) -> bool:
    out, channels, taps = weight.shape
    fits = out % 32 == 0 and channels % 16 == 0 and channels <= _MAX_CHANNELS and taps <= 11
    fits = fits and weight.is_cpu and weight.dtype == torch.float32
    return fits and channels * len(matrices(_choose_span(weight), taps)[0]) <= _MAX_TILE


def _choose_span(weight: Tensor) -> int:
    """A longer span needs fewer products, but larger kernels, and it rounds worse."""
    out, channels, taps = weight.shape
    if taps == 1:
        return 1
    if taps > 7:
        return 24
    if taps == 7:
        return 16
    # The widest layers have short inputs, so reading the kernels is their main cost.
    if taps <= 3 and out * channels > (192 * 768 if taps == 3 else 128 * 512):
        return 4
    return 8 if taps <= 3 else 12


class WinogradConv:
    def __init__(self, kernel: ctypes.CDLL, weight: Tensor, bias: Tensor, dilation: int) -> None:
        self.kernel, (self.out_channels, self.in_channels, taps) = kernel, weight.shape
        self.reach = dilation * (taps // 2)
        self.extra_rows = 2 * self.reach - dilation * (taps - 1)
        span, width = _choose_span(weight), kernel.panel_width()
        spread, evaluate, gather = matrices(span, taps)
        panels = weight.reshape(-1, width, self.in_channels, taps).permute(0, 3, 2, 1)
        # Most checkpoints are bfloat16. Keeping them so gives the same sums and halves the reads.
        is_half = taps == 1 and torch.equal(weight.bfloat16().float(), weight)
        if taps == 1:
            panels = torch.unflatten(panels, 3, (2, -1)).mT if is_half else panels
            kernels = large_tensor(panels.shape, torch.bfloat16 if is_half else weight.dtype)
            kernels.copy_(panels)
        else:
            shape = len(panels), len(evaluate), self.in_channels * width
            kernels = large_tensor(shape, weight.dtype)
            for panel, transformed in zip(panels, kernels, strict=True):
                transformed.copy_(evaluate @ panel.double().flatten(1))
        self._tensors = (kernels, spread, gather, bias.contiguous())  # for _layer
        sizes = (self.in_channels, self.out_channels, span, len(spread), len(gather))
        pointers = (tensor.data_ptr() for tensor in self._tensors)
        self._layer = _CLayer(*pointers, *sizes, dilation, self.reach, is_half)
        self.address = ctypes.addressof(self._layer)
        # The rows of a tile wait in a ring, whose size is a power of two, in half of a workspace.
        self.takes_snake = 4 * span * dilation * self.in_channels <= kernel.workspace_floats()

    def __call__(
        self, x: Tensor, slope: float = 1.0, add: Tensor | None = None, onto: Tensor | None = None
    ) -> Tensor:
        rows = x.shape[0]
        shape = (rows + self.extra_rows, self.out_channels)
        x = checked(x, (rows, self.in_channels))
        add = None if add is None else checked(add, shape)
        y = x.new_empty(shape) if onto is None else checked(onto, shape)
        self._run(x, add, onto is not None, y, range(rows), range(shape[0]), slope)
        return y

    def after_snake(
        self,
        x: Tensor,
        snake: Tensor,
        written: range,
        filled: range,
        add: Tensor | None,
        y: Tensor,
        adds_to_y: bool,
    ) -> None:
        """Write some rows of `y`. It reads only the rows of `x` that those need, within `filled`.

        `snake` has four rows: the scale, the shift, alpha, and one over beta.
        """
        if not self.takes_snake:
            raise ValueError("a convolution is too wide to apply a Snake")
        rows = len(x)
        x, snake = checked(x, (rows, self.in_channels)), checked(snake, (4, self.in_channels))
        add = None if add is None else checked(add, (rows, self.out_channels))
        is_inside = 0 <= filled.start <= written.start <= written.stop <= filled.stop <= rows
        if not is_inside or checked(y, (rows, self.out_channels)) is not y:
            raise ValueError("a convolution was given rows that its tensors do not have")
        first, last = written.start - self.reach, written.stop + self.reach
        read = range(max(filled.start, first), min(filled.stop, last))
        pointers = (ctypes.c_void_p * 4)(
            *(snake.data_ptr() + n * snake.nbytes // 4 for n in range(4))
        )
        self._run(x, add, adds_to_y, y, read, written, 1.0, ctypes.addressof(pointers))

    def _run(
        self,
        x: Tensor,
        add: Tensor | None,
        adds_to_y: bool,
        y: Tensor,
        read: range,
        written: range,
        slope: float,
        snake: int | None = None,
    ) -> None:
        out, added = y.data_ptr(), None if add is None else add.data_ptr()
        rows = read.start, read.stop, written.start, written.stop
        call = _CCall(x.data_ptr(), added, out if adds_to_y else None, out, *rows, slope, snake)
        self.kernel.convolve(self.address, ctypes.addressof(call), *workspace(self.kernel))
