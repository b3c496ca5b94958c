"""A ConvNeXt block, on `[rows, channels]`."""

import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.linear import to_linear
from workbench.models.loading.weight_reader import WeightReader


class ConvNext:
    def __init__(
        self, read: WeightReader, size: int, inner: int, conv: str = "dwconv", gain: str = "gamma"
    ) -> None:
        self.weight, self.bias = read.affine(conv, size, 1, 7)
        self._norm = read.norm("norm", size, 1e-6, biased=True)
        self._up_proj = read.linear("pwconv1", inner, size, biased=True)
        self._down_proj = to_linear(read.affine("pwconv2", size, inner), gain=read.take(gain, size))

    def __call__(self, x: Tensor, windows: Tensor) -> Tensor:
        """`windows` has the seven rows that each row sees, as `[rows, channels, 7]`."""
        return self.feed_forward(x, (windows * self.weight[:, 0]).sum(2) + self.bias)

    def feed_forward(self, x: Tensor, convolved: Tensor) -> Tensor:
        return self._down_proj(F.gelu(self._up_proj(self._norm(convolved))), add=x)
