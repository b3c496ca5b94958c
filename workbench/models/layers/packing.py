"""A batch of sequences as one `[rows, channels]` tensor, laid end to end.

No member is padded to another's length. Padding rows between members stand for the zeros that a
convolution would see at the ends of a lone sequence. Layers clear them after each step, so nothing
leaks from one member into the next.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

# Three-tap kernels work in tiles of two or six rows. A member that starts on a tile is rounded as
# it would be alone, which matters where a result is then rounded to whole frames.
_ALIGNMENT = 6
_FEW_RUNS = 4


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def bucket(size: int, least: int) -> int:
    """`size`, rounded up by at most an eighth or to a multiple of `least`.

    oneDNN and cuDNN build a kernel for each new shape, so shapes have to repeat.
    """
    return round_up(size, max(least, 1 << max(0, size.bit_length() - 4)))


class Packing:
    """Where each member of a batch lies among `rows` rows, and which rows are padding."""

    def __init__(
        self, spans: Sequence[range], rows: int, padding: Sequence[range], device: torch.device
    ) -> None:
        self.spans = spans
        self.rows = rows
        self._device, self._padding = device, [run for run in padding if run]

    @classmethod
    def with_gaps(
        cls,
        lengths: Sequence[int],
        gap: int,
        device: torch.device,
        multiple: int = 1,
        alignment: int = _ALIGNMENT,
    ) -> "Packing":
        """Put at least `gap` padding rows between members. A `multiple` buckets the total."""
        starts = [0, *accumulate(round_up(length + gap, alignment) for length in lengths)]
        spans = [range(start, start + n) for start, n in zip(starts, lengths, strict=False)]
        rows = bucket(spans[-1].stop, multiple) if multiple > 1 else spans[-1].stop
        ends = [*starts[1:-1], rows]
        padding = [range(span.stop, end) for span, end in zip(spans, ends, strict=True)]
        return cls(spans, rows, padding, device)

    def stretched(self, factor: int) -> "Packing":
        """Give the same packing with `factor` rows for each row."""
        spans, padding = (
            [range(r.start * factor, r.stop * factor) for r in runs]
            for runs in (self.spans, self._padding)
        )
        return Packing(spans, self.rows * factor, padding, self._device)

    def filled(self, x: Tensor, span: range) -> Tensor:
        """Give a member's rows, without any padding at its ends."""
        start = next((run.stop for run in self._padding if run.start == span.start), span.start)
        stop = next((run.start for run in self._padding if run.stop == span.stop), span.stop)
        return x[start:stop]

    def pack(self, members: Sequence[Tensor]) -> Tensor:
        x = members[0].new_zeros(self.rows, *members[0].shape[1:])
        for span, member in zip(self.spans, members, strict=True):
            x[span.start : span.stop] = member
        return x

    def unpack(self, x: Tensor) -> list[Tensor]:
        return [x[span.start : span.stop] for span in self.spans]

    def clear(self, x: Tensor) -> Tensor:
        """Zero the padding rows, in place."""
        if len(self._padding) > _FEW_RUNS or (self._padding and not x.is_cpu):
            return x.index_fill_(0, self._padding_rows, 0)
        for run in self._padding:  # `index_fill_` writes one number at a time
            x[run.start : run.stop].zero_()
        return x

    @cached_property
    def _padding_rows(self) -> Tensor:
        return torch.cat([torch.arange(run.start, run.stop) for run in self._padding]).to(
            self._device
        )

    def spread(self, values: Tensor) -> Tensor:
        """Broadcast `[batch, channels]` over each member's rows."""
        return values if len(self.spans) == 1 else values[self._owners]

    @cached_property
    def _owners(self) -> Tensor:
        starts = torch.tensor([span.start for span in self.spans[1:]])
        return torch.bucketize(torch.arange(self.rows), starts, right=True).to(self._device)
