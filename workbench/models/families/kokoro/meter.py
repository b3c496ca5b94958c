"""Measures the mean and the variance of each member of a batch, over its filled rows."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from workbench.models.layers.packing import Packing

_BLOCK_ROWS = 64


class MomentMeter:
    """A GPU sums each member's blocks of rows, and then those sums.

    That needs no atomics, so the order of a member's additions is the same in any batch.
    """

    def __init__(self, packing: Packing, is_exact: bool, skipped: Collection[int] = ()) -> None:
        """A CPU gives zeros for `skipped` members, and works in float64 if it `is_exact`."""
        self.packing, self._is_exact, self._skipped = packing, is_exact, skipped
        edges = [0, *(edge for run in packing.filled for edge in (run.start, run.stop))]
        blocks = [np.arange(*run, _BLOCK_ROWS) for run in pairwise([*edges, packing.rows])]
        self._blocks = packing.staging.add(np.concatenate([*blocks, [packing.rows]]))
        self._runs = packing.staging.add(np.cumsum([0, *map(len, blocks)]))
        self.lengths = packing.staging.add(np.array([[len(r)] for r in packing.filled], np.float32))

    def __call__(self, x: Tensor) -> Tensor:
        """Give float32 `[batch, 2, channels]`."""
        if not x.is_cpu:
            return self.together(x.float())
        moments = torch.zeros(len(self.packing.filled), 2, x.shape[1])
        for index, member in enumerate(self.packing.unpack(x)):
            if index not in self._skipped:
                moments[index] = self._alone(member)
        return moments

    def _alone(self, x: Tensor) -> Tensor:
        if self._is_exact:
            mean = (exact := x.double()).mean(0)
            return torch.stack([mean, exact.square_().mean(0) - mean.square()])
        mean = x.mean(0, dtype=torch.float32)
        return torch.stack([mean, (x - mean).square_().mean(0)])

    def together(self, x: Tensor) -> Tensor:
        mean = self._means(x)
        return torch.stack([mean, self._means((x - self.packing.spread(mean)).square_())], 1)

    def _means(self, x: Tensor) -> Tensor:
        for offsets in (self._blocks, self._runs):
            x = torch.segment_reduce(x, "sum", offsets=offsets(), unsafe=True, initial=0)
        return x[1::2] / self.lengths()  # the other runs are padding
