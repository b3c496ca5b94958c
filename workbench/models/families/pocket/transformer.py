"""Reads the backbone and the codec's transformers, which have one layout."""

import torch
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.layers import DecoderLayer
from workbench.models.decoder.shape import Shape
from workbench.models.kernels.linear import to_linear
from workbench.models.kernels.norm import Norm
from workbench.models.loading.weight_reader import WeightReader


def to_halves(x: Tensor, dim: int) -> Tensor:
    """Reorder a head for RoPE: the makers rotate neighbours, and the decoder its two halves."""
    return torch.unflatten(x, dim, (-1, 2)).transpose(dim, dim + 1).flatten(dim, dim + 1)


def to_pairs(x: Tensor, dim: int) -> Tensor:
    """Undo `to_halves`."""
    return torch.unflatten(x, dim, (2, -1)).transpose(dim, dim + 1).flatten(dim, dim + 1)


def _read_layer(read: WeightReader, shape: Shape, scaled: bool) -> DecoderLayer:
    hidden, size, rotated = shape.hidden, shape.head_size, shape.heads + shape.kv_heads
    gains = [read.take(f"layer_scale_{n}.scale", hidden) if scaled else None for n in (1, 2)]
    rows = (rotated + shape.kv_heads) * size
    weight, bias = read.affine("self_attn.in_proj", rows, hidden, biased=False)
    heads = weight.view(-1, size, hidden)
    weight = torch.cat([to_halves(heads[:rotated], 1), heads[rotated:]]).view(rows, hidden)
    o_proj = read.affine("self_attn.out_proj", hidden, shape.heads * size, biased=False)
    return DecoderLayer(
        read.norm("norm1", hidden, shape.epsilon, biased=True),
        to_linear((weight, bias)),
        None,
        to_linear(o_proj, gain=gains[0]),
        read.norm("norm2", hidden, shape.epsilon, biased=True),
        read.linear("linear1", shape.inner, hidden),
        to_linear(read.affine("linear2", hidden, shape.inner, biased=False), gain=gains[1]),
    )


def read_transformer(read: WeightReader, shape: Shape, norm: Norm | None = None) -> Backbone:
    """The codec's have no last `norm`, and have layer scales."""
    layers = (read.under(f"transformer.layers.{n}") for n in range(shape.layers))
    return Backbone(shape, [_read_layer(layer, shape, norm is None) for layer in layers], norm)
