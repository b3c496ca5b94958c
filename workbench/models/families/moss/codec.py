"""The codec: causal transformers with sliding windows, at rates from 12.5 to 100 rows a second."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.layers import DecoderLayer
from workbench.models.decoder.shape import Shape
from workbench.models.families.moss.config import (
    CodecConfig,
    PatchStage,
    QuantizerConfig,
    TransformerStage,
)
from workbench.models.kernels.linear import to_linear
from workbench.models.layers.causal import ChunkBatch
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.weight_reader import Projection, WeightReader
from workbench.models.runtime.devices import check_finite

MAX_CHUNK_FRAMES = 16
_TARGET_DB, _MOST_GAIN_DB = -20, 3


def _layer(read: WeightReader, shape: Shape, number: int) -> DecoderLayer:
    read, width = read.under(f"transformer.layers.{number}"), shape.hidden
    qkv_proj, zeros = read.affine("self_attn.in_projs.0", 3 * width, width, biased=False)
    # The codec's RoPE rotates adjacent channels, and the backbone's rotates a head's two halves.
    qk = qkv_proj[: 2 * width].view(2 * shape.heads, -1, 2, width).transpose(1, 2)
    o_proj = read.affine("self_attn.out_projs.0", width, width, biased=False)
    down_proj = read.affine("linear2", width, shape.inner, biased=False)
    return DecoderLayer(
        read.norm("norm1", width, shape.epsilon, biased=True),
        to_linear((torch.cat([qk.reshape(-1, width), qkv_proj[2 * width :]]), zeros)),
        None,
        to_linear(o_proj, gain=read.take("layer_scale_1.scale", width)),
        read.norm("norm2", width, shape.epsilon, biased=True),
        read.linear("linear1", shape.inner, width),
        to_linear(down_proj, gain=read.take("layer_scale_2.scale", width)),
    )


def _projections(read: WeightReader, stage: TransformerStage) -> tuple[Projection, Projection]:
    return (
        read.projection("input_proj", stage.d_model, stage.input_dimension),
        read.projection("output_proj", stage.output_dimension, stage.d_model),
    )


class _Quantizer:
    def __init__(self, checkpoint: Checkpoint, config: QuantizerConfig) -> None:
        read = WeightReader(checkpoint, "quantizer.", torch.float32)
        wide, narrow = config.rvq_dim, config.codebook_dim
        each = [read.under(f"quantizers.{n}") for n in range(config.num_quantizers)]
        self._input_proj = read.pointwise("input_proj", wide, config.input_dim)
        self._output_proj = read.pointwise("output_proj", config.output_dim, wide)
        self._downs = [one.pointwise("in_proj", narrow, wide) for one in each]
        self._ups = [one.pointwise("out_proj", wide, narrow) for one in each]
        self._books = torch.stack(
            [one.take("codebook.weight", config.codebook_size, narrow) for one in each]
        )
        weights, biases = zip(*self._ups, strict=True)
        self._all_up = torch.cat(weights, 1), torch.stack(biases).sum(0)

    def encode(self, x: Tensor) -> Tensor:
        """Quantise residually: each codebook takes the entry nearest in angle to the residual."""
        residual, codes = F.linear(x, *self._input_proj), []
        for book, down, up in zip(self._books, self._downs, self._ups, strict=True):
            codes.append(F.linear(F.linear(residual, *down), F.normalize(book)).argmax(1))
            residual = residual - F.linear(book[codes[-1]], *up)
        return torch.stack(codes, 1)

    def decode(self, codes: Tensor) -> Tensor:
        entries = self._books[torch.arange(codes.shape[1], device=codes.device), codes]
        return F.linear(F.linear(entries.flatten(1), *self._all_up), *self._output_proj)


def encode_clip(checkpoint: Checkpoint, config: CodecConfig, samples: Tensor) -> Tensor:
    """Give a clip's codes, `[frames, codebooks]`. Layers load one at a time, to save 3.5 GB."""
    gain_db = _TARGET_DB - 10 * (samples.square().mean() + 1e-9).log10()
    x = samples * 10 ** (gain_db.clamp(-_MOST_GAIN_DB, _MOST_GAIN_DB) / 20)
    x, row_samples = x[: len(x) - len(x) % config.frame_samples, None], 1
    for index, module in enumerate(config.encoder_kwargs):
        if isinstance(module, PatchStage):
            x = torch.unflatten(x, 0, (-1, module.patch_size)).transpose(1, 2).flatten(1)
            row_samples *= module.patch_size
            continue
        read = WeightReader(checkpoint, f"encoder.{index}.", torch.float32)
        shape = config.shape(module, row_samples)
        input_proj, output_proj = _projections(read, module)
        x, one_layer = input_proj(x), replace(shape, layers=1)
        for number in range(shape.layers):
            x = Backbone(one_layer, [_layer(read, shape, number)], None).forward_whole(x)
        x = output_proj(x)
    check_finite(x)
    codes = _Quantizer(checkpoint, config.quantizer_kwargs).encode(x)
    checkpoint.skip(["decoder."])
    checkpoint.finish()
    return codes


class _CodecTransformer:
    def __init__(self, read: WeightReader, stage: TransformerStage, shape: Shape) -> None:
        self._input_proj, self._output_proj = _projections(read, stage)
        layers = [_layer(read, shape, n) for n in range(shape.layers)]
        self._backbone = Backbone(shape, layers, None)

    def __call__(self, x: Tensor, chunks: ChunkBatch) -> Tensor:
        x = self._backbone.forward_chunks(self._input_proj(x), chunks, MAX_CHUNK_FRAMES)
        return self._output_proj(x)


class Codec:
    """The codec's decoder. With each stream's state, its chunks equal the whole decode."""

    def __init__(
        self, checkpoint: Checkpoint, config: CodecConfig, groups: int, dtype: torch.dtype
    ) -> None:
        self.groups, self._dtype = groups, dtype
        self._quantizer = _Quantizer(checkpoint, config.quantizer_kwargs)
        read = WeightReader(checkpoint, "decoder.", dtype)
        shapes = (shape for shape, _ in config.decoder_stages())
        self._modules = [
            module
            if isinstance(module, PatchStage)
            else _CodecTransformer(read.under(str(n)), module, next(shapes))
            for n, module in enumerate(config.decoder_kwargs)
        ]
        checkpoint.skip(["encoder."])

    def __call__(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        x = self._quantizer.decode(codes).to(self._dtype)
        for module in self._modules:
            if isinstance(module, PatchStage):
                x = torch.unflatten(x, 1, (-1, module.patch_size)).transpose(1, 2).flatten(0, 1)
                chunks.rate *= module.patch_size
            else:
                x = module(x.contiguous(), chunks)
        return x.float().clamp(-1, 1)
