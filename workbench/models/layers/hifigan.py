"""HiFi-GAN on windows of latents. A window's audio equals that part of the whole decode.

A window needs about a dozen frames of context, but the last and costliest stage needs only a
fraction of one. So context is trimmed before each stage to what the remaining layers can see.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.activations import waveform
from workbench.models.kernels.chain import Member, make_chain
from workbench.models.kernels.conv import Conv, Upsample, make_conv
from workbench.models.kernels.linear import Affine
from workbench.models.layers.packing import Packing
from workbench.models.layers.staging import Staging
from workbench.models.layers.windows import Window, lay_out, pack_windows, repack

_SLOPE = 0.1
_FLOAT32_CHANNELS = 256  # rounding a stage this wide to bfloat16 costs Piper's `high` 15 dB


class ConvWeights(NamedTuple):
    weight: Tensor
    bias: Tensor
    spacing: int  # its dilation, or its stride if it is transposed


class StageWeights(NamedTuple):
    upsample: ConvWeights
    # Each has residual steps, of one convolution or two.
    blocks: list[list[tuple[ConvWeights, ...]]]
    speaker: Affine | None = None  # a linear layer, whose result is added after upsampling


class HifiGan:
    def __init__(
        self,
        pre: Affine,
        speaker: Affine | None,
        stages: Iterable[StageWeights],
        post: Tensor,
        dtype: torch.dtype,
    ) -> None:
        """Build it from float32 weights."""
        self._pre, self._speaker = make_conv(*pre), speaker
        self._stages: list[_HifiGanStage] = []
        summed = 1
        for weights in stages:
            self._stages.append(_HifiGanStage(weights, summed, dtype))
            summed = len(weights.blocks)
        self._post = post[0].T.contiguous() / summed  # [taps, channels]

        self._rates = [*accumulate([1, *(s.upsample.stride for s in self._stages)], int.__mul__)]
        self._margins = self._derive_margins()
        self.samples_per_frame = self._rates[-1]
        self.context = self._margins[0]  # frames on each side of a window that make it exact

    def _derive_margins(self) -> list[int]:
        """Rows of context on each side at the input, and after each upsampling."""
        margins, needed = [], len(self._post) // 2
        for stage in reversed(self._stages):
            margins.append(needed + stage.reach)
            needed = -(-(margins[-1] + stage.upsample.offset) // stage.upsample.stride)
        return [needed + self._pre.reach, *reversed(margins)]

    def __call__(
        self, windows: list[Window], latents: list[Tensor], speakers: Tensor | None
    ) -> list[Tensor]:
        """Give each window's float32 samples. Latents must be final up to `context` beyond it."""
        staging, levels = Staging(latents[0].device), zip(self._rates, self._margins, strict=True)
        packings = [lay_out(windows, rate, margin, staging) for rate, margin in levels]
        packing = packings[0]
        x = self._pre(pack_windows(windows, latents, 1, self.context, packing))
        if self._speaker is not None and speakers is not None:
            x += packing.spread(F.linear(speakers, *self._speaker))
        packing.clear(x)

        for level, stage in enumerate(self._stages, start=1):
            x = stage.upsample(x.to(stage.dtype), _SLOPE)
            stride, offset = stage.upsample.stride, stage.upsample.offset
            spare = self._margins[level - 1] * stride - self._margins[level]
            starts = [span.start * stride + offset + spare for span in packing.spans]
            packing = packings[level]
            x = stage(x, starts, packing, speakers)

        samples, margin, half = waveform(x, self._post), self._margins[-1], len(self._post) // 2
        return [samples[s.start + margin - half : s.stop - margin - half] for s in packing.spans]


class _HifiGanStage:
    """Upsampling, then the mean of some residual blocks.

    It gives their sum, and the next layer's weights are divided by their number.
    """

    def __init__(self, weights: StageWeights, summed: int, dtype: torch.dtype) -> None:
        weight, bias, stride = weights.upsample
        self.dtype = torch.float32 if len(bias) >= _FLOAT32_CHANNELS else dtype
        self.upsample = Upsample((weight / summed).to(self.dtype), bias.to(self.dtype), stride)
        self._speaker = weights.speaker
        self._blocks = [[tuple(map(self._conv, s)) for s in block] for block in weights.blocks]
        self.reach = max(sum(c.reach for step in block for c in step) for block in self._blocks)
        self._chain = make_chain(self._blocks, _SLOPE)

    def _conv(self, given: ConvWeights) -> Conv:
        return make_conv(given.weight.to(self.dtype), given.bias.to(self.dtype), given.spacing)

    def __call__(
        self, x: Tensor, starts: list[int], packing: Packing, speakers: Tensor | None
    ) -> Tensor:
        """Each member's span is at its start in `x`. Its first and last `reach` rows go wrong."""
        has_speaker = self._speaker is not None and speakers is not None
        if has_speaker or not self._chain:
            x, starts = repack(x, starts, packing), [span.start for span in packing.spans]
        if self._speaker is not None and speakers is not None:
            packing.clear(x.add_(packing.spread(F.linear(speakers, *self._speaker))))
        if self._chain:
            wanted = packing.inner(self.reach)
            shifts = (start - span.start for start, span in zip(starts, packing.spans, strict=True))
            y = self._chain(x, [*map(Member, wanted, packing.filled, shifts)], packing.rows)
            return packing.with_filled(wanted).clear(y)
        total = None
        for *steps, last in self._blocks:
            y = x
            for step in steps:
                y = _residual(step, y, packing)
            total = _residual(last, y, packing, onto=total)
        assert total is not None
        return total


def _residual(
    convs: tuple[Conv, ...], x: Tensor, packing: Packing, onto: Tensor | None = None
) -> Tensor:
    y = x
    for conv in convs[:-1]:
        y = packing.clear(conv(y, _SLOPE))
    return packing.clear(convs[-1](y, _SLOPE, add=x, onto=onto))
