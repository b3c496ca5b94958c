"""The codec's causal decoder. With each stream's state, its chunks equal the whole decode."""

from collections.abc import Callable

import torch
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.prompt import lookup_each
from workbench.models.families.qwen3_tts.config import CodecDecoderConfig
from workbench.models.kernels.linear import Linear, to_linear
from workbench.models.kernels.selection import choose_kernels
from workbench.models.kernels.snake import Snake
from workbench.models.layers.causal import (
    CausalConv,
    CausalUpsample,
    ChunkBatch,
    CodecState,
    describe_chunks,
)
from workbench.models.layers.convnext import ConvNext
from workbench.models.layers.state_pool import Primer, StatePool
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.transfers import upload

MAX_CHUNK_FRAMES = 12
_CONV_FRAMES = 12  # more than the convolutions can see back


def _upsample(read: WeightReader, size: int, out: int, stride: int, taps: int) -> CausalUpsample:
    weight = read.take("conv.weight", size, out, taps * stride)
    return CausalUpsample(weight, read.take("conv.bias", out), stride)


class _Activation:
    def __init__(self, read: WeightReader, size: int) -> None:
        alpha, beta = (read.take(name, size).float().exp() for name in ("alpha", "beta"))
        self._snake = Snake(alpha, beta + 1e-9)
        x = torch.linspace(-3, 3, 4 * size, device=alpha.device).view(4, size).to(read.dtype)
        self._kernels = choose_kernels(alpha.device, lambda kernels: kernels.snake(x, self._snake))

    def __call__(self, x: Tensor, _: ChunkBatch) -> Tensor:
        return self._kernels.snake(x, self._snake)


class _ResidualUnit:
    def __init__(self, read: WeightReader, size: int, dilation: int) -> None:
        self._acts = [_Activation(read.under(f"act{n}"), size) for n in (1, 2)]
        self._first = CausalConv(*read.affine("conv1.conv", size, size, 7), dilation)
        self._second = to_linear(read.pointwise("conv2.conv", size, size))

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        y = self._first(self._acts[0](x, chunks), chunks)
        return self._second(self._acts[1](y, chunks), add=x)


class _CausalBlock:
    def __init__(self, read: WeightReader, size: int) -> None:
        self._block = ConvNext(read, size, 4 * size, "dwconv.conv")

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        return self._block(x, chunks.windows(x, 7))


class Codec:
    def __init__(self, read: WeightReader, config: CodecDecoderConfig) -> None:
        latent, width, self.groups = config.latent_dim, config.decoder_dim, config.num_quantizers
        self._tables, self._mix = _read_quantizer(read.under("quantizer"), config)
        self._pre_conv = CausalConv(*read.affine("pre_conv.conv", latent, config.codebook_dim, 3))
        inner = read.under("pre_transformer")
        self._input_proj = inner.linear("input_proj", config.hidden_size, latent, biased=True)
        self._backbone = Backbone.read(inner, config.backbone(), scaled=True)
        self._output_proj = inner.linear("output_proj", latent, config.hidden_size, biased=True)

        self._layers: list[Callable[[Tensor, ChunkBatch], Tensor]] = []
        for n, ratio in enumerate(config.upsampling_ratios):
            self._layers.append(_upsample(read.under(f"upsample.{n}.0"), latent, latent, ratio, 1))
            self._layers.append(_CausalBlock(read.under(f"upsample.{n}.1"), latent))
        self._layers.append(CausalConv(*read.affine("decoder.0.conv", width, latent, 7)))
        for n, rate in enumerate(config.upsample_rates, start=1):
            block = read.under(f"decoder.{n}.block")
            self._layers.append(_Activation(block.under("0"), width))
            self._layers.append(_upsample(block.under("1"), width, width // 2, rate, 2))
            width //= 2
            self._layers += [_ResidualUnit(block.under(str(n + 2)), width, 3**n) for n in range(3)]
        last = len(config.upsample_rates) + 1
        self._layers.append(_Activation(read.under(f"decoder.{last}"), width))
        self._layers.append(CausalConv(*read.affine(f"decoder.{last + 1}.conv", 1, width, 7)))

    def prime(self, codes: Tensor) -> Primer:
        """Give the state after a voice's reference codes. Only the transformer needs them all."""
        early, late, latents = StatePool(1), StatePool(1), []

        def alone(
            run: Callable[[Tensor, ChunkBatch], Tensor], x: Tensor, pool: StatePool, number: int
        ) -> Tensor:
            state = CodecState(0, number * MAX_CHUNK_FRAMES, number % 2)
            owners, table = upload(describe_chunks([state], [len(x)], pool), x.device)
            y = run(x, chunks := ChunkBatch(owners, table, pool))
            chunks.save_tails()
            return y

        for number, chunk in enumerate(torch.split(codes, MAX_CHUNK_FRAMES)):
            latents.append(alone(self._transform, chunk, early, number))
        alone(self._synthesise, torch.cat(latents)[-_CONV_FRAMES:], late, 0)
        assert early.tails is not None
        assert late.tails is not None
        tails = torch.cat([early.tails[len(latents) % 2], late.tails[1]])
        return Primer(len(codes), tails, [*early.rings.values()])

    def __call__(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        return self._synthesise(self._transform(codes, chunks), chunks)

    def _transform(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        vectors = lookup_each(self._tables, codes)
        x = self._pre_conv(self._mix(torch.cat([vectors[:, 0], vectors[:, 1:].sum(1)], 1)), chunks)
        x = self._backbone.forward_chunks(self._input_proj(x), chunks, MAX_CHUNK_FRAMES)
        return self._output_proj(x)

    def _synthesise(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        for layer in self._layers:
            x = layer(x, chunks)
        return x.float().clamp(-1, 1)


def _read_quantizer(read: WeightReader, config: CodecDecoderConfig) -> tuple[Tensor, Linear]:
    tables, mixes, half = [], [], config.codebook_dim // 2
    for name, count in (("rvq_first", 1), ("rvq_rest", config.num_quantizers - 1)):
        books = (read.under(f"{name}.vq.layers.{n}._codebook") for n in range(count))
        tables += [book.codebook("embedding_sum", config.codebook_size, half) for book in books]
        read.take(f"{name}.input_proj.weight", half, config.codebook_dim, 1)  # for encoding only
        mixes.append(read.pointwise(f"{name}.output_proj", config.codebook_dim, half, biased=False))
    (first, bias), (rest, _) = mixes
    return torch.stack(tables), to_linear((torch.cat([first, rest], 1), bias))
