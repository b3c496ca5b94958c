"""Generation: pitch and energy, then the vocoder's latents. Both have two rows a frame."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.kokoro.layers import AdainBlock, Lstm
from workbench.models.families.kokoro.weights import Weights, widen
from workbench.models.layers.packing import Packing

_DECODER = "decoder/decoder"
_ROW_MULTIPLE = 16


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

    def __call__(self, members: list[Tensor], styles: list[Tensor]) -> list[Tensor]:
        """From a row a frame to `[2 × frames, 2]`: the pitch in hertz, and the energy."""
        frames = _packing(members)
        shared, curves = frames.pack(self._lstm(members)), []
        for blocks, (weight, bias) in self._branches:
            x, packing = shared, frames
            for block in blocks:
                x, packing = block(x, packing, styles)
            curves.append((x * weight.flatten()).sum(1) + bias)
        return packing.unpack(torch.stack(curves, 1))


class LatentDecoder:
    def __init__(self, weights: Weights) -> None:
        halvers = [weights.kernel(f"{_DECODER}/{name}_conv") for name in ("F0", "N")]
        self._halve_weight = torch.cat([weight[0] for weight, _ in halvers])  # [2, taps]
        self._halve_bias = torch.cat([bias for _, bias in halvers])
        self._narrow = weights.conv(f"{_DECODER}/asr_res/asr_res.0")
        self._first = AdainBlock(weights, f"{_DECODER}/encode")
        self._blocks = [AdainBlock(weights, f"{_DECODER}/decode.{n}") for n in range(4)]

    def __call__(
        self, members: list[Tensor], curves: list[Tensor], styles: list[Tensor]
    ) -> list[Tensor]:
        packing = _packing(members)
        content, halved = packing.pack(members), packing.pack([*map(self._halve, curves)])
        beside = widen(torch.cat([self._narrow(content), halved], 1), 1)
        x, packing = self._first(widen(torch.cat([content, halved], 1), 1), packing, styles)
        for block in self._blocks:
            x, packing = block(torch.cat([x, beside], 1), packing, styles)
        return [member.clone() for member in packing.unpack(x)]

    def _halve(self, curves: Tensor) -> Tensor:
        taps = F.pad(curves, (0, 0, 1, 1)).unfold(0, 3, 2)
        return (taps * self._halve_weight).sum(2) + self._halve_bias


def _packing(members: list[Tensor]) -> Packing:
    return Packing.with_gaps([*map(len, members)], 8, members[0].device, _ROW_MULTIPLE)
