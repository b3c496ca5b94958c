"""Conditioning: from phonemes to their durations, and to features for prosody and for content."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.kokoro.layers import EPSILON, SLOPE, Lstm, StyleAffine
from workbench.models.families.kokoro.weights import Weights
from workbench.models.layers.packing import Packing

_LAYER = "encoder/bert/encoder/albert_layer_groups.0/albert_layers.0"
_PREDICTOR = "encoder/predictor"
_BERT_DEPTH, _BERT_HEADS, _BERT_EPSILON = 12, 12, 1e-12
_ROW_MULTIPLE = 16


@dataclass(frozen=True, slots=True)
class Encoding:
    """A row for each phoneme."""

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
        self._durations = weights.linear(f"{_PREDICTOR}/duration_proj/linear_layer")
        self._table = weights.tensor("encoder.text_encoder.embedding.weight")
        names = [f"encoder/text_encoder/cnn.{n}/cnn.{n}" for n in range(3)]
        self._convs = [(weights.conv(f"{n}.0"), weights.norm(f"{n}.1", EPSILON)) for n in names]
        self._content = Lstm(weights, "encoder/text_encoder/lstm")
        self.num_symbols = len(self._table)

    def __call__(self, ids: list[Tensor], styles: list[Tensor]) -> list[Encoding]:
        packing = Packing.with_gaps([*map(len, ids)], 2, ids[0].device, _ROW_MULTIPLE, alignment=8)
        prosody = _with_style(packing.unpack(self._bert(ids, packing)), styles)
        for lstm, styling in self._stack:
            normed = [F.layer_norm(x, x.shape[1:]) for x in lstm(prosody)]
            pairs = zip(normed, map(styling, styles), strict=True)
            prosody = _with_style(
                [x.mul_(gain).add_(offset) for x, (gain, offset) in pairs], styles
            )
        durations = [F.linear(x, *self._durations).sigmoid().sum(1) for x in self._timing(prosody)]

        x = packing.pack([self._table[member] for member in ids])
        for conv, norm in self._convs:
            x = packing.clear(F.leaky_relu_(norm(conv(x)), SLOPE))
        return [*map(Encoding, prosody, self._content(packing.unpack(x)), durations)]


def _with_style(members: list[Tensor], styles: list[Tensor]) -> list[Tensor]:
    pairs = zip(members, styles, strict=True)
    return [torch.cat([x, style.expand(len(x), -1)], 1) for x, style in pairs]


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
        self._qkv_proj = weights.dense(
            *(f"{_LAYER}/attention/{n}" for n in ("query", "key", "value"))
        )
        self._o_proj = weights.dense(f"{_LAYER}/attention/dense")
        self._up_proj = weights.dense(f"{_LAYER}/ffn")
        self._down_proj = weights.dense(f"{_LAYER}/ffn_output")
        self._output_proj = weights.dense("encoder/bert_encoder")

    def __call__(self, ids: list[Tensor], packing: Packing) -> Tensor:
        x = packing.pack([self._words[member] + self._positions[: len(member)] for member in ids])
        x = self._embedding_proj(self._embedding_norm(x))
        for _ in range(_BERT_DEPTH):
            attended = packing.pack([*map(_attend, packing.unpack(self._qkv_proj(x)))])
            x = self._attention_norm(self._o_proj(attended, add=x))
            x = self._mlp_norm(self._down_proj(_gelu(self._up_proj(x)), add=x))
        return self._output_proj(x)


def _attend(projected: Tensor) -> Tensor:
    heads = projected.view(1, len(projected), 3, _BERT_HEADS, -1).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(*heads)[0].transpose(0, 1).flatten(1)


def _gelu(x: Tensor) -> Tensor:
    """On a CPU, torch's GELU rounds differently with the number of threads, and this does not."""
    if not x.is_cpu:
        return F.gelu(x, approximate="tanh")
    inner = x.square().mul_(0.044715 * 0.7978845608).add_(0.7978845608).mul_(x)
    return inner.tanh_().add_(1).mul_(x).mul_(0.5)
