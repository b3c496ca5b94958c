"""The talker's embeddings, its head, and the code predictor that completes each frame."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.sampling import apply_penalties, sample
from workbench.models.families.qwen3_tts.config import TalkerConfig
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.loading.weight_reader import WeightReader

_CONTROL_CODES = 1024  # at the top of the vocabulary


class Heads:
    def __init__(self, read: WeightReader, config: TalkerConfig, max_batch_rows: int) -> None:
        inner = config.code_predictor_config
        hidden = config.hidden_size
        wide = config.text_hidden_size
        self.config, self.dtype, self.groups = config, read.dtype, config.num_code_groups
        self._text = read.table("model.text_embedding", config.text_vocab_size, wide)
        self._text_fc1 = read.linear("text_projection.linear_fc1", wide, wide, biased=True)
        self._text_fc2 = read.linear("text_projection.linear_fc2", hidden, wide, biased=True)
        self.codes = read.take("model.codec_embedding.weight", config.vocab_size, hidden)
        self.device = self.codes.device
        self._first_head = read.linear("codec_head", config.vocab_size, hidden)

        read, later = read.under("code_predictor"), range(self.groups - 1)
        self._predictor = Backbone.read(read.under("model"), inner.backbone())
        self._tables = [self.codes]
        self._tables += [
            read.table(f"model.codec_embedding.{n}", inner.vocab_size, hidden) for n in later
        ]
        self._heads = [
            read.linear(f"lm_head.{n}", inner.vocab_size, inner.hidden_size) for n in later
        ]
        self._project = read.projection("small_to_mtp_projection", inner.hidden_size, hidden, True)
        self._pages = -(-self.groups // PAGE)
        self._cache = self._predictor.new_cache(max_batch_rows * self._pages)  # for one frame

        ids = torch.arange(config.vocab_size, device=self.device)
        self._is_end = ids == config.codec_eos_token_id
        self._is_control = ids >= min(config.vocab_size - _CONTROL_CODES, inner.vocab_size)

    def embed_text(self, tokens: list[int]) -> Tensor:
        rows = self._text[torch.tensor(tokens, device=self.device)].to(self.dtype)
        return self._text_fc2(F.silu(self._text_fc1(rows)))

    def embed_frames(self, codes: Tensor) -> Tensor:
        """From `[frames, groups]`."""
        rows = [table[codes[:, n]].to(self.dtype) for n, table in enumerate(self._tables)]
        return torch.stack(rows, 1).sum(1)

    def frame(
        self,
        hidden: Tensor,
        settings: Tensor,  # [rows, 2, 3]: for the first code, and for the rest
        ranks: Tensor,
        penalties: Tensor,
        may_end: Tensor,  # [rows, 1]
        noise: Tensor,  # [rows, groups, vocabulary]
    ) -> tuple[Tensor, ...]:
        """Give the codes, their embedding for the next step, and a sum to check for NaN."""
        logits = apply_penalties(self._first_head(hidden).float(), penalties)
        is_banned = torch.where(self._is_end, ~may_end, self._is_control)
        codes = [
            sample(logits.masked_fill(is_banned, -torch.inf), settings[:, 0], ranks, noise[:, 0])
        ]

        count = len(hidden)
        tables = torch.arange(count * self._pages, device=self.device).view(count, -1)
        x = torch.cat([hidden, self.codes[codes[0]]])
        rows = Rows(torch.arange(2 * count, device=self.device) // count, tables.repeat(2, 1))
        for group, head in enumerate(self._heads, start=1):
            x = self._predictor(self._project(x), rows, self._cache)
            logits = head(x[-count:])
            codes.append(sample(logits, settings[:, 1], ranks, noise[:, group]))
            x = self._tables[group][codes[-1]].to(self.dtype)
            rows = Rows(torch.full_like(codes[0], group + 1), tables)
        frames = torch.stack(codes, 1)
        return frames, self.embed_frames(frames), logits.float().sum(1)
