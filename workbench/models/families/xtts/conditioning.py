"""A clip's latents, which open the prompt. It runs only when a voice is baked."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.xtts.config import CLIP_RATE, VOICE_ROWS, XttsConfig
from workbench.models.layers.mel import mel_bands
from workbench.models.loading.weight_reader import WeightReader

_FFT, _WINDOW, _HOP, _BANDS, _TOP_HZ = 2048, 1024, 256, 80, 8000
_BLOCKS, _GROUPS = 6, 32
_LAYERS, _HEADS, _HEAD_SIZE = 2, 8, 64  # of the perceiver
_LEAST_PIECE_S = 0.33


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """From `[rows, heads, size]` to `[rows, heads * size]`."""
    queries, keys, values = (x.transpose(0, 1)[None] for x in (queries, keys, values))
    return F.scaled_dot_product_attention(queries, keys, values)[0].transpose(0, 1).flatten(1)


class _AttentionBlock:
    def __init__(self, read: WeightReader, hidden: int, heads: int) -> None:
        self._norm, self._heads = read.affine("norm", hidden), heads
        self._qkv_proj = read.pointwise("qkv", 3 * hidden, hidden)
        self._o_proj = read.pointwise("proj_out", hidden, hidden)

    def __call__(self, x: Tensor) -> Tensor:
        x = F.group_norm(x.T[None], _GROUPS, *self._norm)[0].T  # the residual is normed too
        qkv = F.linear(x, *self._qkv_proj).view(len(x), self._heads, 3, -1)
        return x + F.linear(_attend(*qkv.unbind(2)), *self._o_proj)


class _PerceiverLayer:
    def __init__(self, read: WeightReader, hidden: int) -> None:
        width, inner = _HEADS * _HEAD_SIZE, hidden * 8 // 3
        self._q_proj = read.take("0.to_q.weight", width, hidden)
        self._kv_proj = read.take("0.to_kv.weight", 2 * width, hidden)
        self._o_proj = read.take("0.to_out.weight", hidden, width)
        self._gate_up_proj = read.affine("1.0", 2 * inner, hidden)
        self._down_proj = read.affine("1.2", hidden, inner)

    def __call__(self, x: Tensor, context: Tensor) -> Tensor:
        queries = F.linear(x, self._q_proj).view(-1, _HEADS, _HEAD_SIZE)
        pairs = F.linear(torch.cat([x, context]), self._kv_proj).view(-1, 2, _HEADS, _HEAD_SIZE)
        x = x + F.linear(_attend(queries, *pairs.unbind(1)), self._o_proj)
        values, gates = F.linear(x, *self._gate_up_proj).chunk(2, 1)
        return x + F.linear(values * F.gelu(gates), *self._down_proj)


class ConditioningEncoder:
    def __init__(self, read: WeightReader, config: XttsConfig) -> None:
        hidden, heads = config.model_args.gpt_n_model_channels, config.model_args.gpt_n_heads
        self._config, self._mel_scales = config, read.take("mel_stats", _BANDS)
        encoder = read.under("gpt.conditioning_encoder")
        self._input_proj = encoder.pointwise("init", hidden, _BANDS)
        self._blocks = [
            _AttentionBlock(encoder.under(f"attn.{n}"), hidden, heads) for n in range(_BLOCKS)
        ]
        read = read.under("gpt.conditioning_perceiver")
        self._latents = read.take("latents", VOICE_ROWS, hidden)
        self._layers = [_PerceiverLayer(read.under(f"layers.{n}"), hidden) for n in range(_LAYERS)]
        self._gain = read.take("norm.gamma", hidden) * math.sqrt(hidden)

    def __call__(self, samples: Tensor) -> Tensor:
        """Average the latents of the clip's pieces."""
        if self._config.gpt_cond_len > 0:
            samples = samples[: self._config.gpt_cond_len * CLIP_RATE]
        pieces = torch.split(samples, self._config.gpt_cond_chunk_len * CLIP_RATE)
        kept = [piece for piece in pieces if len(piece) >= _LEAST_PIECE_S * CLIP_RATE]
        return torch.stack([self._encode(piece) for piece in kept]).mean(0)

    def _encode(self, samples: Tensor) -> Tensor:
        window = torch.hann_window(_WINDOW)
        spectrum = torch.stft(samples, _FFT, _HOP, _WINDOW, window, return_complex=True)
        mels = mel_bands(CLIP_RATE, _FFT, _BANDS, _TOP_HZ, "htk") @ spectrum.abs().square()
        context = F.linear(mels.clamp(min=1e-5).log().T / self._mel_scales, *self._input_proj)
        for block in self._blocks:
            context = block(context)
        x = self._latents
        for layer in self._layers:
            x = layer(x, context)
        return F.normalize(x) * self._gain
