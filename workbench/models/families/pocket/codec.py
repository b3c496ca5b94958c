"""From latents to samples: Mimi's decoder, on a batch of chunks that each keep their state."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.prompt import ids_as_floats
from workbench.models.families.pocket.config import Mimi, Seanet
from workbench.models.families.pocket.transformer import read_transformer
from workbench.models.kernels.activations import elu
from workbench.models.kernels.conv import filter_to_one
from workbench.models.kernels.linear import Linear, to_linear
from workbench.models.layers.causal import CausalConv, CausalUpsample, ChunkBatch
from workbench.models.loading.weight_reader import WeightReader

MAX_CHUNK_FRAMES = 8
_FADE_S = 0.005  # the first samples from an empty state would click


@dataclass(frozen=True, slots=True)
class _Residual:
    conv: CausalConv
    pointwise: Linear

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        inner, skipped = self.conv.in_gaps(elu(x), chunks)
        x[skipped:] = self.pointwise(elu(inner), onto=x[skipped:])  # in place, it is no copy
        return x


def _read_residual(read: WeightReader, size: int, dilation: int, seanet: Seanet) -> _Residual:
    inner = size // seanet.compress
    first = read.affine("block.1.conv", inner, size, seanet.residual_kernel_size)
    second = read.pointwise("block.3.conv", size, inner)
    return _Residual(CausalConv(*first, dilation), to_linear(second))


class Codec:
    """`statistics` reads the latents' mean and deviation, which are stored with the backbone."""

    def __init__(self, read: WeightReader, statistics: WeightReader, config: Mimi) -> None:
        (seanet, shape), latent, stride = config.decoder, config.quantizer.dimension, config.stride
        self.groups, self._dtype, self._stride = latent // 2, read.dtype, stride
        self._fade = round(_FADE_S * config.sample_rate) - 1
        width = seanet.dimension
        weight = read.take("quantizer.output_proj.weight", width, latent, 1)[:, :, 0]
        mean, deviation = (statistics.take(name, latent) for name in ("emb_mean", "emb_std"))
        self._project = to_linear((weight.float() * deviation, weight.float() @ mean))
        taps = read.take("upsample.convtr.convtr.weight", width, 1, 2 * stride)[:, 0]
        self._own_taps, self._earlier_taps = torch.split(taps.T.contiguous(), stride)
        self._transformer = read_transformer(read.under("decoder_transformer"), shape)

        layers, size = read.under("decoder.model"), seanet.n_filters * 2 ** len(seanet.ratios)
        self._first = CausalConv(*layers.affine("0.conv", size, width, seanet.kernel_size))
        self._stages: list[tuple[CausalUpsample, list[_Residual]]] = []
        index, depth = 2, seanet.n_residual_layers  # an ELU has a number too
        for ratio in seanet.ratios:
            weight = layers.take(f"{index}.convtr.weight", size, size // 2, 2 * ratio)
            size //= 2
            upsample = CausalUpsample(weight, layers.take(f"{index}.convtr.bias", size), ratio)
            residuals = [
                _read_residual(
                    layers.under(f"{index + 1 + n}"), size, seanet.dilation_base**n, seanet
                )
                for n in range(depth)
            ]
            self._stages.append((upsample, residuals))
            index += depth + 2
        weight, self._last_bias = layers.affine(f"{index}.conv", 1, size, seanet.last_kernel_size)
        self._last_taps = weight[0].T.contiguous()
        widest = (seanet.residual_kernel_size - 1) * seanet.dilation_base ** (depth - 1)
        last = (seanet.last_kernel_size - 1) / math.prod(seanet.ratios)
        self._gap = max(1, math.ceil(max(widest / seanet.ratios[0], last)))

    def __call__(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        x = self._project(ids_as_floats(codes)).to(self._dtype)
        earlier = chunks.windows(x, 2)[:, None, :, 0]
        x = torch.addcmul(x[:, None] * self._own_taps, earlier, self._earlier_taps).flatten(0, 1)
        chunks.rate *= self._stride
        x = self._first(self._transformer.forward_chunks(x, chunks, MAX_CHUNK_FRAMES), chunks)
        x = chunks.open_gaps(x, self._gap)
        for upsample, residuals in self._stages:
            x = upsample(elu(x), chunks)
            for residual in residuals:
                x = residual(x, chunks)
        before = len(self._last_taps) - 1
        summed = filter_to_one(chunks.fill_gaps(elu(x), before), self._last_taps)
        samples = chunks.close_gaps(F.pad(summed, (before, 0))) + self._last_bias
        return samples.float() * (chunks.positions() / self._fade).clamp_(max=1)
