"""ChatTTS's embeddings, and its heads for audio codes and for text."""

import torch
from torch import Tensor

from workbench.models.decoder.prompt import lookup, lookup_each
from workbench.models.decoder.sampling import (
    Sampler,
    apply_penalties,
)
from workbench.models.families.chattts.config import ChatTtsConfig
from workbench.models.kernels.linear import Linear, to_linear
from workbench.models.loading.weight_reader import WeightReader


class Heads:
    """A row of ids is a text token, and then a code of each group."""

    def __init__(self, read: WeightReader, config: ChatTtsConfig, text_end: int) -> None:
        hidden, codes, words = config.hidden_size, config.num_audio_tokens, config.num_text_tokens
        groups = range(config.num_vq)

        def head(names: list[str], size: int) -> Linear:
            weights = [read.normed(name, size, hidden) for name in names]
            return to_linear(*((weight, weight.new_zeros(size)) for weight in weights))

        self._text = read.take("emb_text.weight", words, hidden)
        self._codes = torch.stack(
            [read.take(f"emb_code.{n}.weight", codes, hidden) for n in groups]
        )
        self._text_head = head(["head_text"], words)
        self._code_head = head([f"head_code.{n}" for n in groups], codes)
        device = self._text.device
        self.columns = 1 + config.num_vq
        self._sample_codes = Sampler(codes, device, top_p_first=True)
        self._sample_text = Sampler(words, device, top_p_first=True)
        self._ends_speech = torch.arange(codes, device=device) == codes - 1
        self._ends_text = torch.arange(words, device=device) == text_end

    def embed(self, ids: Tensor) -> Tensor:
        return lookup(self._text, ids[:, 0]) + lookup_each(self._codes, ids[:, 1:]).sum(1)

    def __call__(
        self,
        hidden: Tensor,
        settings: Tensor,
        keys: Tensor,
        may_end: Tensor,
        is_refining: Tensor,
        recent: Tensor,  # [rows, steps, groups]. A code is penalised once for each time it is here
    ) -> tuple[Tensor, ...]:
        """Give the codes, the hidden states, a text token, and a sum to check for NaN.

        Rows that speak and rows that refine share a step, and each ignores the other's results.
        """
        logits, may_end = self._code_head(hidden).float(), may_end[:, None]
        scores = logits.view(len(hidden), *self._codes.shape[:2])
        counts = torch.zeros_like(scores).scatter_add_(
            2, recent.mT.clamp(min=0), (recent.mT >= 0).float()
        )
        scores = apply_penalties(scores, settings[:, 3, None, None] ** counts)
        scores = scores.masked_fill((self._ends_speech & ~may_end)[:, None], -torch.inf)
        codes = self._sample_codes(scores, settings, keys)
        tokens = codes[:, 0]
        if not hidden.is_cpu or is_refining.any():  # a graph cannot ask
            scores = self._text_head(hidden).masked_fill(self._ends_text & ~may_end, -torch.inf)
            tokens = self._sample_text(scores, settings, keys)
        return codes, hidden.float(), tokens, logits.sum(1)
