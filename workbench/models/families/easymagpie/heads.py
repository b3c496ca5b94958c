"""EasyMagpie's embeddings of text, phonemes and audio, and its heads for codes and phonemes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.layers import DecoderLayer
from workbench.models.decoder.prompt import NO_ID, lookup, lookup_each
from workbench.models.decoder.sampling import (
    Sampler,
)
from workbench.models.decoder.shape import Shape
from workbench.models.families.easymagpie.config import AUDIO_END, ModelConfig
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.kernels.linear import Linear, to_linear
from workbench.models.kernels.norm import Norm
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.weight_reader import WeightReader

_LARGEST_LOGIT = 100


@dataclass(frozen=True, slots=True)
class StepTokens:
    """The tokens whose embeddings are summed at one position. Any of the three may be empty."""

    text: Sequence[int] = ()
    phonemes: Sequence[int] = ()
    codes: Sequence[int] = ()

    def ids(self, config: ModelConfig) -> list[int]:
        """Give its row of ids. The first column is for the task's row."""
        phonemes = self.phonemes or [NO_ID] * config.phoneme_stacking_factor
        codes = self.codes or [NO_ID] * config.codes_per_step
        return [NO_ID, *(self.text or [NO_ID]), *phonemes, *codes]


def _local_layer(read: WeightReader, shape: Shape, has_convolutions: bool) -> DecoderLayer:
    def norm(name: str) -> Norm:
        return Norm(*read.affine(name, shape.hidden, biased=False), shape.epsilon)

    def wide(name: str, out: int, size: int) -> Linear:
        if not has_convolutions:
            return read.linear(f"pos_ff.{name}", out, size)
        return to_linear(read.pointwise(f"pos_ff.{name}.conv", out, size, biased=False))

    return DecoderLayer(
        norm("norm_self"),
        read.linear("self_attention.qkv_net", 3 * shape.hidden, shape.hidden),
        None,
        read.linear("self_attention.o_net", shape.hidden, shape.hidden),
        norm("norm_pos_ff"),
        wide("proj", shape.inner, shape.hidden),
        wide("o_net", shape.hidden, shape.inner),
    )


def _read_local(checkpoint: Checkpoint, dtype: torch.dtype, shape: Shape) -> Backbone:
    """Read the local transformer, whose MLPs are kernel-1 convolutions in NVIDIA's folders."""
    read = WeightReader(checkpoint, "local_transformer.", dtype)
    has_convolutions = "local_transformer.layers.0.pos_ff.proj.conv.weight" in checkpoint
    layers = [
        _local_layer(read.under(f"layers.{n}"), shape, has_convolutions)
        for n in range(shape.layers)
    ]
    positions = read.take("position_embeddings.weight", shape.max_positions, shape.hidden)
    return Backbone(shape, layers, None, positions)


class Heads:
    def __init__(
        self,
        checkpoint: Checkpoint,
        dtype: torch.dtype,
        config: ModelConfig,
        sequences: int,
        may_end: bool,
    ) -> None:
        read, self._config, self._dtype = WeightReader(checkpoint, "", dtype), config, dtype
        hidden, audio, local = config.hidden_size, config.audio_embedding_dim, config.local
        books, size = range(config.codes_per_step), config.audio_vocabulary
        self._text = read.table("text_embedding", config.text_vocab_size, hidden)
        self.device = self._text.device
        self.columns, self._sample = len(StepTokens().ids(config)), Sampler(size, self.device)
        if config.num_task_embeddings:
            self._tasks = read.take("task_embedding.weight", config.num_task_embeddings, hidden)
        self._codes = torch.stack(
            [read.take(f"audio_embeddings.{n}.weight", size, audio) for n in books]
        )
        self._audio_in_proj = read.projection("audio_in_projection", hidden, audio, biased=True)

        if stacked := config.phoneme_stacking_factor:
            count = config.phoneme_vocab_size
            self._phonemes = torch.stack(
                [read.take(f"phoneme_embeddings.{n}.weight", count, hidden) for n in range(stacked)]
            )
            self._phoneme_head = read.linear("phoneme_final_proj", stacked * count, hidden, True)

        self._local_in_proj = read.projection(
            "local_transformer_in_projection", local.hidden, hidden, biased=True
        )
        self._local = _read_local(checkpoint, dtype, local)
        self._local_out_proj = read.projection(
            "local_transformer_audio_out_projection", audio, local.hidden, biased=True
        )
        self._heads = [
            read.linear(f"local_transformer_out_projections.{n}", size, audio, True) for n in books
        ]
        self._pages = -(-config.codes_per_step // PAGE)
        self._cache = self._local.new_cache(sequences * self._pages)  # for one step
        self._is_banned = torch.arange(size, device=self.device) >= config.codebook_size
        self._is_banned[config.codebook_size + AUDIO_END] = not may_end

    def embed(self, ids: Tensor) -> Tensor:
        """A row's phonemes are averaged, and so are its codes."""
        config, codes = self._config, ids[:, -self._config.codes_per_step :]
        x = self._audio_in_proj(lookup_each(self._codes, codes).mean(1))
        x = x.masked_fill(codes[:, :1] < 0, 0) + lookup(self._text, ids[:, 1]).to(self._dtype)
        if stacked := config.phoneme_stacking_factor:
            x += lookup_each(self._phonemes, ids[:, 2 : 2 + stacked]).mean(1)
        return x + lookup(self._tasks, ids[:, 0]) if config.num_task_embeddings else x

    def __call__(self, hidden: Tensor, settings: Tensor, keys: Tensor) -> tuple[Tensor, ...]:
        """Give the codes, the phonemes, and a sum to check for NaN."""
        count, x, codes, raws = len(hidden), hidden, [], []
        tables = torch.arange(count * self._pages, device=self.device).view(count, -1)
        for n, head in enumerate(self._heads):
            rows = Rows(torch.full_like(tables[:, 0], n), tables)
            raw = head(
                self._local_out_proj(self._local(self._local_in_proj(x), rows, self._cache))
            ).float()
            raws.append(raw)
            logits = raw.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT)
            logits = logits.masked_fill(self._is_banned, -torch.inf)
            codes.append(self._sample(logits, settings, keys, n))
            x = self._audio_in_proj(self._codes[n][codes[-1]])
        return torch.stack(codes, 1), self._predict_phonemes(hidden), torch.cat(raws, 1).sum(1)

    def _predict_phonemes(self, hidden: Tensor) -> Tensor:
        """Predict greedily. If any has low confidence and none is the end, all become unknown."""
        config = self._config
        if not config.phoneme_stacking_factor:
            return hidden.new_zeros(len(hidden), 0, dtype=torch.long)
        logits = self._phoneme_head(hidden).view(len(hidden), config.phoneme_stacking_factor, -1)
        chances, best = logits.float().softmax(2).max(2)
        is_unsure = (chances < config.phoneme_confidence_unk_threshold).any(1, keepdim=True)
        is_end = (best == config.phoneme_start + 1).any(1, keepdim=True)
        return best.masked_fill(is_unsure & ~is_end, config.phoneme_start + 2)
