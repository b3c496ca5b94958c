"""The text encoder: a transformer whose attention has learned terms for nearby positions."""

import math
from collections.abc import Callable
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.piper.weights import Weights
from workbench.models.kernels.conv import make_conv
from workbench.models.kernels.linear import to_linear
from workbench.models.layers.attention_views import AttentionView, AttentionViews
from workbench.models.layers.packing import Packing
from workbench.models.layers.staging import Staged

_Nearby = Callable[[int], tuple[Tensor, Tensor]]


class TextEncoder:
    def __init__(self, weights: Weights) -> None:
        table = weights["enc_p.emb.weight"]
        self.num_symbols = len(table)
        self._embedding = table * math.sqrt(table.shape[1])
        depth = len(list(weights.numbered("enc_p.encoder.attn_layers.{}.conv_q")))
        self._layers = [_EncoderLayer(weights, index) for index in range(depth)]
        self._prior = weights.linear("enc_p.proj")
        self.channels = len(self._prior[1]) // 2  # of the latents

    def __call__(self, ids: Staged, packing: Packing) -> tuple[Tensor, Tensor, Tensor]:
        """Hidden states, and the prior's mean and log deviation: each `[rows, channels]`."""
        views, window = AttentionViews(packing), self._layers[0].window
        x = self._embedding[ids()]
        nearby = cache(partial(_nearby, window=window, device=x.device))
        for layer in self._layers:
            x = layer(x, packing, views, nearby)
        mean, log_deviation = F.linear(x, *self._prior).chunk(2, dim=1)
        return x, mean, log_deviation


def _nearby(length: int, window: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The positions near each one, and whether they exist. Both are `[length, 2 * window + 1]`."""
    near = torch.arange(-window, length + window, device=device).unfold(0, 2 * window + 1, 1)
    inside = near.clamp(0, length - 1).contiguous()
    return inside, (near == inside).float()


class _EncoderLayer:
    def __init__(self, weights: Weights, index: int) -> None:
        attention = f"enc_p.encoder.attn_layers.{index}"
        self._near = torch.cat([weights[f"{attention}.emb_rel_{part}"] for part in "kv"])
        self._near_keys, self._near_values = self._near  # each [2 * window + 1, head_dim]
        self.window, self._head_dim = len(self._near_keys) // 2, self._near_keys.shape[1]
        q, k, v = (weights.linear(f"{attention}.conv_{part}") for part in "qkv")
        scale = self._head_dim**-0.5
        self._qkv_proj = to_linear((q[0] * scale, q[1] * scale), k, v)
        self._o_proj = to_linear(weights.linear(f"{attention}.conv_o"))
        self._up_conv = make_conv(*weights.conv(f"enc_p.encoder.ffn_layers.{index}.conv_1"))
        self._down_conv = make_conv(*weights.conv(f"enc_p.encoder.ffn_layers.{index}.conv_2"))
        self._norms = [weights.norm(f"enc_p.encoder.norm_layers_{n}.{index}") for n in (1, 2)]

    def __call__(
        self, x: Tensor, packing: Packing, views: AttentionViews, nearby: _Nearby
    ) -> Tensor:
        attended = views.attend(
            self._qkv_proj(x), self._head_dim, partial(self._attend, nearby), self._near
        )
        x = packing.clear(self._norms[0](self._o_proj(attended, onto=x)))
        hidden = packing.clear(self._up_conv(x))
        return self._norms[1](self._down_conv(hidden, slope=0.0, onto=x))

    def _attend(self, nearby: _Nearby, heads: Tensor, view: AttentionView) -> Tensor:
        (q, k, v), (near, is_near) = heads.contiguous(), nearby(view.longest)
        near = near.expand(*q.shape[:2], -1, -1)
        scores = (q @ k.mT).scatter_add_(3, near, q @ self._near_keys.T * is_near)
        shares = (scores if view.mask is None else scores.add_(view.mask)).softmax(3)
        mixed: Tensor = shares @ v + (shares.gather(3, near) * is_near) @ self._near_values
        return mixed
