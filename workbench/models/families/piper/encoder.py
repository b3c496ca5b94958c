"""The text encoder: a transformer whose attention has learned terms for nearby positions."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.piper.weights import Weights
from workbench.models.kernels.conv import make_conv
from workbench.models.kernels.linear import to_linear
from workbench.models.layers.packing import Packing


class TextEncoder:
    def __init__(self, weights: Weights) -> None:
        table = weights["enc_p.emb.weight"]
        self.num_symbols = len(table)
        self._embedding = table * math.sqrt(table.shape[1])
        depth = len(list(weights.numbered("enc_p.encoder.attn_layers.{}.conv_q")))
        self._layers = [_EncoderLayer(weights, index) for index in range(depth)]
        self._prior = weights.linear("enc_p.proj")

    def __call__(self, ids: Tensor, packing: Packing) -> tuple[Tensor, Tensor, Tensor]:
        """Hidden states, and the prior's mean and log deviation: each `[rows, channels]`."""
        x = self._embedding[ids]
        # On a CPU the padding of a joint attention costs more than a loop over the members.
        groups = [[span] for span in packing.spans] if x.is_cpu else [list(packing.spans)]
        views = [_AttentionView(spans, self._layers[0].window, x.device) for spans in groups]
        for layer in self._layers:
            x = layer(x, packing, views)
        mean, log_deviation = F.linear(x, *self._prior).chunk(2, dim=1)
        return x, mean, log_deviation


class _AttentionView:
    """Some members of a packed batch, padded to `[members, longest]` for attention alone."""

    def __init__(self, spans: list[range], window: int, device: torch.device) -> None:
        starts, lengths = torch.tensor([[span.start, len(span)] for span in spans]).T[..., None]
        position = torch.arange(max(map(len, spans)))
        real = position < lengths
        rows = starts + position * real
        near = position[:, None] + torch.arange(-window, window + 1)  # [longest, 2 * window + 1]
        self.rows = rows.to(device)
        self.real = real.flatten().nonzero()[:, 0].to(device)
        self.real_rows = rows[real].to(device)
        self.padding = None if real.all() else ~real[:, None, None].to(device)
        self.near = near.clamp(0, len(position) - 1).to(device)
        self.is_near = ((near >= 0) & (near < len(position))).float().to(device)


class _EncoderLayer:
    def __init__(self, weights: Weights, index: int) -> None:
        attention = f"enc_p.encoder.attn_layers.{index}"
        self._near_keys = weights[f"{attention}.emb_rel_k"][0]  # [2 * window + 1, head_dim]
        self._near_values = weights[f"{attention}.emb_rel_v"][0]
        self.window, self._head_dim = len(self._near_keys) // 2, self._near_keys.shape[1]
        q, k, v = (weights.linear(f"{attention}.conv_{part}") for part in "qkv")
        scale = self._head_dim**-0.5
        self._qkv_proj = to_linear((q[0] * scale, q[1] * scale), k, v)
        self._o_proj = to_linear(weights.linear(f"{attention}.conv_o"))
        self._up_conv = make_conv(*weights.conv(f"enc_p.encoder.ffn_layers.{index}.conv_1"))
        self._down_conv = make_conv(*weights.conv(f"enc_p.encoder.ffn_layers.{index}.conv_2"))
        self._norms = [weights.norm(f"enc_p.encoder.norm_layers_{n}.{index}") for n in (1, 2)]

    def __call__(self, x: Tensor, packing: Packing, views: list[_AttentionView]) -> Tensor:
        qkv = self._qkv_proj(x)
        attended = torch.zeros_like(x)
        for view in views:
            attended.index_copy_(0, view.real_rows, self._attend(qkv, view))
        x = packing.clear(self._norms[0](self._o_proj(attended, onto=x)))
        hidden = packing.clear(self._up_conv(x))
        return self._norms[1](self._down_conv(hidden, slope=0.0, onto=x))

    def _attend(self, qkv: Tensor, view: _AttentionView) -> Tensor:
        members, longest = view.rows.shape
        heads = F.embedding(view.rows, qkv).view(members, longest, 3, -1, self._head_dim)
        q, k, v = heads.permute(2, 0, 3, 1, 4).contiguous()  # [members, heads, longest, head_dim]
        near = view.near.expand(*q.shape[:2], -1, -1)
        scores = (q @ k.mT).scatter_add_(3, near, q @ self._near_keys.T * view.is_near)
        if view.padding is not None:
            scores.masked_fill_(view.padding, -math.inf)
        shares = scores.softmax(3)
        mixed: Tensor = shares @ v + (shares.gather(3, near) * view.is_near) @ self._near_values
        return mixed.transpose(1, 2).reshape(members * longest, -1).index_select(0, view.real)
