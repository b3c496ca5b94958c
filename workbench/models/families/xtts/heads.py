"""XTTS's embeddings, and the head that gives a latent and a code."""

import torch
from torch import Tensor

from workbench.models.decoder.prompt import lookup
from workbench.models.decoder.sampling import (
    Sampler,
    penalize,
)
from workbench.models.families.xtts.config import XttsArgs
from workbench.models.kernels.linear import to_linear
from workbench.models.loading.weight_reader import WeightReader


class Heads:
    """A row of ids is a text token and its position, and a code and its position."""

    columns = 4

    def __init__(self, read: WeightReader, args: XttsArgs, text_tokens: int) -> None:
        hidden, self._size = args.gpt_n_model_channels, args.gpt_num_audio_tokens
        self._text = read.take("text_embedding.weight", text_tokens, hidden)
        self._codes = read.take("mel_embedding.weight", self._size, hidden)
        self._text_positions = read.take(
            "text_pos_embedding.emb.weight", args.gpt_max_text_tokens + 2, hidden
        )
        self._code_positions = read.take(
            "mel_pos_embedding.emb.weight", args.gpt_max_audio_tokens + 3, hidden
        )
        self._norm = read.norm("final_norm", hidden, 1e-5, biased=True)
        self._head = to_linear(read.affine("mel_head", self._size, hidden), padded=True)
        self._sample = Sampler(self._size, self._codes.device)
        codes = torch.arange(self._size, device=self._codes.device)
        self._is_stop = codes == args.gpt_stop_audio_token

    def embed(self, ids: Tensor) -> Tensor:
        text = lookup(self._text, ids[:, 0]) + lookup(self._text_positions, ids[:, 1])
        return text + lookup(self._codes, ids[:, 2]) + lookup(self._code_positions, ids[:, 3])

    def __call__(
        self, hidden: Tensor, settings: Tensor, keys: Tensor, seen: Tensor, may_stop: Tensor
    ) -> tuple[Tensor, ...]:
        """Give the latents, the codes, and a sum to check for NaN."""
        latents = self._norm(hidden)
        logits = self._head(latents)[:, : self._size].float()
        is_banned = self._is_stop & ~may_stop[:, None]
        scores = penalize(logits, seen, settings).masked_fill(is_banned, -torch.inf)
        return latents.float(), self._sample(scores, settings, keys), logits.sum(1)
