"""Windows of segments, packed for a vocoder, each with a margin of context on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.layers.packing import Packing, bucket

FRAME_MULTIPLE = 8  # a lone window of a multiple of this many frames wastes no work


@dataclass(frozen=True, slots=True)
class Window:
    start: int
    stop: int
    total: int  # frames in its segment


def lay_out(
    windows: Sequence[Window], rate: int, margin: int, device: torch.device, extra_rows: int = 0
) -> Packing:
    """Pack windows at `rate` rows a frame. Rows beyond a segment's `extra_rows` are padding."""
    spans, padding, end = [], [], 0
    for window in windows:
        start, end = end, end + (window.stop - window.start) * rate + 2 * margin
        spans.append(range(start, end))
        padding.append(range(start, start + margin - window.start * rate))
        padding.append(range(end - margin + (window.total - window.stop) * rate + extra_rows, end))
    frames = sum(w.stop - w.start for w in windows) + -(-2 * margin * (len(windows) - 1) // rate)
    return Packing(spans, bucket(frames, FRAME_MULTIPLE) * rate + 2 * margin, padding, device)


def rows_between(x: Tensor, first: int, last: int) -> Tensor:
    """Give rows `first` to `last`, with zeros for those outside `x`."""
    return F.pad(x[max(0, first) : last], (0, 0, max(0, -first), max(0, last - len(x))))


def pack_windows(
    windows: Sequence[Window], segments: Sequence[Tensor], rate: int, margin: int
) -> tuple[Tensor, Packing]:
    """Cut each window, with its margins, from its segment's rows, and pack them."""
    packing = lay_out(windows, rate, margin, segments[0].device)
    pairs = zip(windows, segments, strict=True)
    rows = [rows_between(x, w.start * rate - margin, w.stop * rate + margin) for w, x in pairs]
    return packing.pack(rows), packing


def repack(x: Tensor, starts: Sequence[int], packing: Packing) -> Tensor:
    """Move each member from its start in `x` into `packing`. It may overwrite `x`."""
    if len(starts) == 1 and starts[0] + packing.rows <= len(x):
        return packing.clear(x[starts[0] : starts[0] + packing.rows])
    spans = zip(starts, packing.spans, strict=True)
    return packing.clear(packing.pack([x[start : start + len(span)] for start, span in spans]))
