"""ChatTTS's embeddings, and its heads for audio codes and for text."""

from functools import partial

import torch
from torch import Tensor

from workbench.models.decoder.sampling import apply_penalties, sample
from workbench.models.families.chattts.config import ChatTtsConfig
from workbench.models.kernels.linear import Linear, to_linear
from workbench.models.loading.weight_reader import WeightReader

_sample = partial(sample, top_p_first=True)


class Heads:
    def __init__(self, read: WeightReader, config: ChatTtsConfig, text_end: int) -> None:
        hidden, codes, words = config.hidden_size, config.num_audio_tokens, config.num_text_tokens
        groups = range(config.num_vq)

        def head(names: list[str], size: int) -> Linear:
            weights = [read.normed(name, size, hidden) for name in names]
            return to_linear(*((weight, weight.new_zeros(size)) for weight in weights))

        self._text = read.take("emb_text.weight", words, hidden)
        self._codes = torch.cat([read.take(f"emb_code.{n}.weight", codes, hidden) for n in groups])
        self._text_head = head(["head_text"], words)
        self._code_head = head([f"head_code.{n}" for n in groups], codes)
        device = self._text.device
        self._offsets = torch.arange(config.num_vq, device=device) * codes
        self._ends_speech = torch.arange(codes, device=device) == codes - 1
        self._ends_text = torch.arange(words, device=device) == text_end

    def embed_text(self, tokens: list[int]) -> Tensor:
        return self._text[torch.tensor(tokens, device=self._text.device)]

    def __call__(
        self,
        hidden: Tensor,
        settings: Tensor,
        ranks: Tensor,
        may_end: Tensor,  # [rows, 1]
        penalties: Tensor,  # [rows, groups, codes]
        noise: Tensor,  # the same
        text_noise: Tensor | None = None,  # [rows, words], only if some row is refining
    ) -> tuple[Tensor, ...]:
        """Give the codes, their embedding, the hidden states, any text, and a sum to check for NaN.

        Rows that speak and rows that refine share a step, and each ignores the other's results.
        """
        count, groups, _ = noise.shape
        logits = self._code_head(hidden).float()
        scores = apply_penalties(logits.view_as(penalties), penalties)
        scores = scores.masked_fill((self._ends_speech & ~may_end)[:, None], -torch.inf)
        each = (x[:, None].expand(-1, groups, -1).flatten(0, 1) for x in (settings, ranks))
        codes = _sample(scores.flatten(0, 1), next(each), next(each), noise.flatten(0, 1))
        codes = codes.view(count, groups)
        results = codes, self._codes[codes + self._offsets].sum(1), hidden
        if text_noise is None:
            return *results, logits.sum(1)
        scores = self._text_head(hidden).float().masked_fill(self._ends_text & ~may_end, -torch.inf)
        return *results, _sample(scores, settings, ranks, text_noise), logits.sum(1)
