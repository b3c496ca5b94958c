"""The exact decode of a whole segment, in tasks so small that any number can make up a step.

Each norm needs the moments of all its rows. So the vocoder runs layer by layer over the segment, a
window at a time, and keeps the rows in between. A task changes them only in its last operation, so
one that raises can be run again.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from workbench.models.families.kokoro.layers import to_affine
from workbench.models.families.kokoro.snake_block import SnakeBlock
from workbench.models.families.kokoro.source import FRAME_SAMPLES
from workbench.models.families.kokoro.vocoder import RATES, Vocoder, VocoderInput
from workbench.models.kernels.conv import Conv
from workbench.models.kernels.snake import Snake
from workbench.models.layers.windows import Window

_WINDOW_FRAMES = 80
_MOST_KEPT = 4  # a stage's input, the sum of its blocks, and two layers of the block that runs
# What a task costs, as a share of the whole vocoder on the same window. Measured on a CPU.
_OTHER_SHARE, _MOMENTS_SHARE = 0.02, 0.002
_LAYER_SHARE, _SHARE_PER_REACH = 0.007, 0.00015  # in the first stage, and half those of the second


class _Task(NamedTuple):
    frames: float  # it takes about as long as streaming this many
    run: Callable[[], object]


class _Rows:
    """A layer's rows for the whole segment. They live from its first task to its last."""

    def __init__(self, vocoder: Vocoder, level: int, frames: int) -> None:
        self.level, self._vocoder = level, vocoder
        self._length = frames * RATES[level] + (level == len(vocoder.stages))

    @cached_property
    def all(self) -> Tensor:
        vocoder = self._vocoder
        shape = self._length, vocoder.stages[self.level - 1].channels
        return torch.empty(shape, dtype=vocoder.dtype, device=vocoder.device)

    def of(self, window: Window) -> Tensor:
        """The last window also has the row for the segment's very end."""
        rate = RATES[self.level]
        stop = None if window.stop == window.total else window.stop * rate
        return self.all[window.start * rate : stop]


class _Norm:
    """Gathers a norm's moments, a window at a time."""

    def __init__(self, styling: Tensor) -> None:
        self._styling = styling
        self._parts: list[tuple[float, Tensor, Tensor]] = []  # shares, means and variances

    def measure(self, rows: _Rows, window: Window) -> None:
        x = rows.of(window)
        mean = x.mean(0, dtype=torch.float32)
        self._parts.append((len(x) / len(rows.all), mean, (x - mean).square_().mean(0)))

    @cached_property
    def affine(self) -> Tensor:
        mean = torch.stack([share * mean for share, mean, _ in self._parts]).sum(0)
        spreads = [share * (own + (centre - mean).square()) for share, centre, own in self._parts]
        moments = torch.stack([mean, torch.stack(spreads).sum(0)])
        return to_affine(self._styling[None], moments[None])[0]


class _Plan:
    """Lists the tasks. Each refers only to the rows that it uses, so the others are freed."""

    def __init__(self, vocoder: Vocoder, given: VocoderInput) -> None:
        self._vocoder, self._given, total = vocoder, given, given.num_frames
        starts = range(0, total, _WINDOW_FRAMES)
        self._windows = [Window(n, min(n + _WINDOW_FRAMES, total), total) for n in starts]
        self._channel = 0  # the next norm's first

    def tasks(self, samples: Tensor) -> Iterator[_Task]:
        before = None
        for level, stage in enumerate(self._vocoder.stages, start=1):
            x = self._rows(level)
            yield from self._each(_OTHER_SHARE, self._excite, x)
            yield from self._block(stage.source_block, x, x, x)
            yield from self._each(_OTHER_SHARE, self._upsample, before, x)
            total = self._rows(level)
            for index, block in enumerate(stage.blocks):
                yield from self._block(block, x, self._rows(level) if index else total, total)
            before = total
        yield from self._each(_OTHER_SHARE, self._finish, before, samples)

    def _block(self, block: SnakeBlock, x: _Rows, own: _Rows, total: _Rows) -> Iterator[_Task]:
        """Its residual sums go to `own`. If `total` is not `own`, the last is added to it."""
        y, share = self._rows(x.level), x.level * (_LAYER_SHARE + _SHARE_PER_REACH * block.reach)
        for index, layer in enumerate(block.layers):
            norm = self._next_norm(x.level)
            yield from self._each(_MOMENTS_SHARE, norm.measure, y if index % 2 else x)
            if index % 2 == 0:
                yield from self._each(share, self._first_half, layer, norm, x, y)
            else:
                onto = total if index + 1 == len(block.layers) and total is not own else None
                yield from self._each(share, self._second_half, layer, norm, y, x, own, onto)
                x = own

    def _rows(self, level: int) -> _Rows:
        return _Rows(self._vocoder, level, self._given.num_frames)

    def _next_norm(self, level: int) -> _Norm:
        start = self._channel
        self._channel += self._vocoder.stages[level - 1].channels
        return _Norm(self._given.styling[:, start : self._channel])

    def _each(self, share: float, run: Callable[..., None], *arguments: object) -> Iterator[_Task]:
        for window in self._windows:
            yield _Task(share * (window.stop - window.start), partial(run, *arguments, window))

    def _excite(self, x: _Rows, window: Window) -> None:
        out = x.of(window)
        out.copy_(self._vocoder.source_rows(window, x.level, self._given)[: len(out)])

    def _upsample(self, before: _Rows | None, x: _Rows, window: Window) -> None:
        out, rows = x.of(window), before.all if before else self._given.latents
        out.add_(self._vocoder.upsampled_rows(window, x.level, rows)[: len(out)])

    def _first_half(
        self, layer: tuple[Snake, Conv], norm: _Norm, x: _Rows, y: _Rows, window: Window
    ) -> None:
        made = self._vocoder.convolved_rows(window, x.level, layer, x.all, norm.affine)
        (out := y.of(window)).copy_(made[: len(out)])

    def _second_half(
        self,
        layer: tuple[Snake, Conv],
        norm: _Norm,
        y: _Rows,
        x: _Rows,
        own: _Rows,
        onto: _Rows | None,
        window: Window,
    ) -> None:
        skip = x.of(window)
        made = self._vocoder.convolved_rows(window, y.level, layer, y.all, norm.affine)[: len(skip)]
        if onto:
            onto.of(window).add_(made.add_(skip))
        else:
            torch.add(skip, made, out=own.of(window))

    def _finish(self, x: _Rows, samples: Tensor, window: Window) -> None:
        out = samples[window.start * FRAME_SAMPLES : window.stop * FRAME_SAMPLES]
        out.copy_(self._vocoder.samples(window, x.all))


class WholeDecode:
    """One segment's decode, part of the way through."""

    def __init__(self, vocoder: Vocoder, given: VocoderInput) -> None:
        self._samples = torch.empty(given.num_frames * FRAME_SAMPLES, device=vocoder.device)
        self._tasks = deque(_Plan(vocoder, given).tasks(self._samples))

    def advance(self, frames: int) -> Tensor | None:
        """Work for about as long as streaming `frames` would. Give all the samples once done."""
        left = float(frames)
        while self._tasks and left > 0:
            self._tasks[0].run()
            left -= self._tasks.popleft().frames
        return None if self._tasks else self._samples


def bytes_per_frame(vocoder: Vocoder) -> int:
    """The most that a decode keeps between its tasks."""
    rows = RATES[-1] * vocoder.stages[-1].channels * vocoder.dtype.itemsize
    return _MOST_KEPT * rows + 4 * FRAME_SAMPLES
