"""The talker's embeddings, its head, and the code predictor that completes each frame."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.prompt import lookup, lookup_each
from workbench.models.decoder.sampling import (
    Sampler,
    penalize,
)
from workbench.models.families.qwen3_tts.config import TalkerConfig
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.loading.weight_reader import WeightReader

_CONTROL_CODES = 1024  # at the top of the vocabulary


class Heads:
    """A row of ids is a text token and then a frame's codes."""

    def __init__(self, read: WeightReader, config: TalkerConfig, sequences: int) -> None:
        inner = config.code_predictor_config
        hidden = config.hidden_size
        wide = config.text_hidden_size
        self.config, self.dtype, self.groups = config, read.dtype, config.num_code_groups
        self._text = read.table("model.text_embedding", config.text_vocab_size, wide)
        self._text_fc1 = read.linear("text_projection.linear_fc1", wide, wide, biased=True)
        self._text_fc2 = read.linear("text_projection.linear_fc2", hidden, wide, biased=True)
        self.codes = read.take("model.codec_embedding.weight", config.vocab_size, hidden)
        self.columns, device = 1 + self.groups, self.codes.device
        self._first_head = read.linear("codec_head", config.vocab_size, hidden)

        read, later = read.under("code_predictor"), range(self.groups - 1)
        self._predictor = Backbone.read(read.under("model"), inner.backbone())
        self._tables = torch.stack(
            [read.table(f"model.codec_embedding.{n}", inner.vocab_size, hidden) for n in later]
        )
        self._heads = [
            read.linear(f"lm_head.{n}", inner.vocab_size, inner.hidden_size) for n in later
        ]
        self._project = read.projection("small_to_mtp_projection", inner.hidden_size, hidden, True)
        self._sample_first = Sampler(config.vocab_size, device)
        self._sample_rest = Sampler(inner.vocab_size, device)

        pages = -(-self.groups // PAGE)
        self._cache = self._predictor.new_cache(sequences * pages)  # for one frame
        self._page_tables = torch.arange(sequences * pages, device=device).view(sequences, pages)
        self._positions = torch.arange(self.groups + 1, device=device)[:, None].repeat(1, sequences)

        ids = torch.arange(config.vocab_size, device=device)
        self._is_end = ids == config.codec_eos_token_id
        self._is_control = ids >= min(config.vocab_size - _CONTROL_CODES, inner.vocab_size)

    def embed(self, ids: Tensor) -> Tensor:
        text = self._text_fc1(self._text[ids[:, 0]].to(self.dtype))
        codes = lookup_each(self._tables, ids[:, 2:]).sum(1, dtype=torch.float32)
        codes = (codes + lookup(self.codes, ids[:, 1])).to(self.dtype)
        return self._text_fc2(F.silu(text), add=codes)

    def __call__(
        self,
        hidden: Tensor,
        settings: Tensor,  # [rows, 2, 4]: for the first code, and for the rest
        keys: Tensor,
        seen: Tensor,  # the first codes so far, as bits
        may_end: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Give a frame's codes, and a sum to check for NaN."""
        logits = penalize(self._first_head(hidden), seen, settings[:, 0])
        sums = logits.sum(1)  # with NaN, a banned code could be drawn
        is_banned = torch.where(self._is_end, ~may_end[:, None], self._is_control)
        logits = logits.masked_fill(is_banned, -torch.inf)
        codes = [self._sample_first(logits, settings[:, 0], keys)]

        count = len(hidden)
        tables, pairs = self._page_tables[:count], torch.arange(2 * count, device=hidden.device)
        x = torch.stack([hidden, self.codes[codes[0]]], 1).flatten(0, 1)
        rows = Rows(pairs % 2, tables, pairs // 2, 2)
        for group, head in enumerate(self._heads, start=1):
            x = self._predictor(self._project(x), rows, self._cache)
            logits = head(x[1::2].contiguous() if group == 1 else x)
            codes.append(self._sample_rest(logits, settings[:, 1], keys, group))
            x = self._tables[group - 1][codes[-1]].to(self.dtype)
            rows = Rows(self._positions[group + 1, :count], tables)
        return torch.stack(codes, 1), sums + logits.float().sum(1)
