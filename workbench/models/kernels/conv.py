"""One-dimensional convolutions on time-major `[rows, channels]` tensors.

Time-major is channels-last, which is the layout that oneDNN and cuDNN are fastest in, and it lets
a batch be its members laid end to end with no padding (see `packing`).
"""

import ctypes
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels import winograd


class Conv(Protocol):
    """`conv(leaky_relu(x, slope)) + add + onto`, zero-padded. It may overwrite `onto`.

    An even number of taps gives one extra row, at the end.
    """

    reach: int  # rows on each side of an output row that it depends on

    def __call__(
        self, x: Tensor, slope: float = 1.0, add: Tensor | None = None, onto: Tensor | None = None
    ) -> Tensor: ...


def make_conv(weight: Tensor, bias: Tensor, dilation: int = 1) -> Conv:
    """The fastest kernel for a weight `[out, in, taps]`, on the weight's device and dtype."""
    if bias.shape != weight.shape[:1] or dilation < 1:
        raise ValueError("a convolution's weight, bias and dilation do not agree")
    if winograd.suits(weight) and (kernel := winograd.library()):
        return winograd.WinogradConv(kernel, weight, bias, dilation)
    if weight.shape[2] == 1:
        return Pointwise(weight, bias)
    if weight.is_cpu and _onednn_runs(weight.dtype):
        return OneDnnConv(weight, bias, dilation)
    return TorchConv(weight, bias, dilation)


def filter_to_one(x: Tensor, taps: Tensor) -> Tensor:
    """Filter `[rows, channels]` to one channel with `[taps, channels]`, without padding.

    One output would leave a convolution kernel's vector lanes idle, so each tap is applied alone.
    """
    return (taps @ x.T).as_strided((len(taps), len(x) - len(taps) + 1), (len(x) + 1, 1)).sum(0)


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
) -> Tensor:
    """`F.conv1d` or `F.conv2d` on a batch, with cuDNN's settings given for this call alone.

    The process's own settings would round float32 to TF32, and may time kernels at each new shape.
    """
    return torch._convolution(
        x,
        weight,
        bias,
        stride,
        padding,
        dilation,
        transposed=False,
        output_padding=[0] * len(stride),
        groups=1,
        benchmark=False,
        deterministic=torch.are_deterministic_algorithms_enabled(),
        cudnn_enabled=True,
        allow_tf32=False,
    )


def _onednn_runs(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _as_image(x: Tensor) -> Tensor:
    """`[rows, channels]` as a channels-last `[1, channels, 1, rows]`, with no copy."""
    rows, channels = x.shape
    size = rows * channels
    return x.contiguous().as_strided((1, channels, 1, rows), (size, 1, size, channels))


def _as_rows(image: Tensor) -> Tensor:
    return image[0, :, 0].T


class _Unfused(ABC):
    """A kernel of torch's, with the activation and the sums as operations of their own."""

    def __call__(
        self, x: Tensor, slope: float = 1.0, add: Tensor | None = None, onto: Tensor | None = None
    ) -> Tensor:
        x = x if slope == 1 else F.leaky_relu(x, slope)
        y = self._convolve(x) if onto is None else self._accumulate(x, onto)
        return y if add is None else y.add_(add)

    @abstractmethod
    def _convolve(self, x: Tensor) -> Tensor: ...

    def _accumulate(self, x: Tensor, onto: Tensor) -> Tensor:
        return onto.add_(self._convolve(x))


class Pointwise(_Unfused):
    """One tap is a matrix product, which needs no kernel built for each shape."""

    reach = 0

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias = weight[:, :, 0].T.contiguous(), bias

    def _convolve(self, x: Tensor) -> Tensor:
        return torch.addmm(self._bias, x, self._weight)


class TorchConv(_Unfused):
    """torch's convolution, for any device."""

    def __init__(self, weight: Tensor, bias: Tensor, dilation: int) -> None:
        self.reach = dilation * (weight.shape[2] // 2)
        self._weight = weight.unsqueeze(2).contiguous(memory_format=torch.channels_last)
        self._bias = bias
        self._dilation = dilation

    def _convolve(self, x: Tensor) -> Tensor:
        padding, dilation = (0, self.reach), (1, self._dilation)
        return _as_rows(convolve(_as_image(x), self._weight, self._bias, (1, 1), padding, dilation))


class OneDnnConv(TorchConv):
    """oneDNN, with the weight reordered once instead of at each call."""

    def __init__(self, weight: Tensor, bias: Tensor, dilation: int) -> None:
        super().__init__(weight, bias, dilation)
        self._geometry = ([0, self.reach], [1, 1], [1, dilation], 1)  # pad, stride, dilate, groups
        self._by_rows: dict[int, Tensor] = {}  # few, because callers bucket their shapes
        self._by_layout: dict[int, Tensor] = {}

    def _convolve(self, x: Tensor) -> Tensor:
        kernel = torch.ops.mkldnn._convolution_pointwise.default
        return _as_rows(kernel(*self._arguments(x), "none", [], ""))

    def _accumulate(self, x: Tensor, onto: Tensor) -> Tensor:
        kernel = torch.ops.mkldnn._convolution_pointwise_.binary
        return _as_rows(kernel(_as_image(onto), *self._arguments(x), "add", None, None, [], ""))

    def _arguments(self, x: Tensor) -> tuple[object, ...]:
        """The layout that oneDNN wants for the weight depends on the input's length.

        Given another, it converts at every call, which can take 25 times the convolution.
        """
        image, rows = _as_image(x), x.shape[0]
        if rows not in self._by_rows:
            ops, plain = torch.ops.mkldnn, self._weight.to_dense()
            weight = ops._reorder_convolution_weight(plain, *self._geometry, image.shape)
            # The bytes identify a layout. oneDNN's own description of it changes with the length.
            layout = zlib.crc32(ctypes.string_at(ops.data_ptr(weight), ops._nbytes(weight)))
            # Any layout can be made from any other, so the plain one is not kept.
            self._weight = self._by_rows[rows] = self._by_layout.setdefault(layout, weight)
        return (image, self._by_rows[rows], self._bias, *self._geometry)


class Upsample:
    """A transposed convolution, run as a plain one that gives `stride` rows for each input row.

    Row `i` of the result is row `i - offset` of the padded transposed convolution.
    """

    def __init__(self, weight: Tensor, bias: Tensor, stride: int) -> None:
        channels, out, taps = weight.shape
        if taps != 2 * stride or stride % 2:
            raise ValueError(f"an upsampling layer has {taps} taps at stride {stride}")
        self.stride = stride
        self.offset = stride // 2
        phases = weight.view(channels, out, 2, stride).flip(2).permute(3, 1, 0, 2)
        self._conv = make_conv(phases.reshape(stride * out, channels, 2), bias.repeat(stride))

    def __call__(self, x: Tensor, slope: float = 1.0) -> Tensor:
        y = self._conv(x, slope)
        return y.reshape(y.shape[0] * self.stride, -1)
