"""Estimates a segment's moments before any of its audio exists, so that it can stream.

Baking a voice decodes a few sentences whole, and keeps each one's moments with a summary of its
latents. A new segment gets the mix of those moments whose summaries best add up to its own.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.kokoro.meter import MomentMeter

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


def summarise(latents: Tensor, meter: MomentMeter) -> Tensor:
    """Give each member's means, and then its sample standard deviations."""
    (mean, variance), rows = meter(F.leaky_relu(latents, 0.1)).unbind(1), meter.lengths()
    return torch.cat([mean, (variance.clamp(min=0) * rows / (rows - 1)).sqrt()], 1)


class MomentEstimator:
    def __init__(self, summaries: Tensor, moments: Tensor, device: torch.device) -> None:
        """Fit it on the CPU, to `[examples, features]` and `[examples, 2, channels]`."""
        centre = summaries.mean(0)
        offsets = (summaries - centre).double()
        gram = offsets @ offsets.T
        ridge = (_RIDGE * gram.diagonal().mean() + 1e-12) * torch.eye(len(gram))
        to_weights = torch.linalg.solve(gram + ridge, offsets).float()
        examples = torch.cat([moments[:, 0], moments[:, 1].clamp(min=1e-9).log()], 1)
        self.centre, self.examples = centre.to(device), examples.to(device)
        self.to_weights = to_weights.T.contiguous().to(device)


def estimate_moments(estimators: Sequence[MomentEstimator], summaries: Tensor) -> Tensor:
    """Give `[batch, 2, channels]`, each member by its own voice's estimator."""
    offsets = summaries - torch.stack([each.centre for each in estimators])
    weights = offsets[:, None] @ torch.stack([each.to_weights for each in estimators])
    mixed = (weights + 1 / weights.shape[2]) @ torch.stack([each.examples for each in estimators])
    mean, log_variance = mixed.chunk(2, 2)
    return torch.cat([mean, log_variance.exp()], 1)
