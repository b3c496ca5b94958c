"""A transformer's layers, and how each layout of checkpoint names them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.checkpoint import Checkpoint
from workbench.models.decoder.shape import Shape
from workbench.models.kernels.conv import Conv, make_conv

_WEIGHT_NORMS = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)


@dataclass(frozen=True, slots=True)
class Norm:
    """A layer norm if it has a bias, and else an RMS norm."""

    weight: Tensor
    bias: Tensor | None
    epsilon: float

    def __call__(self, x: Tensor) -> Tensor:
        if self.bias is not None:
            return F.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.epsilon)
        return F.rms_norm(x, x.shape[-1:], None, self.epsilon) * self.weight


@dataclass(frozen=True, slots=True)
class Layer:
    attention_norm: Norm
    qkv: Conv
    head_norm: Norm | None  # with a row for each head of the queries, then of the keys
    merge: Conv
    mlp_norm: Norm
    expand: Conv  # twice as wide if it is gated
    shrink: Conv


class Reader:
    """Of the tensors under one prefix."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        prefix: str,
        dtype: torch.dtype,
        note: Callable[[str, Tensor], object] = lambda name, tensor: None,
    ) -> None:
        self._note = note
        self._checkpoint, self._prefix, self.dtype = checkpoint, prefix, dtype

    def under(self, prefix: str) -> "Reader":
        return Reader(self._checkpoint, f"{self._prefix}{prefix}.", self.dtype, self._note)

    def recording(self, taken: dict[str, Tensor]) -> "Reader":
        """One that also keeps what it reads, by its name from here on."""

        def note(name: str, tensor: Tensor) -> None:
            taken[name.removeprefix(self._prefix)] = tensor

        return Reader(self._checkpoint, self._prefix, self.dtype, note)

    def take(self, name: str, *shape: int) -> Tensor:
        tensor = self._checkpoint.take(self._prefix + name, *shape, dtype=self.dtype)
        self._note(self._prefix + name, tensor)
        return tensor

    def table(self, name: str, *shape: int) -> Tensor:
        """Embeddings stay as they are stored: only a few rows are ever read."""
        return self._checkpoint.take(f"{self._prefix}{name}.weight", *shape, dtype=None)

    def affine(self, name: str, *shape: int, biased: bool = True) -> tuple[Tensor, Tensor]:
        weight = self.take(f"{name}.weight", *shape)
        return weight, self.take(f"{name}.bias", shape[0]) if biased else weight.new_zeros(shape[0])

    def normed(self, name: str, *shape: int) -> Tensor:
        """A weight, in whichever way its weight norm was stored, or without one."""
        for gain, direction in _WEIGHT_NORMS:
            if f"{self._prefix}{name}.{gain}" in self._checkpoint:
                take = partial(self._checkpoint.take, dtype=torch.float32)
                gains = take(f"{self._prefix}{name}.{gain}", shape[0], *[1] * (len(shape) - 1))
                weight = take(f"{self._prefix}{name}.{direction}", *shape)
                norms: Tensor = weight.flatten(1).norm(dim=1).view_as(gains)
                return (weight * gains / norms).to(self.dtype)
        return self.take(f"{name}.weight", *shape)

    def linear(self, name: str, out: int, size: int, biased: bool = False) -> Conv:
        return to_linear(self.affine(name, out, size, biased=biased))

    def norm(self, name: str, size: int, epsilon: float, biased: bool = False) -> Norm:
        weight, bias = self.affine(name, size, biased=biased)
        return Norm(weight, bias if biased else None, epsilon)


def to_linear(*parts: tuple[Tensor, Tensor], gain: Tensor | None = None) -> Conv:
    """Weights `[out, in]` and their biases, side by side."""
    weight, bias = (torch.cat(tensors) for tensors in zip(*parts, strict=True))
    if gain is not None:
        weight, bias = weight * gain[:, None], bias * gain
    return make_conv(weight[:, :, None], bias)


ReadLayer = Callable[[Reader, Shape], Layer]


def _attention(read: Reader, shape: Shape, gain: Tensor | None) -> tuple[Conv, Norm | None, Conv]:
    read, size = read.under("self_attn"), shape.head_size
    heads = {"q": shape.heads, "k": shape.kv_heads, "v": shape.kv_heads}
    qkv = [
        read.affine(f"{name}_proj", count * size, shape.hidden, biased="qkv" in shape.biased)
        for name, count in heads.items()
    ]
    norm = None
    if shape.norms_heads:
        gains = [read.take(f"{name}_norm.weight", size).expand(heads[name], -1) for name in "qk"]
        norm = Norm(torch.cat(gains), None, shape.epsilon)
    merge = read.affine("o_proj", shape.hidden, shape.heads * size, biased="merge" in shape.biased)
    return to_linear(*qkv), norm, to_linear(merge, gain=gain)


def llama_layer(read: Reader, shape: Shape, *, scaled: bool = False, plain: bool = False) -> Layer:
    """Codecs have it `scaled` after each half, and Mimi also `plain`: layer norms and no gate."""
    gains = [
        read.take(f"{half}_layer_scale.scale", shape.hidden) if scaled else None
        for half in ("self_attn", "mlp")
    ]
    *ups, down = ["fc1", "fc2"] if plain else ["gate_proj", "up_proj", "down_proj"]
    return Layer(
        read.norm("input_layernorm", shape.hidden, shape.epsilon, plain),
        *_attention(read, shape, gains[0]),
        read.norm("post_attention_layernorm", shape.hidden, shape.epsilon, plain),
        to_linear(*(read.affine(f"mlp.{n}", shape.inner, shape.hidden, biased=False) for n in ups)),
        to_linear(
            read.affine(f"mlp.{down}", shape.hidden, shape.inner, biased=False), gain=gains[1]
        ),
    )


def gpt2_layer(read: Reader, shape: Shape) -> Layer:
    def transposed(name: str, size: int, out: int) -> Conv:
        return to_linear((read.take(f"{name}.weight", size, out).T, read.take(f"{name}.bias", out)))

    return Layer(
        read.norm("ln_1", shape.hidden, shape.epsilon, biased=True),
        transposed("attn.c_attn", shape.hidden, 3 * shape.hidden),
        None,
        transposed("attn.c_proj", shape.hidden, shape.hidden),
        read.norm("ln_2", shape.hidden, shape.epsilon, biased=True),
        transposed("mlp.c_fc", shape.hidden, shape.inner),
        transposed("mlp.c_proj", shape.inner, shape.hidden),
    )
