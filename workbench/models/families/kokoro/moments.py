"""Estimates a segment's moments before any of its audio exists, so that it can stream.

Baking a voice decodes a few sentences whole, and keeps each one's moments with a summary of its
latents. A new segment gets the mix of those moments whose summaries best add up to its own.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

# They differ in length, pauses and kinds of sound, which is what moves the moments.
SENTENCES = (
    "She thought a big jump was easy.",
    "How are you?",
    "Five young voices changed the whole question, "
    "and then we just took our usual path by the marsh.",
    "All my loyal men were running away now.",
    "Yes, it is: six, seven, or eight.",
)
_RIDGE = 0.01


def summarise(latents: Tensor) -> Tensor:
    x = F.leaky_relu(latents, 0.1)
    return torch.cat([x.mean(0), x.std(0)])


class MomentEstimator:
    def __init__(self, summaries: Tensor, moments: Tensor) -> None:
        """`[examples, features]` and `[examples, 2, channels]`."""
        self._centre = summaries.mean(0)
        offsets = (summaries - self._centre).double()
        gram = offsets @ offsets.T
        ridge = (_RIDGE * gram.diagonal().mean() + 1e-12) * torch.eye(len(gram), device=gram.device)
        self._to_weights = torch.linalg.solve(gram + ridge, offsets).float()
        self._examples = torch.stack([moments[:, 0], moments[:, 1].clamp(min=1e-9).log()], 1)

    def __call__(self, latents: Tensor) -> Tensor:
        weights = self._to_weights @ (summarise(latents) - self._centre) + 1 / len(self._examples)
        mean, log_variance = torch.tensordot(weights, self._examples, 1)
        return torch.stack([mean, log_variance.exp()])
