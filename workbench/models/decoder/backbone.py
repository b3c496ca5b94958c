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
from workbench.models.kernels.activations import tanh_gelu
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.kernels.norm import Norm
from workbench.models.kernels.plain import Kernels
from workbench.models.kernels.selection import choose_kernels
from workbench.models.layers.causal import ChunkBatch
from workbench.models.loading.weight_reader import WeightReader

TRIAL_PAGES = 4
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_new": tanh_gelu,
}


class Backbone:
    """A causal transformer of `layers`, with a last `norm` if it has one."""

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
        self.kernels = choose_kernels(self.device, self._trial)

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

    def __call__(self, x: Tensor, rows: Rows, cache: Tensor) -> Tensor:
        """From embeddings to hidden states, both `[rows, hidden]`."""
        return self._forward(self.kernels, x, rows, cache)

    def forward_chunks(self, x: Tensor, chunks: ChunkBatch, max_frames: int) -> Tensor:
        """Run a codec's chunks, of at most `max_frames`, in a backbone with a sliding window."""
        pages = ring_tokens(self.shape, max_frames * chunks.rate) // PAGE
        return self(x, *chunks.ring(self, self.new_cache, pages))

    def forward_whole(self, x: Tensor) -> Tensor:
        """Run one whole sequence, with a temporary cache."""
        return self._whole(x)[0]

    def keys_and_values(self, x: Tensor) -> Tensor:
        """Run the start of a prompt, and give what `Prompt.cached` takes."""
        return self._whole(x)[1][:, :, : len(x)]

    def _whole(self, x: Tensor) -> tuple[Tensor, Tensor]:
        positions = torch.arange(len(x), device=x.device)
        tables = torch.arange(pages := -(-len(x) // PAGE), device=x.device)[None]
        rows = Rows(positions, tables, torch.zeros_like(positions), len(x))
        cache = self.new_cache(pages)
        return self(x, rows, cache), cache

    def _forward(self, kernels: Kernels, x: Tensor, rows: Rows, cache: Tensor) -> Tensor:
        shape, count = self.shape, len(x)
        if self._positions is not None:
            x = x + self._positions[rows.positions]
        norms = [*(layer.input_layernorm for layer in self._layers[1:]), self._norm]
        y = kernels.norm(x, self._layers[0].input_layernorm)
        for index, (layer, next_norm) in enumerate(zip(self._layers, norms, strict=True)):
            keys, values = cache[index].unbind()
            heads = layer.qkv_proj(y).view(count, -1, shape.head_size)
            queries = kernels.store(heads, layer.qk_norm, self._frequencies, rows, keys, values)
            seen = kernels.attend(queries, keys, values, rows, shape.window).reshape(count, -1)
            x, y = kernels.add_norm(layer.o_proj, seen, x, layer.post_attention_layernorm)

            inner = self._activate(kernels, layer.gate_up_proj(y))
            if next_norm is None:
                return layer.down_proj(inner, add=x)
            x, y = kernels.add_norm(layer.down_proj, inner, x, next_norm)
        return y

    def _activate(self, kernels: Kernels, gate_up: Tensor) -> Tensor:
        name, inner = self.shape.activation, self.shape.inner
        if gate_up.shape[1] == inner:
            return _ACTIVATIONS[name](gate_up)
        if name == "silu":
            return kernels.gated_silu(gate_up)
        return _ACTIVATIONS[name](gate_up[:, :inner]) * gate_up[:, inner:]

    def _trial(self, kernels: Kernels) -> None:
        cache = self.new_cache(TRIAL_PAGES)
        for x, rows in trial_passes(self.shape, self._like):
            self._forward(kernels, x, rows, cache)


def trial_passes(shape: Shape, like: Tensor) -> list[tuple[Tensor, Rows]]:
    """Give a prefill of two sequences, whose pages are out of order, and then a step of both."""
    new = partial(torch.tensor, device=like.device)
    most = shape.max_positions if shape.rope is None else PAGE + 4
    long, tables = max(1, min(PAGE + 3, most - 1)), new([[3, 0], [1, 2]])
    prefill = Rows(new([*range(long), 0]), tables, new([0] * long + [1]), long)
    x = torch.randn(long + 3, shape.hidden, generator=torch.Generator().manual_seed(0)).to(like)
    return [(x[2:].clone(), prefill), (x[:2], Rows(new([long, 1]), tables))]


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
