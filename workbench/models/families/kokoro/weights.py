"""Kokoro's layers, found by the names of their nodes in the ONNX graph."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.conv import Conv, make_conv
from workbench.models.kernels.linear import Affine, Linear, to_linear
from workbench.models.kernels.norm import Norm
from workbench.models.layers.packing import round_up
from workbench.models.loading.onnx_file import OnnxFile, conv_attribute

CHANNEL_MULTIPLE = 16  # inputs are widened with zeros, to suit the kernels


class Weights(OnnxFile):
    """A name is a module's path in the export, such as `encoder/F0.0/conv1`."""

    def __init__(self, path: Path, device: torch.device) -> None:
        super().__init__(path, device)
        self._nodes = {node.name.lstrip("/"): node for node in self.nodes}

    def __contains__(self, node: str) -> bool:
        return node in self._nodes

    def stored(self, node: str) -> list[Tensor]:
        """Give those inputs of a node that are stored tensors."""
        return [self.tensor(name) for name in self._nodes[node].input if self.has(name)]

    def linear(self, name: str) -> Affine:
        """Give a linear layer's weight, `[out, in]`, and its bias."""
        if f"{name}/Gemm" in self:
            weight, bias = self.stored(f"{name}/Gemm")
            return weight, bias
        return self.stored(f"{name}/MatMul")[0].T, self.stored(f"{name}/Add")[0]

    def dense(self, name: str) -> Linear:
        return to_linear(self.linear(name))

    def norm(self, name: str, epsilon: float) -> Norm:
        weight, bias = self.stored(f"{name}/LayerNormalization")
        return Norm(weight, bias, epsilon)

    def kernel(self, name: str, kind: str = "Conv") -> Affine:
        weight, *bias = self.stored(f"{name}/{kind}")
        return weight, bias[0] if bias else weight.new_zeros(len(weight))

    def conv(self, name: str, dtype: torch.dtype = torch.float32, gain: float = 1.0) -> Conv:
        weight, bias = self.kernel(name)
        dilation = conv_attribute(self._nodes[f"{name}/Conv"], "dilations")
        return make_conv((widen(weight, 1) * gain).to(dtype), (bias * gain).to(dtype), dilation)


def widen(x: Tensor, dim: int, multiple: int = CHANNEL_MULTIPLE) -> Tensor:
    extra = round_up(x.shape[dim], multiple) - x.shape[dim]
    return F.pad(x, (0, 0) * (x.dim() - 1 - dim) + (0, extra)) if extra else x
