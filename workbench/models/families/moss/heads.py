"""MOSS-TTS's embeddings, and the heads that give one step's codes."""

import torch
from torch import Tensor

from workbench.models.decoder.sampling import (
    Sampler,
    penalize,
)
from workbench.models.families.moss.config import ModelConfig
from workbench.models.kernels.linear import to_linear
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.weight_reader import WeightReader


class Heads:
    """A row of ids is a text token and a code for each codebook."""

    def __init__(self, checkpoint: Checkpoint, config: ModelConfig, dtype: torch.dtype) -> None:
        read, device = WeightReader(checkpoint, "", dtype), checkpoint.device
        words, hidden = config.language_config.vocab_size, config.language_config.hidden_size
        self._dtype, self._pad, books = dtype, config.audio_pad_code, range(config.n_vq)
        # During audio the text token is one of two slots, so the rest of its head (1.3 GB) is
        # dropped.
        slots = [
            config.audio_assistant_gen_slot_token_id,
            config.audio_assistant_delay_slot_token_id,
        ]
        self._slots = torch.tensor(slots, device=device)
        text_head = WeightReader(checkpoint.on_cpu(), "", dtype).table("lm_heads.0", words, hidden)[
            slots
        ]
        self._slot_head = text_head.to(device, torch.float32)

        self._text = read.table("language_model.embed_tokens", words, hidden)
        self._codes = torch.stack(
            [read.table(f"emb_ext.{n}", self._pad + 1, hidden) for n in books]
        )
        self.columns, self._books = 1 + config.n_vq, torch.arange(config.n_vq, device=device)
        self._sample_slot, self._sample_codes = Sampler(2, device), Sampler(self._pad, device)
        heads = (read.take(f"lm_heads.{n + 1}.weight", self._pad + 1, hidden) for n in books)
        self._code_head = to_linear(*((head[:-1], head.new_zeros(self._pad)) for head in heads))

    def embed(self, ids: Tensor) -> Tensor:
        codes = self._codes[self._books, ids[:, 1:]].sum(1, dtype=torch.float32)
        return (codes + self._text[ids[:, 0]]).to(self._dtype)

    def __call__(
        self,
        hidden: Tensor,
        settings: Tensor,  # [rows, 2, 4]: for the slot, and for the codes
        keys: Tensor,
        seen: Tensor,  # [rows, 2, bits]: in the first codebook, and in the rest
        open_slots: Tensor,  # [rows, 2]: whether it may go on, and whether it may end
        speaking: Tensor,  # [rows, codebooks]
    ) -> tuple[Tensor, Tensor]:
        """Give the ids, and a sum to check for NaN."""
        endings = hidden.float() @ self._slot_head.T
        slots = self._sample_slot(
            endings.masked_fill(~open_slots, -torch.inf), settings[:, 0], keys
        )
        logits = self._code_head(hidden).float().view(*speaking.shape, -1)
        scores = penalize(logits, seen[:, self._books.clamp(max=1)], settings[:, 1])
        codes = self._sample_codes(scores, settings[:, 1], keys, 1)
        ids = torch.cat([self._slots[slots, None], codes.masked_fill(~speaking, self._pad)], 1)
        return ids, logits.sum((1, 2)) + endings.sum(1)
