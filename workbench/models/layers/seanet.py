"""SEANet's causal encoder, with which Mimi turns a clip into rows. It runs in a voice's bake."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.conv import convolve
from workbench.models.loading.weight_reader import WeightReader

_BLOCK_SAMPLES = 96_000  # bounds the convolutions' memory
_Layer = Callable[[Tensor], Tensor]  # of `[1, channels, time]`


class SeanetEncoder:
    """`read` has the layers by number, and `ratios` are in the decoder's order.

    `taps` are those of the first convolution, of a residual block's, and of the last.
    """

    def __init__(
        self,
        read: WeightReader,
        *,
        filters: int,
        width: int,
        ratios: Sequence[int],
        taps: tuple[int, int, int],
        residual_layers: int,
        dilation_base: int,
        compress: int,
    ) -> None:
        self._reach, self._hop = 0, 1  # in samples
        size, (first_taps, residual_taps, last_taps) = filters, taps
        layers = self._layers = [self._conv(read, 0, size, 1, first_taps)]
        for ratio in reversed(ratios):
            for n in range(residual_layers):
                block, inner = read.under(f"{len(layers)}.block"), size // compress
                first = self._conv(block, 1, inner, size, residual_taps, dilation=dilation_base**n)
                layers.append(_residual(first, self._conv(block, 3, size, inner, 1)))
            strided = self._conv(read, len(layers) + 1, 2 * size, size, 2 * ratio, stride=ratio)
            layers += [F.elu, strided]
            size *= 2
        layers += [F.elu, self._conv(read, len(layers) + 1, width, size, last_taps)]

    def _conv(
        self, read: WeightReader, index: int, *shape: int, stride: int = 1, dilation: int = 1
    ) -> _Layer:
        weights = read.affine(f"{index}.conv", *shape)
        before = dilation * (shape[2] - 1) + 1 - stride
        self._reach, self._hop = self._reach + before * self._hop, self._hop * stride
        return lambda x: convolve(
            F.pad(x, (before, -x.shape[2] % stride)), *weights, [stride], dilation=[dilation]
        )

    def __call__(self, samples: Tensor) -> Tensor:
        """Give `[rows, width]`. The last row may be of fewer samples than the others."""
        hop, pieces = self._hop, []
        block, context = (math.ceil(n / hop) * hop for n in (_BLOCK_SAMPLES, self._reach))
        for start in range(0, len(samples), block):
            x = samples[None, None, (first := max(0, start - context)) : start + block]
            for layer in self._layers:
                x = layer(x)
            pieces.append(x[0, :, (start - first) // hop :].T)
        return torch.cat(pieces)


def _residual(first: _Layer, second: _Layer) -> _Layer:
    return lambda x: x + second(F.elu(first(F.elu(x))))
