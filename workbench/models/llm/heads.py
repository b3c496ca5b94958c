"""A language model's embeddings, and the head that draws its next token."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.sampling import Sampler, penalize
from workbench.models.kernels.linear import OUTPUT_MULTIPLE, to_linear


class Heads:
    columns = 1

    def __init__(self, table: Tensor, weight: Tensor, dtype: torch.dtype) -> None:
        self._table, self._dtype, self._vocabulary = table, dtype, len(weight)
        weight = F.pad(weight, (0, 0, 0, -len(weight) % OUTPUT_MULTIPLE)).to(dtype)
        self._lm_head = to_linear((weight, weight.new_zeros(len(weight))))
        self._sample = Sampler(self._vocabulary, table.device)

    def embed(self, ids: Tensor) -> Tensor:
        return self._table[ids[:, 0]].to(self._dtype)

    def __call__(
        self, hidden: Tensor, settings: Tensor, keys: Tensor, seen: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Give each row's token, and a sum to check for NaN."""
        logits = self._lm_head(hidden)[:, : self._vocabulary]
        if not hidden.is_cpu or (settings[:, 3] != 1).any():  # a graph cannot ask
            logits = penalize(logits, seen, settings)
        return self._sample(logits, settings, keys), hidden.float().sum(1)
