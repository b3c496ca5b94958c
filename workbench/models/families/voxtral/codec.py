"""The codec's causal decoder. With each stream's state, its chunks equal the whole decode."""

from collections.abc import Callable

import torch
from torch import Tensor

from workbench.models.decoder.layers import llama_layer
from workbench.models.families.voxtral.config import SPECIAL_CODES, AudioConfig, CodecConfig
from workbench.models.families.voxtral.heads import feed_forward
from workbench.models.families.voxtral.layout import to_shape
from workbench.models.layers.causal import CausalConv, CausalUpsample, ChunkBatch
from workbench.models.loading.weight_reader import WeightReader


class _AlibiTransformer:
    """A transformer with ALiBi, in which a row sees itself and the `window` before it."""

    def __init__(self, read: WeightReader, config: CodecConfig, depth: int, window: int) -> None:
        self._shape, self._window = to_shape(config, depth), window
        self._widths = [n * config.head_dim for n in (config.n_heads, *[config.n_kv_heads] * 2)]
        self._layers = [
            (
                llama_layer(under, self._shape, scaled=True),
                under.norm("attention.q_norm", self._widths[0], config.qk_norm_eps),
                under.norm("attention.k_norm", self._widths[1], config.qk_norm_eps),
            )
            for under in (read.under(f"layers.{n}") for n in range(depth))
        ]
        slopes = torch.exp2(-8 * torch.arange(config.n_heads) / config.n_heads)
        bias = -slopes.view(config.n_kv_heads, -1, 1) * torch.arange(window + 1)
        self._bias = bias.to(self._layers[0][1].weight.device)

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        shape = self._shape
        ages = torch.arange(self._window + 1, device=x.device)  # a window has the latest row first
        is_early = ages > chunks.positions()[:, None]
        bias = torch.where(is_early[:, None, None], -torch.inf, self._bias)
        for layer, query_norm, key_norm in self._layers:
            queries, keys, values = torch.split(
                layer.qkv_proj(layer.input_layernorm(x)), self._widths, 1
            )
            both, starts = chunks.with_tails(torch.cat([key_norm(keys), values], 1), self._window)
            places = starts[:, None] + (self._window - ages)
            keys, values = both.view(len(both), 2, shape.kv_heads, -1)[places].unbind(2)
            queries = query_norm(queries).view(len(x), shape.kv_heads, -1, shape.head_size)
            scores = torch.einsum("rhgs,rwhs->rhgw", queries, keys).float()
            chances = (scores * shape.head_size**-0.5 + bias).softmax(3).to(x.dtype)
            seen = torch.einsum("rhgw,rwhs->rhgs", chances, values)
            x = feed_forward(layer, layer.o_proj(seen.reshape(len(x), -1), add=x))
        return x


def _reflect(distances: Tensor) -> Tensor:
    """Pad by reflection. It looks ahead, but never past the first frame."""
    return distances


class Codec:
    def __init__(self, read: WeightReader, config: CodecConfig, audio: AudioConfig) -> None:
        book, size = read.under("quantizer.semantic_codebook"), audio.semantic_codebook_size
        self._semantic = book.codebook("embedding_sum", size, config.semantic_dim)
        self.groups = len(audio.table_sizes)
        self._levels, dim = audio.acoustic_codebook_size, config.dim

        blocks = read.under("decoder_blocks")
        latent = config.semantic_dim + audio.n_acoustic_codebook
        weight = blocks.normed("0.conv", dim, latent, config.taps[0])
        first = CausalConv(weight, weight.new_zeros(dim), pad=torch.zeros_like)  # the first row
        self._layers: list[Callable[[Tensor, ChunkBatch], Tensor]] = [first]
        for n, (depth, window) in enumerate(zip(config.depths, config.windows, strict=True)):
            if n:
                weight = blocks.normed(f"{2 * n}.conv", dim, dim, config.taps[n])
                self._layers.append(CausalUpsample(weight, weight.new_zeros(dim), 2))
            stage = blocks.under(str(2 * n + 1))
            self._layers.append(_AlibiTransformer(stage, config, depth, window))
        weight = read.normed("output_proj.conv", config.patch, dim, config.patch_taps)
        self._layers.append(CausalConv(weight, weight.new_zeros(config.patch), pad=_reflect))

    def __call__(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        ids = codes - SPECIAL_CODES
        acoustic = (ids[:, 1:] * 2 / (self._levels - 1) - 1).to(self._semantic.dtype)
        x = torch.cat([self._semantic[ids[:, 0]], acoustic], 1)
        for layer in self._layers:
            x = layer(x, chunks)
        return x.float()
