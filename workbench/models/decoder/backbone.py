"""The transformer. It has no state: each pass reads and writes the KV cache that it is given."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.footprint import ring_tokens
from workbench.models.decoder.layers import DecoderLayer, gpt2_layer, llama_layer
from workbench.models.decoder.shape import Shape
from workbench.models.kernels.attention import PAGE, Attention, Rows
from workbench.models.loading.weight_reader import Norm, WeightReader

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
}
# Takes a layer's index, queries, keys and values.
_Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


class Backbone:
    def __init__(
        self,
        shape: Shape,
        layers: list[DecoderLayer],
        norm: Norm | None,
        positions: Tensor | None = None,
    ) -> None:
        self.shape, self._layers, self._norm, self._positions = shape, layers, norm, positions
        self._like = layers[0].post_attention_layernorm.weight
        self.device = self._like.device
        frequencies = _rope_frequencies(shape)
        self._frequencies = None if frequencies is None else frequencies.to(self.device)
        group = shape.heads // shape.kv_heads
        self._attend = Attention(group, shape.head_size, shape.window, self._like)

    @classmethod
    def read(cls, read: WeightReader, shape: Shape, *, scaled: bool = False) -> "Backbone":
        """Read weights in GPT-2's layout if positions are learned, and otherwise in Llama's."""
        numbers = range(shape.layers)
        if shape.rope is None:
            norm = read.norm("ln_f", shape.hidden, shape.epsilon, biased=True)
            positions = read.take("wpe.weight", shape.max_positions, shape.hidden)
            return cls(
                shape, [gpt2_layer(read.under(f"h.{n}"), shape) for n in numbers], norm, positions
            )
        layers = [llama_layer(read.under(f"layers.{n}"), shape, scaled=scaled) for n in numbers]
        return cls(shape, layers, read.norm("norm", shape.hidden, shape.epsilon))

    def new_cache(self, pages: int) -> Tensor:
        """`[layers, 2, slots, heads, size]`. RAM is committed only as slots are written."""
        shape = self.shape
        return self._like.new_empty(shape.layers, 2, pages * PAGE, shape.kv_heads, shape.head_size)

    def new_ring(self, chunk_rows: int) -> Tensor:
        """Make one sequence's sliding-window cache for `forward_chunks`."""
        return self.new_cache(ring_tokens(self.shape, chunk_rows) // PAGE)

    def __call__(self, x: Tensor, rows: Rows, cache: Tensor) -> Tensor:
        """From embeddings to hidden states, both `[rows, hidden]`."""
        return self._forward(x, rows.positions, self._attention(rows, cache))

    def forward_chunks(self, x: Tensor, runs: list[tuple[int, int, Tensor]]) -> Tensor:
        """Run chunks with separate caches. Each run is a first position, a length and a cache."""
        each, positions, counts = [], [], [count for _, count, _ in runs]
        for first, count, cache in runs:
            rows = make_rows([(first, count, [*range(cache.shape[2] // PAGE)])], x.device)
            each.append(self._attention(rows, cache))
            positions.append(rows.positions)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            parts = zip(*(torch.split(t, counts) for t in (queries, keys, values)), strict=True)
            return torch.cat([own(layer, *part) for own, part in zip(each, parts, strict=True)])

        return self._forward(x, torch.cat(positions), attend)

    def _attention(self, rows: Rows, cache: Tensor) -> _Attend:
        slots = rows.slots(rows.positions[:, None])[:, 0]

        def attend(layer: int, queries: Tensor, new_keys: Tensor, new_values: Tensor) -> Tensor:
            keys, values = cache[layer, 0], cache[layer, 1]
            keys[slots], values[slots] = new_keys, new_values
            return self._attend(queries, keys, values, rows)

        return attend

    def _forward(self, x: Tensor, positions: Tensor, attend: _Attend) -> Tensor:
        shape, count = self.shape, len(x)
        if self._positions is not None:
            x = x + self._positions[positions]
        rotate = self._rotation(positions, x.dtype)
        activation = _ACTIVATIONS[shape.activation]
        for index, layer in enumerate(self._layers):
            heads = layer.qkv_proj(layer.input_layernorm(x)).view(count, -1, shape.head_size)
            qk = heads[:, : -shape.kv_heads]
            qk = rotate(layer.qk_norm(qk) if layer.qk_norm else qk)
            keys, values = qk[:, shape.heads :], heads[:, -shape.kv_heads :]
            queries = qk[:, : shape.heads].view(count, shape.kv_heads, -1, shape.head_size)
            x = layer.o_proj(attend(index, queries, keys, values).reshape(count, -1), add=x)

            gate_up = layer.gate_up_proj(layer.post_attention_layernorm(x))
            inner = activation(gate_up[:, : shape.inner])
            x = layer.down_proj(
                inner * gate_up[:, shape.inner :] if gate_up.shape[1] > shape.inner else inner,
                add=x,
            )
        return self._norm(x) if self._norm else x

    def _rotation(self, positions: Tensor, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        if self._frequencies is None:
            return lambda x: x
        angles = positions[:, None, None] * self._frequencies
        cos = angles.cos().repeat(1, 1, 2).to(dtype)
        sin = torch.cat([-angles.sin(), angles.sin()], 2).to(dtype)
        return lambda x: torch.addcmul(x * cos, x.roll(x.shape[2] // 2, 2), sin)

    def forward_whole(self, x: Tensor) -> Tensor:
        """Run one whole sequence, with a temporary cache."""
        pages = -(-len(x) // PAGE)
        return self(x, make_rows([(0, len(x), [*range(pages)])], x.device), self.new_cache(pages))


def _rope_frequencies(shape: Shape) -> Tensor | None:
    rope = shape.rope
    if rope is None or rope.rope_theta is None:
        return None
    exponents = torch.arange(0, shape.head_size, 2).float() / shape.head_size
    plain = 1.0 / torch.pow(rope.rope_theta, exponents)
    if rope.rope_type == "llama3":
        turns = rope.original_max_position_embeddings * plain / math.tau
        kept = (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)
        return torch.lerp(plain / rope.factor, plain, kept.clamp(0, 1))
    return plain / rope.factor if rope.rope_type == "linear" else plain


def make_rows(runs: list[tuple[int, int, list[int]]], device: torch.device, width: int = 0) -> Rows:
    """Describe a batch. Each run is a sequence's first position, number of rows and pages."""
    width = width or max(len(pages) for _, _, pages in runs)
    counts = [count for _, count, _ in runs]
    tables = torch.tensor([pages + [pages[0]] * (width - len(pages)) for _, _, pages in runs])
    positions = torch.tensor([t for first, count, _ in runs for t in range(first, first + count)])
    if max(counts) == 1:
        return Rows(positions.to(device), tables.to(device))
    tables = tables.repeat_interleave(torch.tensor(counts), 0)
    return Rows(positions.to(device), tables.to(device), tuple(counts))
