"""Encoders with constant results, which conversion runs once and stores as tables."""

from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.models.families.easymagpie.archive import NemoModelConfig
from workbench.models.families.easymagpie.config import CONTEXT_END, CONTEXT_START, ModelConfig
from workbench.models.loading.weight_reader import WeightReader

SPECIAL_TOKENS = 3  # after the tokenizer's: the start, the end, and no text
_CHAR_HEADS, _CHAR_POSITIONS, _SPEAKER_POSITIONS = 8, 256, 4096
_BATCH_ROWS = 4096


class _NemoTransformer:
    """NeMo's plain transformer, on `[sequences, rows, width]`."""

    def __init__(
        self, read: WeightReader, layers: int, heads: int, width: int, inner: int, positions: int
    ) -> None:
        shapes = {
            "norm_self": (width,),
            "self_attention.qkv_net": (3 * width, width),
            "self_attention.o_net": (width, width),
            "norm_pos_ff": (width,),
            "pos_ff.proj": (inner, width),
            "pos_ff.o_net": (width, inner),
        }
        self._layers = [
            [read.take(f"layers.{n}.{name}.weight", *shape) for name, shape in shapes.items()]
            for n in range(layers)
        ]
        self._positions = read.take("position_embeddings.weight", positions, width)
        self._heads = heads

    def __call__(self, x: Tensor, is_causal: bool) -> Tensor:
        x, width = x + self._positions[: x.shape[1]], x.shape[2:]
        for input_norm, qkv_proj, o_proj, mlp_norm, up_proj, down_proj in self._layers:
            heads = F.linear(F.layer_norm(x, width, input_norm), qkv_proj).view(
                *x.shape[:2], 3, self._heads, -1
            )
            queries, keys, values = heads.permute(2, 0, 3, 1, 4)
            y = F.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)
            x = x + F.linear(y.transpose(1, 2).flatten(2), o_proj)
            inner = F.gelu(F.linear(F.layer_norm(x, width, mlp_norm), up_proj), approximate="tanh")
            x = x + F.linear(inner, down_proj)
        return x


def embed_by_characters(
    read: WeightReader, vocabulary: dict[str, int], padding: int, width: int
) -> Tensor:
    """Embed each token from its characters. The alphabet is the one-character tokens."""
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    letters = {letter: n for n, letter in enumerate(t for t in tokens if len(t) == 1)}
    if max(map(len, tokens)) > _CHAR_POSITIONS or not letters.keys() >= set("".join(tokens)):
        raise WorkbenchError(
            "The tokenizer has tokens that are too long, or that have unknown characters. "
            "Give the model's own."
        )
    characters = [[letters[letter] for letter in token] for token in tokens]
    characters += [[len(letters) + n] for n in range(SPECIAL_TOKENS)]
    characters[padding] = [len(letters) + SPECIAL_TOKENS]

    table = read.take("embed_tokens.weight", len(letters) + SPECIAL_TOKENS + 1, width)
    encode = _NemoTransformer(
        read.under("encoder"), 1, _CHAR_HEADS, width, 4 * width, _CHAR_POSITIONS
    )
    by_length, rows = defaultdict(list), torch.empty(len(characters), width)
    for token, ids_of_token in enumerate(characters):
        by_length[len(ids_of_token)].append(token)
    for length, alike in by_length.items():
        for start in range(0, len(alike), size := _BATCH_ROWS // length):
            batch = alike[start : start + size]
            ids = torch.tensor([characters[token] for token in batch], device=table.device)
            rows[batch] = encode(table[ids], is_causal=True).mean(1).cpu()
    return rows


def default_speaker(read: WeightReader, settings: NemoModelConfig, config: ModelConfig) -> Tensor:
    """Build NeMo's prompt for no clip: the context's start token and then its end token."""
    width, audio = config.hidden_size, config.audio_embedding_dim
    marks = [config.codebook_size + CONTEXT_START, config.codebook_size + CONTEXT_END]
    x = torch.stack(
        [
            read.take(f"audio_embeddings.{n}.weight", config.audio_vocabulary, audio)[marks]
            for n in range(config.codes_per_step)
        ]
    ).mean(0)
    if audio != width:
        x = F.linear(x, *read.affine("audio_in_projection", width, audio))
    if settings.use_speaker_encoder:
        layers, heads = settings.speaker_encoder_n_layers, settings.speaker_encoder_n_heads
        inner = settings.speaker_encoder_d_ffn or 2 * width
        read = read.under("speaker_encoder")
        x = _NemoTransformer(read, layers, heads, width, inner, _SPEAKER_POSITIONS)(x[None], False)[
            0
        ]
    return x.cpu()
