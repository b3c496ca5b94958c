"""A decoder layer, and readers for Llama's and GPT-2's checkpoint layouts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.models.decoder.shape import Shape
from workbench.models.kernels.linear import Linear, to_linear
from workbench.models.kernels.norm import Norm
from workbench.models.loading.weight_reader import WeightReader


@dataclass(frozen=True, slots=True)
class DecoderLayer:
    """Attention and an MLP, each after a norm. RoPE rotates the two halves of a head."""

    input_layernorm: Norm
    qkv_proj: Linear
    qk_norm: Norm | None  # with a row for each head of the queries, then of the keys
    o_proj: Linear
    post_attention_layernorm: Norm
    gate_up_proj: Linear  # only `up_proj` if the MLP has no gate
    down_proj: Linear


def read_attention(
    read: WeightReader, shape: Shape, gain: Tensor | None = None
) -> tuple[Linear, Norm | None, Linear]:
    size = shape.head_size
    heads = {"q": shape.heads, "k": shape.kv_heads, "v": shape.kv_heads}
    qkv_proj = [
        read.affine(f"{name}_proj", count * size, shape.hidden, biased="qkv" in shape.biased)
        for name, count in heads.items()
    ]
    norm = None
    if shape.qk_norm:
        gains = [read.take(f"{name}_norm.weight", size).expand(heads[name], -1) for name in "qk"]
        norm = Norm(torch.cat(gains), None, shape.epsilon)
    o_proj = read.affine("o_proj", shape.hidden, shape.heads * size, biased="o" in shape.biased)
    return to_linear(*qkv_proj), norm, to_linear(o_proj, gain=gain)


def llama_layer(
    read: WeightReader, shape: Shape, *, scaled: bool = False, plain: bool = False
) -> DecoderLayer:
    """Read a layer in Llama's layout.

    With `scaled`, attention and the MLP each have a layer scale, as in codecs. With `plain`, it has
    layer norms and no gate, as in Mimi.
    """
    gains = [
        read.take(f"{half}_layer_scale.scale", shape.hidden) if scaled else None
        for half in ("self_attn", "mlp")
    ]
    *ups, down = ["fc1", "fc2"] if plain else ["gate_proj", "up_proj", "down_proj"]
    return DecoderLayer(
        read.norm("input_layernorm", shape.hidden, shape.epsilon, plain),
        *read_attention(read.under("self_attn"), shape, gains[0]),
        read.norm("post_attention_layernorm", shape.hidden, shape.epsilon, plain),
        to_linear(*(read.affine(f"mlp.{n}", shape.inner, shape.hidden, biased=False) for n in ups)),
        to_linear(
            read.affine(f"mlp.{down}", shape.hidden, shape.inner, biased=False), gain=gains[1]
        ),
    )


def gpt2_layer(read: WeightReader, shape: Shape) -> DecoderLayer:
    def transposed(name: str, size: int, out: int) -> Linear:
        return to_linear((read.take(f"{name}.weight", size, out).T, read.take(f"{name}.bias", out)))

    return DecoderLayer(
        read.norm("ln_1", shape.hidden, shape.epsilon, biased=True),
        transposed("attn.c_attn", shape.hidden, 3 * shape.hidden),
        None,
        transposed("attn.c_proj", shape.hidden, shape.hidden),
        read.norm("ln_2", shape.hidden, shape.epsilon, biased=True),
        transposed("mlp.c_fc", shape.hidden, shape.inner),
        transposed("mlp.c_proj", shape.inner, shape.hidden),
    )
