"""A batch of sequences as one `[rows, channels]` tensor, laid end to end.

No member is padded to another's length. Padding rows between members stand for the zeros that a
convolution would see at the ends of a lone sequence. Layers clear them after each step, so nothing
leaks from one member into the next. On a GPU, no method's launches grow with the batch.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from workbench.models.layers.staging import Staged, Staging
from workbench.models.runtime.transfers import Array

# Three-tap kernels work in tiles of two or six rows. A member that starts on a tile is rounded as
# it would be alone, which matters where a result is then rounded to whole frames.
_ALIGNMENT = 6


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def bucket(size: int, least: int) -> int:
    """`size`, rounded up by at most an eighth or to a multiple of `least`.

    oneDNN and cuDNN build a kernel for each new shape, so shapes have to repeat.
    """
    return round_up(size, max(least, 1 << max(0, size.bit_length() - 4)))


def bucket_on(device: torch.device, size: int, least: int) -> int:
    """A GPU has fewer buckets, since spare rows cost it less than new shapes do."""
    if device.type == "cpu":
        return bucket(size, least)
    return round_up(size, max(4 * least, 1 << max(0, size.bit_length() - 3)))


def row_numbers(runs: Iterable[range]) -> Array:
    return np.concatenate([np.arange(run.start, run.stop) for run in runs])


def separate(views: Sequence[Tensor]) -> list[Tensor]:
    """Copy views in one launch, so that none keeps the whole batch's memory."""
    copies = [torch.empty_like(view) for view in views]
    torch._foreach_copy_(copies, list(views))
    return copies


class Packing:
    """Where each member of a batch lies among `rows` rows.

    `filled` is the part of each span that holds data. All other rows are padding.
    """

    def __init__(
        self, spans: Sequence[range], filled: Sequence[range], rows: int, staging: Staging
    ) -> None:
        self.spans, self.filled, self.rows, self.staging = spans, filled, rows, staging
        stops, starts = [0, *(r.stop for r in filled)], [*(r.start for r in filled), rows]
        self._padding = [run for run in map(range, stops, starts) if run]
        self.starts = staging.add(np.array([span.start for span in spans]))
        self._padding_rows: Staged | None = None
        if self._padding and not staging.is_cpu:
            self._padding_rows = staging.add(row_numbers(self._padding))

    @classmethod
    def with_gaps(
        cls,
        lengths: Sequence[int],
        gap: int,
        staging: Staging,
        multiple: int,
        alignment: int = _ALIGNMENT,
    ) -> "Packing":
        """Put at least `gap` padding rows between members, and bucket the total by `multiple`."""
        starts = [0, *accumulate(round_up(length + gap, alignment) for length in lengths)]
        spans = [range(start, start + n) for start, n in zip(starts, lengths, strict=False)]
        return cls(spans, spans, bucket_on(staging.device, spans[-1].stop, multiple), staging)

    def stretched(self, factor: int) -> "Packing":
        """Give the same packing with `factor` rows for each row."""
        spans, filled = (
            [range(r.start * factor, r.stop * factor) for r in runs]
            for runs in (self.spans, self.filled)
        )
        return Packing(spans, filled, self.rows * factor, self.staging)

    def inner(self, margin: int) -> list[range]:
        """Give each member's filled rows, but for those within `margin` of its span's ends."""
        return [
            range(max(run.start, span.start + margin), min(run.stop, span.stop - margin))
            for span, run in zip(self.spans, self.filled, strict=True)
        ]

    def with_filled(self, filled: Sequence[range]) -> "Packing":
        return Packing(self.spans, filled, self.rows, self.staging)

    def stage(self, members: Iterable[Array | Sequence[int]]) -> Staged:
        """Pack an integer for each filled row on the host. Padding rows get 0."""
        packed = np.zeros(self.rows, np.int64)
        for run, member in zip(self.filled, members, strict=True):
            packed[run.start : run.stop] = member
        return self.staging.add(packed)

    def pack(self, members: Sequence[Tensor]) -> Tensor:
        """Put each member in its filled rows."""
        ends = [0, *(run.start + len(x) for run, x in zip(self.filled, members, strict=True))]
        starts = [*(run.start for run in self.filled), self.rows]
        gaps = [start - end for start, end in zip(starts, ends, strict=True)]
        zeros = members[0].new_zeros(max(gaps), *members[0].shape[1:])
        pieces = [zeros[: gaps[0]]]
        for member, gap in zip(members, gaps[1:], strict=True):
            pieces += [member, zeros[:gap]] if gap else [member]
        return torch.cat(pieces)

    def unpack(self, x: Tensor) -> list[Tensor]:
        return [x[run.start : run.stop] for run in self.filled]

    def clear(self, x: Tensor) -> Tensor:
        """Zero the padding rows, in place."""
        if self._padding_rows:
            return x.index_fill_(0, self._padding_rows(), 0)
        for run in self._padding:  # on a CPU, `index_fill_` writes one number at a time
            x[run.start : run.stop].zero_()
        return x

    def spread(self, values: Tensor) -> Tensor:
        """Broadcast `[batch, ...]` over each member's rows."""
        return values if len(self.spans) == 1 else values.index_select(0, self._owners)

    @cached_property
    def _owners(self) -> Tensor:
        rows = torch.arange(self.rows, device=self.staging.device)
        return torch.bucketize(rows, self.starts()[1:], right=True)
