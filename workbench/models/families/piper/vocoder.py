"""A Piper voice's HiFi-GAN, in whatever shape its file has."""

import torch

from workbench.models.families.piper.weights import Weights
from workbench.models.layers.hifigan import ConvWeights, HifiGan, StageWeights


class Vocoder(HifiGan):
    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        depth = len(list(weights.numbered("dec.ups.{}")))
        each = len(list(weights.numbered(f"dec.resblocks.{{}}.{_lists(weights)[0]}.0"))) // depth
        stages = (
            StageWeights(
                _filter(weights, f"dec.ups.{index}", "strides"),
                [_block(weights, index * each + n) for n in range(each)],
            )
            for index in range(depth)
        )
        speaker = weights.linear("dec.cond") if "dec.cond" in weights else None
        super().__init__(
            weights.conv("dec.conv_pre"), speaker, stages, weights.kernel("dec.conv_post"), dtype
        )


def _lists(weights: Weights) -> list[str]:
    """Name the lists of convolutions in a residual block: one, or two in `high` voices."""
    return ["convs"] if "dec.resblocks.0.convs.0" in weights else ["convs1", "convs2"]


def _filter(weights: Weights, name: str, spacing: str) -> ConvWeights:
    return ConvWeights(*weights.conv(name), weights.attribute(name, spacing))


def _block(weights: Weights, number: int) -> list[tuple[ConvWeights, ...]]:
    columns = [
        [
            _filter(weights, name, "dilations")
            for name in weights.numbered(f"dec.resblocks.{number}.{column}.{{}}")
        ]
        for column in _lists(weights)
    ]
    return list(zip(*columns, strict=True))
