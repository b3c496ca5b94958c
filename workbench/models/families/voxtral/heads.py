"""From the backbone's hidden states to frames: a semantic code, then acoustic ones by a flow."""

import math
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.layers import DecoderLayer, llama_layer
from workbench.models.decoder.prompt import NO_ID, lookup
from workbench.models.families.voxtral.config import (
    EMPTY,
    END,
    SPECIAL_CODES,
    AudioConfig,
    VoxtralConfig,
)
from workbench.models.families.voxtral.layout import to_shape
from workbench.models.kernels.linear import OUTPUT_MULTIPLE, to_linear
from workbench.models.kernels.noise import normal
from workbench.models.layers.packing import round_up
from workbench.models.loading.weight_reader import WeightReader

GUIDANCE = 1.2
TABLE_MULTIPLE = 128  # the checkpoint pads its tables' rows to this
_TOKENS = 3  # the flow's state, its time, and the backbone's hidden state


def feed_forward(layer: DecoderLayer, x: Tensor) -> Tensor:
    gate, up = layer.gate_up_proj(layer.post_attention_layernorm(x)).chunk(2, 1)
    return layer.down_proj(F.silu(gate) * up, add=x)


class FlowMatchingHead:
    """Euler steps from noise. The guided and unguided rows of a whole batch share each pass."""

    def __init__(self, read: WeightReader, config: AudioConfig, hidden: int) -> None:
        flow, books = config.flow, config.n_acoustic_codebook
        self._shape, self._dtype = to_shape(flow, flow.n_layers), read.dtype
        # The state is padded to a width that the fast CPU kernel takes. That kernel rounds a row
        # the same way in any batch, which torch's does not, and the last bit can change a code.
        self._spare = spare = -books % OUTPUT_MULTIPLE
        weight, bias = read.affine("input_projection", flow.dim, books, biased=False)
        self._from_state = to_linear((F.pad(weight, (0, spare)), bias))
        self._from_hidden = read.linear("llm_projection", flow.dim, hidden)
        self._times = _embed_times(
            read.take("time_projection.weight", flow.dim, flow.dim), flow.steps
        )
        self._layers = [
            llama_layer(read.under(f"layers.{n}"), self._shape) for n in range(flow.n_layers)
        ]
        self._norm = read.norm("norm", flow.dim, flow.norm_eps)
        velocity = read.affine("acoustic_codebook_output", books, flow.dim, biased=False)
        self._to_velocity = to_linear(velocity, padded=True)

    def __call__(self, hidden: Tensor, noise: Tensor) -> Tensor:
        """The state stays float32, since bfloat16 is coarse beside the levels that it rounds to."""
        given = self._from_hidden(hidden)
        conditions = torch.cat([given, torch.zeros_like(given)])
        state = F.pad(noise, (0, self._spare))
        for time in self._times.unbind():
            states = self._from_state(state.to(self._dtype)).repeat(2, 1)
            x = torch.stack([states, time.expand_as(states), conditions], 1).flatten(0, 1)
            for n, layer in enumerate(self._layers, start=1):
                x = self._transform(layer, x, 1 if n == len(self._layers) else _TOKENS)
            guided, unguided = self._to_velocity(self._norm(x)).float().chunk(2)
            state = state + (GUIDANCE * guided + (1 - GUIDANCE) * unguided) / len(self._times)
        return state[:, : noise.shape[1]]

    def _transform(self, layer: DecoderLayer, x: Tensor, kept: int) -> Tensor:
        """Run a layer, and give the first `kept` of each three tokens. The last layer needs 1."""
        shape = self._shape
        heads = layer.qkv_proj(layer.input_layernorm(x)).view(
            len(x) // _TOKENS, _TOKENS, -1, shape.head_size
        )
        sizes = [shape.heads, shape.kv_heads, shape.kv_heads]
        queries, keys, values = torch.split(heads.transpose(1, 2), sizes, 1)
        grouped = queries[:, :, :kept].reshape(len(heads), shape.kv_heads, -1, shape.head_size)
        seen = F.scaled_dot_product_attention(grouped, keys, values)
        seen = seen.reshape(len(heads), shape.heads, kept, -1).transpose(1, 2)
        x = x.view(len(heads), _TOKENS, -1)[:, :kept].flatten(0, 1)
        return feed_forward(layer, layer.o_proj(seen.reshape(len(x), -1), add=x))


def _embed_times(projection: Tensor, steps: int) -> Tensor:
    half = len(projection) // 2
    rates = torch.exp(-math.log(10_000) * torch.arange(half) / half)
    angles = (torch.arange(steps)[:, None] / steps * rates).to(projection.device)
    return F.linear(torch.cat([angles.cos(), angles.sin()], 1), projection.float()).to(projection)


class Heads:
    """The semantic and acoustic heads, with the embeddings. A row of ids is a token, then codes."""

    def __init__(self, read: WeightReader, params: VoxtralConfig, *, may_end: bool) -> None:
        audio, tables = params.multimodal.audio, read.under("mm_audio_embeddings")
        sizes, self.dtype = audio.table_sizes, read.dtype
        self.columns, self._levels = 1 + len(sizes), audio.acoustic_codebook_size
        self._text = tables.table("tok_embeddings", params.vocab_size, params.dim)
        self._codes = tables.table(
            "audio_codebook_embeddings.embeddings", round_up(sum(sizes), TABLE_MULTIPLE), params.dim
        )
        self._offsets = torch.tensor([0, *accumulate(sizes[:-1])], device=self._codes.device)

        read = read.under("acoustic_transformer")
        self._flow = FlowMatchingHead(read, audio, params.dim)
        padded = round_up(sizes[0], TABLE_MULTIPLE)
        self._to_logits = read.linear("semantic_codebook_output", padded, params.dim)
        codes = torch.arange(padded, device=self._codes.device)
        self._is_barred = (codes == EMPTY) | (codes >= sizes[0]) | ((codes == END) & (not may_end))

    def embed(self, ids: Tensor) -> Tensor:
        codes = torch.where(ids[:, 1:] < 0, NO_ID, ids[:, 1:] + self._offsets)
        rows = lookup(self._codes, codes).sum(1, dtype=torch.float32)
        return (rows + lookup(self._text, ids[:, 0])).to(self.dtype)

    def __call__(self, hidden: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Give each row's codes, and a sum to check for NaN."""
        noise = normal(keys[:, None], torch.arange(len(self._offsets) - 1, device=keys.device))
        logits = self._to_logits(hidden).float()
        semantic = logits.masked_fill(self._is_barred, -torch.inf).argmax(1, keepdim=True)
        state = self._flow(hidden, noise)
        # A NaN would become an index outside the table, which on CUDA ends every request.
        levels = (state.nan_to_num().clamp(-1, 1) + 1) / 2 * (self._levels - 1)
        codes = torch.cat([semantic, levels.round().long() + SPECIAL_CODES], 1)
        return codes, logits.sum(1) + state.sum(1)
