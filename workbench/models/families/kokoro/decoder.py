"""Generation: pitch and energy, then the vocoder's latents. Both have two rows a frame."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.kokoro.layers import AdainBlock, Lstm, TimeOrder
from workbench.models.families.kokoro.meter import MomentMeter
from workbench.models.families.kokoro.weights import Weights, widen
from workbench.models.layers.packing import Packing
from workbench.models.layers.staging import Staging

_DECODER = "decoder/decoder"
ROW_MULTIPLE = 16


class FrameLayout:
    """A batch of whole segments, at one row a frame and at two."""

    def __init__(self, lengths: Sequence[int], staging: Staging) -> None:
        self.frames = Packing.with_gaps(lengths, 8, staging, ROW_MULTIPLE)
        self.doubled, self.order = self.frames.stretched(2), TimeOrder(self.frames)
        self.meters: Sequence[MomentMeter] = [
            MomentMeter(each, is_exact=True) for each in (self.frames, self.doubled)
        ]


class Prosody:
    def __init__(self, weights: Weights) -> None:
        self._lstm = Lstm(weights, "encoder/shared")
        self._branches = [
            (
                [AdainBlock(weights, f"encoder/{name}.{n}") for n in range(3)],
                weights.kernel(f"encoder/{name}_proj"),
            )
            for name in ("F0", "N")
        ]

    def __call__(self, features: Tensor, layout: FrameLayout, styles: Tensor) -> Tensor:
        """From a row a frame to two rows of two columns: the pitch in hertz, and the energy."""
        shared, curves = self._lstm(features, layout.order), []
        for blocks, (weight, bias) in self._branches:
            x, meters = shared, layout.meters
            for block in blocks:
                x, meters = block(x, meters, styles)
            curves.append((x * weight.flatten()).sum(1) + bias)
        return layout.doubled.clear(torch.stack(curves, 1))


class LatentDecoder:
    def __init__(self, weights: Weights) -> None:
        halvers = [weights.kernel(f"{_DECODER}/{name}_conv") for name in ("F0", "N")]
        self._halve_weight = torch.cat([weight[0] for weight, _ in halvers])  # [2, taps]
        self._halve_bias = torch.cat([bias for _, bias in halvers])
        self._narrow = weights.conv(f"{_DECODER}/asr_res/asr_res.0")
        self._first = AdainBlock(weights, f"{_DECODER}/encode")
        self._blocks = [AdainBlock(weights, f"{_DECODER}/decode.{n}") for n in range(4)]

    def __call__(
        self, content: Tensor, curves: Tensor, layout: FrameLayout, styles: Tensor
    ) -> Tensor:
        halved = self._halve(curves)
        beside = widen(torch.cat([self._narrow(content), halved], 1), 1)
        x, meters = self._first(widen(torch.cat([content, halved], 1), 1), layout.meters, styles)
        for block in self._blocks:
            x, meters = block(torch.cat([x, beside], 1), meters, styles)
        return x

    def _halve(self, curves: Tensor) -> Tensor:
        taps = F.pad(curves, (0, 0, 1, 1)).unfold(0, 3, 2)
        return (taps * self._halve_weight).sum(2) + self._halve_bias
