"""XTTS's embeddings, and the head that gives a latent and a code."""

import torch
from torch import Tensor

from workbench.models.decoder.sampling import apply_penalties, sample
from workbench.models.families.xtts.config import XttsArgs
from workbench.models.kernels.linear import to_linear
from workbench.models.loading.weight_reader import WeightReader


class Heads:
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
        self._start = self._codes[args.gpt_start_audio_token] + self._code_positions[0]
        codes = torch.arange(self._size, device=self._codes.device)
        self._is_stop = codes == args.gpt_stop_audio_token

    def prompt(self, voice: Tensor, tokens: list[int]) -> Tensor:
        text = self._text[torch.tensor(tokens, device=voice.device)]
        return torch.cat([voice, text + self._text_positions[: len(tokens)], self._start[None]])

    def frame(
        self,
        hidden: Tensor,
        settings: Tensor,
        ranks: Tensor,
        penalties: Tensor,
        may_stop: Tensor,  # [rows, 1]
        noise: Tensor,
        positions: Tensor,  # of the new codes in their passages' audio
    ) -> tuple[Tensor, ...]:
        """Give the latents, the codes, the next input, and a sum to check for NaN."""
        latents = self._norm(hidden)
        logits = self._head(latents)[:, : self._size].float()
        scores = apply_penalties(logits, penalties).masked_fill(
            self._is_stop & ~may_stop, -torch.inf
        )
        codes = sample(scores, settings, ranks, noise)
        following = self._codes[codes] + self._code_positions[positions]
        return latents.float(), codes, following, logits.sum(1)
