"""Latents are stretched to the vocoder's rate, and go through HiFi-GAN a window at a time."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from workbench.models.families.xtts.config import (
    CLIP_RATE,
    CODE_SAMPLES,
    ROW_SAMPLES,
    SAMPLE_RATE,
    SPEAKER_SIZE,
    VOCODER_CHANNELS,
)
from workbench.models.layers.hifigan import ConvWeights, HifiGan, StageWeights
from workbench.models.layers.windows import Window
from workbench.models.loading.weight_reader import WeightReader

SLOWEST, FASTEST = 0.5, 2.0
_STRIDES, _TAPS, _DILATIONS, _OUTER_TAPS = (8, 8, 2, 2), (3, 7, 11), (1, 3, 5), 7


def read_vocoder(read: WeightReader, hidden: int, dtype: torch.dtype) -> HifiGan:
    channels = read.width("conv_pre.bias", VOCODER_CHANNELS)

    def normed(name: str, first: int, out: int, taps: int, spacing: int) -> ConvWeights:
        return ConvWeights(
            read.normed(name, first, out, taps), read.take(f"{name}.bias", out), spacing
        )

    def stage(index: int, stride: int) -> StageWeights:
        size = channels >> index + 1
        blocks: list[list[tuple[ConvWeights, ...]]] = [
            [
                (
                    normed(f"resblocks.{block}.convs1.{n}", size, size, taps, dilation),
                    normed(f"resblocks.{block}.convs2.{n}", size, size, taps, 1),
                )
                for n, dilation in enumerate(_DILATIONS)
            ]
            for block, taps in enumerate(_TAPS, start=index * len(_TAPS))
        ]
        upsample = normed(f"ups.{index}", 2 * size, size, 2 * stride, stride)
        return StageWeights(upsample, blocks, read.pointwise(f"conds.{index}", size, SPEAKER_SIZE))

    return HifiGan(
        read.affine("conv_pre", channels, hidden, _OUTER_TAPS),
        read.pointwise("cond_layer", channels, SPEAKER_SIZE),
        (stage(index, stride) for index, stride in enumerate(_STRIDES)),
        read.take("conv_post.weight", 1, channels >> len(_STRIDES), _OUTER_TAPS),
        dtype,
    )


class LatentResampler:
    """Applies the reference code's chain of linear interpolations to any part of a passage.

    Each row is placed by its index in the whole passage, so no window shifts it.
    """

    def __init__(self, speed: float, context: int) -> None:
        self._scales = [] if speed == 1 else [1 / speed]
        self._scales += [CODE_SAMPLES / ROW_SAMPLES, SAMPLE_RATE / CLIP_RATE]
        self._context, self._rate = context, math.prod(self._scales)
        unsettled = 0.0  # rows at the end that the next latent would change
        for scale in self._scales:
            unsettled = unsettled * scale + max(1, (scale + 1) / 2)
        self.lookahead_frames = math.ceil((context + unsettled) / self._rate)

    def window(self, latents: Sequence[Tensor], start: int, stop: int) -> tuple[Window, Tensor]:
        """Give the window that frames `start` to `stop` cover, and its rows with their context."""
        sizes = [len(latents)]
        for scale in self._scales:
            sizes.append(max(1, int(sizes[-1] * scale)))

        def edge(frame: int) -> int:
            """The sizes were rounded down, yet each of the last frames must have a row."""
            return min(int(frame * self._rate), sizes[-1] - (len(latents) - frame))

        begin, end = edge(start), sizes[-1] if stop == len(latents) else edge(stop)
        first, last = max(0, begin - self._context), min(sizes[-1], end + self._context)
        rows = self._rows(latents, sizes[:-1], first, last)
        return Window(begin - first, end - first, last - first), rows

    def _rows(self, latents: Sequence[Tensor], sizes: list[int], first: int, last: int) -> Tensor:
        """Give rows `first` to `last` after one interpolation for each input size in `sizes`."""
        if not sizes:
            return torch.stack(list(latents[first:last]))
        step, final = 1 / self._scales[len(sizes) - 1], sizes[-1] - 1
        places = ((torch.arange(first, last) + 0.5) * step - 0.5).clamp(0, final)
        low, high = int(places[0]), min(int(places[-1]) + 1, final)
        x = self._rows(latents, sizes[:-1], low, high + 1)
        places = (places - low).to(x.device, non_blocking=True)
        left = places.long()
        return torch.lerp(x[left], x[(left + 1).clamp(max=high - low)], places.frac()[:, None])
