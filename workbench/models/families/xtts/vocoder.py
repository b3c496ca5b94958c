"""Latents are stretched to the vocoder's rate, and go through HiFi-GAN a window at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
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
from workbench.models.runtime.transfers import Array, upload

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


@dataclass(frozen=True, slots=True)
class LatentChunk:
    """Each of the window's rows is a weighted sum of a few latents."""

    window: Window
    latents: Sequence[Array]
    sources: Array  # [rows, terms], indices of `latents`
    weights: Array  # [rows, terms]


def decode_chunks(
    vocoder: HifiGan, chunks: Sequence[LatentChunk], speakers: Tensor
) -> list[Tensor]:
    """Give each chunk's samples. All their rows are made at once, on the device."""
    offsets = accumulate((len(chunk.latents) for chunk in chunks), initial=0)
    terms = np.concatenate([np.full(len(c.sources), c.sources.shape[1]) for c in chunks])
    arrays = [
        np.concatenate([c.sources.ravel() + n for c, n in zip(chunks, offsets, strict=False)]),
        np.array([latent for chunk in chunks for latent in chunk.latents], np.float32),
        terms.cumsum() - terms,
        np.concatenate([chunk.weights.ravel() for chunk in chunks]),
    ]
    sources, latents, starts, weights = upload(arrays, speakers.device)
    rows = F.embedding_bag(sources, latents, starts, mode="sum", per_sample_weights=weights)
    members = torch.split(rows, [chunk.window.total for chunk in chunks])
    return vocoder([chunk.window for chunk in chunks], [*members], speakers)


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

    def chunk(self, latents: Sequence[Array], start: int, stop: int) -> LatentChunk:
        """Describe the rows that frames `start` to `stop` cover, with their context."""
        sizes = [len(latents)]
        for scale in self._scales:
            sizes.append(max(1, int(sizes[-1] * scale)))

        def edge(frame: int) -> int:
            """The sizes were rounded down, yet each of the last frames must have a row."""
            return min(int(frame * self._rate), sizes[-1] - (len(latents) - frame))

        begin, end = edge(start), sizes[-1] if stop == len(latents) else edge(stop)
        first, last = max(0, begin - self._context), min(sizes[-1], end + self._context)
        sources = np.arange(first, last, dtype=np.int64)[:, None]
        weights = np.ones(sources.shape, np.float32)
        for scale, size in reversed([*zip(self._scales, sizes, strict=False)]):
            # In float32, as torch's interpolation places them.
            places = ((sources.astype(np.float32) + 0.5) * (1 / scale) - 0.5).clip(0, size - 1)
            left, right_share = places.astype(np.int64), places % 1
            sources = np.hstack([left, np.minimum(left + 1, size - 1)])
            weights = np.hstack([weights * (1 - right_share), weights * right_share])
        low, high = sources.min(), sources.max()
        window = Window(begin - first, end - first, last - first)
        return LatentChunk(window, latents[low : high + 1], sources - low, weights)
