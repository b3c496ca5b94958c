"""The codec's causal decoder. With each stream's state, its chunks equal the whole decode."""

from collections.abc import Callable

import torch
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.families.qwen3_tts.config import CodecDecoderConfig
from workbench.models.kernels.linear import Linear, to_linear
from workbench.models.kernels.snake import Snake
from workbench.models.layers.causal import CausalConv, CausalUpsample, ChunkBatch, CodecState
from workbench.models.layers.convnext import ConvNext
from workbench.models.loading.weight_reader import WeightReader

MAX_CHUNK_FRAMES = 12
_CONV_FRAMES = 12  # more than the convolutions can see back


def _upsample(read: WeightReader, size: int, out: int, stride: int, taps: int) -> CausalUpsample:
    weight = read.take("conv.weight", size, out, taps * stride)
    return CausalUpsample(weight, read.take("conv.bias", out), stride)


class _Activation:
    def __init__(self, read: WeightReader, size: int) -> None:
        alpha, beta = (read.take(name, size).float().exp() for name in ("alpha", "beta"))
        self._snake = Snake(alpha, beta + 1e-9)
        self._plain = (torch.ones_like(alpha), torch.zeros_like(alpha))

    def __call__(self, x: Tensor, _: ChunkBatch) -> Tensor:
        self._snake(x, *self._plain, y := torch.empty_like(x))
        return y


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
        return self._block(x, torch.cat([m.unfold(0, 7, 1) for m in chunks.with_tails(x, 6)]))


class Codec:
    def __init__(self, read: WeightReader, config: CodecDecoderConfig) -> None:
        latent, width = config.latent_dim, config.decoder_dim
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

    def prime(self, codes: Tensor) -> CodecState:
        """Give the state after a voice's reference codes. Only the transformer needs them all."""
        state, latents = CodecState(), []
        for chunk in torch.split(codes, MAX_CHUNK_FRAMES):
            chunks = ChunkBatch([chunk], [state])
            latents.append(self._transform(chunk, chunks))
            _, [state] = chunks.finish(latents[-1])
        x = torch.cat(latents)[-_CONV_FRAMES:]
        _, [later] = self._synthesise(x, ChunkBatch([x], [None]))
        return CodecState(state.frames, state.tails + later.tails)

    def __call__(
        self, codes: list[Tensor], states: list[CodecState | None]
    ) -> tuple[list[Tensor], list[CodecState]]:
        """Samples for each stream's `[frames, groups]`, and its next state."""
        chunks = ChunkBatch(codes, states)
        return self._synthesise(self._transform(torch.cat(codes), chunks), chunks)

    def _transform(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        ids = codes.to(self._tables.device)
        vectors = self._tables[torch.arange(ids.shape[1], device=ids.device), ids]
        x = self._pre_conv(self._mix(torch.cat([vectors[:, 0], vectors[:, 1:].sum(1)], 1)), chunks)
        runs = chunks.runs(self._backbone.new_ring, MAX_CHUNK_FRAMES)
        return self._output_proj(self._backbone.forward_chunks(self._input_proj(x), runs))

    def _synthesise(self, x: Tensor, chunks: ChunkBatch) -> tuple[list[Tensor], list[CodecState]]:
        for layer in self._layers:
            x = layer(x, chunks)
        return chunks.finish(x[:, 0].float().clamp(-1, 1))


def _read_quantizer(read: WeightReader, config: CodecDecoderConfig) -> tuple[Tensor, Linear]:
    tables, mixes, half = [], [], config.codebook_dim // 2
    for name, count in (("rvq_first", 1), ("rvq_rest", config.num_quantizers - 1)):
        books = (read.under(f"{name}.vq.layers.{n}._codebook") for n in range(count))
        tables += [book.codebook("embedding_sum", config.codebook_size, half) for book in books]
        read.take(f"{name}.input_proj.weight", half, config.codebook_dim, 1)  # for encoding only
        mixes.append(read.pointwise(f"{name}.output_proj", config.codebook_dim, half, biased=False))
    (first, bias), (rest, _) = mixes
    return torch.stack(tables), to_linear((torch.cat([first, rest], 1), bias))
