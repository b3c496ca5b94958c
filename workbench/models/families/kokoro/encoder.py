"""Conditioning: from phonemes to their durations, and to features for prosody and for content."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.kokoro.layers import EPSILON, SLOPE, Lstm, StyleAffine, TimeOrder
from workbench.models.families.kokoro.weights import Weights
from workbench.models.kernels.activations import tanh_gelu
from workbench.models.kernels.linear import to_linear
from workbench.models.layers.attention_views import AttentionView, AttentionViews
from workbench.models.layers.packing import Packing
from workbench.models.layers.staging import Staging

_LAYER = "encoder/bert/encoder/albert_layer_groups.0/albert_layers.0"
_PREDICTOR = "encoder/predictor"
_BERT_DEPTH, _BERT_HEADS, _BERT_EPSILON = 12, 12, 1e-12
SYMBOL_MULTIPLE = 16


@dataclass(frozen=True, slots=True)
class Encoding:
    """A packed batch, with a row for each phoneme."""

    packing: Packing
    prosody: Tensor
    content: Tensor
    durations: Tensor  # in frames, not yet rounded


class TextEncoder:
    def __init__(self, weights: Weights) -> None:
        self._bert = _Albert(weights)
        self._stack = [
            (
                Lstm(weights, f"{_PREDICTOR}/text_encoder/lstms.{n}"),
                StyleAffine(weights, f"{_PREDICTOR}/text_encoder/lstms.{n + 1}"),
            )
            for n in (0, 2, 4)
        ]
        self._timing = Lstm(weights, f"{_PREDICTOR}/lstm")
        durations = weights.linear(f"{_PREDICTOR}/duration_proj/linear_layer")
        self._durations, self._most_frames = to_linear(durations, padded=True), len(durations[1])
        self._table = weights.tensor("encoder.text_encoder.embedding.weight")
        names = [f"encoder/text_encoder/cnn.{n}/cnn.{n}" for n in range(3)]
        self._convs = [(weights.conv(f"{n}.0"), weights.norm(f"{n}.1", EPSILON)) for n in names]
        self._content = Lstm(weights, "encoder/text_encoder/lstm")
        self.num_symbols = len(self._table)

    def __call__(self, members: Sequence[Sequence[int]], styles: Tensor) -> Encoding:
        lengths, staging = [*map(len, members)], Staging(styles.device)
        packing = Packing.with_gaps(lengths, 2, staging, SYMBOL_MULTIPLE, alignment=8)
        order, views = TimeOrder(packing), AttentionViews(packing)
        ids, positions = packing.stage(members), packing.stage(map(np.arange, lengths))

        beside = packing.spread(styles).expand(packing.rows, -1)
        prosody = torch.cat([self._bert(ids(), positions(), views), beside], 1)
        for lstm, styling in self._stack:
            x, (gain, offset) = lstm(prosody, order), packing.spread(styling(styles)).unbind(1)
            prosody = torch.cat([F.layer_norm(x, x.shape[1:]).mul_(gain).add_(offset), beside], 1)
        shares = self._durations(self._timing(prosody, order)).sigmoid_()[:, : self._most_frames]

        x = packing.clear(self._table[ids()])
        for conv, norm in self._convs:
            x = packing.clear(F.leaky_relu_(norm(conv(x)), SLOPE))
        return Encoding(packing, prosody, self._content(x, order), shares.sum(1))


class _Albert:
    """One transformer layer, applied twelve times."""

    def __init__(self, weights: Weights) -> None:
        prefix = "encoder.bert.embeddings"
        self._words = weights.tensor(f"{prefix}.word_embeddings.weight")
        self._words += weights.tensor(f"{prefix}.token_type_embeddings.weight")[0]
        self._positions = weights.tensor(f"{prefix}.position_embeddings.weight")
        self._embedding_norm = weights.norm("encoder/bert/embeddings/LayerNorm", _BERT_EPSILON)
        self._attention_norm = weights.norm(f"{_LAYER}/attention/LayerNorm", _BERT_EPSILON)
        self._mlp_norm = weights.norm(f"{_LAYER}/full_layer_layer_norm", _BERT_EPSILON)
        self._embedding_proj = weights.dense("encoder/bert/encoder/embedding_hidden_mapping_in")
        q, k, v = (weights.linear(f"{_LAYER}/attention/{n}") for n in ("query", "key", "value"))
        scale = (len(q[1]) // _BERT_HEADS) ** -0.5
        self._qkv_proj = to_linear((q[0] * scale, q[1] * scale), k, v)
        self._o_proj = weights.dense(f"{_LAYER}/attention/dense")
        self._up_proj = weights.dense(f"{_LAYER}/ffn")
        self._down_proj = weights.dense(f"{_LAYER}/ffn_output")
        self._output_proj = weights.dense("encoder/bert_encoder")

    def __call__(self, ids: Tensor, positions: Tensor, views: AttentionViews) -> Tensor:
        x = self._embedding_proj(
            self._embedding_norm(self._words[ids] + self._positions[positions])
        )
        for _ in range(_BERT_DEPTH):
            attended = views.attend(self._qkv_proj(x), x.shape[1] // _BERT_HEADS, _attend)
            x = self._attention_norm(self._o_proj(attended, add=x))
            x = self._mlp_norm(self._down_proj(tanh_gelu(self._up_proj(x)), add=x))
        return self._output_proj(x)


def _attend(heads: Tensor, view: AttentionView) -> Tensor:
    queries, keys, values = heads
    return F.scaled_dot_product_attention(queries, keys, values, view.mask, scale=1)
