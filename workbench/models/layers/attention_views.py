"""A packed batch as `[lanes, longest]`, for attention in which each member sees only itself."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.self_attention import self_attend
from workbench.models.layers.packing import Packing, row_numbers
from workbench.models.layers.staging import Staging


class AttentionView:
    """Short members share a lane, so that padding at most doubles the rows."""

    def __init__(self, spans: Sequence[range], staging: Staging) -> None:
        self.longest = longest = max(map(len, spans))
        places, end = [], 0
        for span in spans:
            room = -end % longest
            start = end if len(span) <= room else end + room
            places.append(range(start, end := start + len(span)))
        real, real_rows = row_numbers(places), row_numbers(spans)
        rows, owners = np.zeros((2, end + -end % longest), np.int64)
        rows[real] = real_rows
        owners[real] = np.repeat(np.arange(len(spans)) + 1, [*map(len, spans)])
        self._rows, self._owners = (staging.add(a.reshape(-1, longest)) for a in (rows, owners))
        self._real, self._real_rows = staging.add(real), staging.add(real_rows)
        self._is_alone = len(spans) == 1

    @cached_property
    def mask(self) -> Tensor | None:
        """What to add to the scores: `[lanes, 1, longest, longest]`."""
        if self._is_alone:
            return None
        owners = self._owners()[:, None]
        return torch.where(owners[..., None] == owners[:, :, None], 0.0, -torch.inf)

    def gather(self, x: Tensor) -> Tensor:
        return F.embedding(self._rows(), x)

    def scatter(self, heads: Tensor, out: Tensor) -> None:
        """Write `[lanes, heads, longest, head_dim]` to the members' rows of `out`."""
        rows = heads.transpose(1, 2).reshape(-1, out.shape[1])
        out.index_copy_(0, self._real_rows(), rows.index_select(0, self._real()))


class AttentionViews:
    """One view of the batch. On a CPU its padding costs more than a view for each member."""

    def __init__(self, packing: Packing) -> None:
        self._packing = packing
        # A GPU's is made now, so that its arrays go up with the rest. A CPU seldom needs any.
        self._views = (
            [] if packing.staging.is_cpu else [AttentionView(packing.spans, packing.staging)]
        )

    def attend(
        self,
        qkv: Tensor,
        head_dim: int,
        attention: Callable[[Tensor, AttentionView], Tensor],
        nearby: Tensor | None = None,
    ) -> Tensor:
        """`attention` is given `[3, lanes, heads, longest, head_dim]`.

        Where it can, `self_attend` runs in its place, so the two must mean the same.
        """
        spans, staging = self._packing.spans, self._packing.staging
        if (out := self_attend(qkv, spans, head_dim, nearby)) is not None:
            return out
        self._views = self._views or [AttentionView([span], staging) for span in spans]
        out = qkv.new_zeros(len(qkv), qkv.shape[1] // 3)
        for view in self._views:
            heads = torch.unflatten(view.gather(qkv), 2, (3, -1, head_dim)).permute(2, 0, 3, 1, 4)
            view.scatter(attention(heads, view), out)
        return out
