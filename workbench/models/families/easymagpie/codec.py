"""The codec's causal decoder. With each stream's state, its chunks equal the whole decode."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.easymagpie.config import CodecConfig
from workbench.models.layers.causal import CausalConv, ChunkBatch
from workbench.models.loading.weight_reader import WeightReader


def _conv(read: WeightReader, name: str, out: int, size: int, taps: int) -> CausalConv:
    weight = read.normed(f"{name}.conv", out, size, taps)
    return CausalConv(weight, read.take(f"{name}.conv.bias", out))


class _HalfSnake:
    """Snake on the first half of the channels, and a leaky ReLU on the rest."""

    def __init__(self, read: WeightReader, name: str, size: int) -> None:
        self._alpha = read.take(f"{name}.alpha", 1, size // 2, 1).flatten()
        self._inverse = 1 / (self._alpha + 1e-9)

    def __call__(self, x: Tensor) -> Tensor:
        y, half = F.leaky_relu(x), x[:, : len(self._alpha)]
        y[:, : len(self._alpha)] = half.addcmul(
            (half * self._alpha).sin_().square_(), self._inverse
        )
        return y


class _CodecBlock:
    def __init__(self, read: WeightReader, size: int, inner: int, taps: int) -> None:
        self._input_conv = _conv(read, "input_conv", inner, size, taps)
        self._input_activation = _HalfSnake(read, "input_conv.activation", inner)
        self._skip_conv = _conv(read, "skip_conv", size, inner, taps)
        self._output_activation = _HalfSnake(read, "output_activation", size)

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        return self._output_activation(
            x + self._skip_conv(self._input_activation(self._input_conv(x, chunks)), chunks)
        )


class _Upsample:
    """A transposed convolution in which each output channel has a few inputs of its own."""

    def __init__(self, read: WeightReader, size: int, out: int, stride: int) -> None:
        weight = read.normed("conv", size, 1, 2 * stride).view(out, -1, 2, stride)
        self._weight, self._bias = weight.flip(2).flatten(1, 2), read.take("conv.bias", out)
        self._activation = _HalfSnake(read, "activation", out)

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        out, _, stride = self._weight.shape
        pairs = chunks.windows(x, 2)
        y = torch.einsum("tok,oks->tso", pairs.view(len(x), out, -1), self._weight)
        chunks.rate *= stride
        return self._activation(y.reshape(-1, out) + self._bias)


class Codec:
    def __init__(
        self, read: WeightReader, config: CodecConfig, groups: int, device: torch.device
    ) -> None:
        self.groups, width = groups, config.input_filters
        taps = config.kernel_size
        late_taps = config.resblock_kernel_size
        self._layers: list[Callable[[Tensor, ChunkBatch], Tensor]] = [
            _conv(read, "pre_conv", width, config.input_dim, taps)
        ]
        stages = zip(config.pre_upsample_rates, config.pre_upsample_filters, strict=True)
        for n, (rate, out) in enumerate(stages):
            self._layers.append(
                _CodecBlock(read.under(f"pre_resblocks.{n}"), width, 2 * width, taps)
            )
            self._layers.append(
                _Upsample(read.under(f"pre_up_sample_layers.{n}"), width, out, rate)
            )
            width = out
        self._layers += [
            _CodecBlock(read.under(f"conv_layers.{n}"), width, config.hidden_filters, taps)
            for n in range(config.num_hidden_layers)
        ]
        stages = zip(config.resblock_upsample_rates, config.resblock_upsample_filters, strict=True)
        for n, (rate, out) in enumerate(stages):
            upsample = _Upsample(read.under(f"resblock_up_sample_layers.{n}"), width, out, rate)
            self._layers += [
                upsample,
                _CodecBlock(read.under(f"resblocks.{n}"), out, 2 * out, late_taps),
            ]
            width = out
        self._layers.append(_conv(read, "post_conv", 1, width, late_taps))
        self._vectors = _code_vectors(config.num_levels_per_group).to(device)

    def __call__(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        x = self._vectors[codes].flatten(1)
        for layer in self._layers:
            x = layer(x, chunks)
        return x.clamp(-1, 1)


def _code_vectors(levels: list[int]) -> Tensor:
    """Tabulate finite scalar quantisation: each digit of a code is one dimension's level."""
    counts = torch.tensor(levels)
    digits = torch.arange(int(counts.prod()))[:, None] // (counts.cumprod(0) // counts) % counts
    return digits / (counts // 2) - 1
