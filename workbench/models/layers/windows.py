"""Windows of segments, packed for a vocoder, each with a margin of context on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from workbench.models.layers.packing import Packing, bucket_on
from workbench.models.layers.staging import Staging

FRAME_MULTIPLE = 8  # on a CPU, a lone window of a multiple of this many frames wastes no work


@dataclass(frozen=True, slots=True)
class Window:
    start: int
    stop: int
    total: int  # frames in its segment


def lay_out(
    windows: Sequence[Window], rate: int, margin: int, staging: Staging, extra_rows: int = 0
) -> Packing:
    """Pack windows at `rate` rows a frame. Rows beyond a segment's `extra_rows` are padding."""
    spans, filled, end = [], [], 0
    for window in windows:
        start, end = end, end + (window.stop - window.start) * rate + 2 * margin
        origin = start + margin - window.start * rate  # of the segment's first row
        spans.append(range(start, end))
        filled.append(
            range(max(start, origin), min(end, origin + window.total * rate + extra_rows))
        )
    frames = sum(w.stop - w.start for w in windows) + -(-2 * margin * (len(windows) - 1) // rate)
    rows = bucket_on(staging.device, frames, FRAME_MULTIPLE) * rate + 2 * margin
    return Packing(spans, filled, rows, staging)


def pack_windows(
    windows: Sequence[Window], segments: Sequence[Tensor], rate: int, margin: int, packing: Packing
) -> Tensor:
    """Cut each window, with its margins, from its segment's rows. `packing` is from `lay_out`."""
    members = zip(windows, segments, packing.filled, strict=True)
    return packing.pack([x[max(0, w.start * rate - margin) :][: len(r)] for w, x, r in members])


def repack(x: Tensor, starts: Sequence[int], packing: Packing) -> Tensor:
    """Move each member's span from its start in `x` into `packing`. It may overwrite `x`."""
    if len(starts) == 1 and starts[0] + packing.rows <= len(x):
        return packing.clear(x[starts[0] : starts[0] + packing.rows])
    shifts = [start - span.start for start, span in zip(starts, packing.spans, strict=True)]
    runs = zip(shifts, packing.filled, strict=True)
    return packing.pack([x[shift + run.start : shift + run.stop] for shift, run in runs])
