"""The vocoder's residual blocks, in which each layer is a norm, a Snake and a convolution."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from workbench.models.families.kokoro.layers import to_affine
from workbench.models.families.kokoro.meter import MomentMeter
from workbench.models.families.kokoro.weights import Weights
from workbench.models.kernels.conv import Conv
from workbench.models.kernels.snake import Snake
from workbench.models.kernels.winograd import WinogradConv
from workbench.models.layers.packing import Packing

NAME = "decoder/decoder/generator"


class Norms:
    """Gives each norm in turn as a scale and a shift, from each window's own moments."""

    def __init__(
        self, stylings: list[Tensor], moments: Sequence[Tensor | None], packings: list[Packing]
    ) -> None:
        """Moments that are None get measured. `packings` are all that it will be called with."""
        self._styling, self._channel = torch.stack(stylings), 0
        # Where a member has none, its styling holds the place until they have been measured.
        pairs = zip(stylings, moments, strict=True)
        self.moments = torch.stack([styling if own is None else own for styling, own in pairs])
        known = {index for index, own in enumerate(moments) if own is not None}
        self._affine = None
        if len(known) == len(moments):
            self._affine = to_affine(self._styling, self.moments)
        else:
            self._meters = {each: MomentMeter(each, False, known) for each in packings}
            is_known = np.array([own is not None for own in moments])
            self._is_known = packings[0].staging.add(is_known[:, None, None])

    def __call__(self, x: Tensor, packing: Packing) -> Tensor:
        """Give `[batch, 2, channels]` for the next norm, whose input is `x`."""
        channels = slice(self._channel, self._channel + x.shape[1])
        self._channel = channels.stop
        if self._affine is not None:
            return self._affine[..., channels]
        moments = self.moments[..., channels]
        torch.where(self._is_known(), moments, self._meters[packing](x), out=moments)
        return to_affine(self._styling[..., channels], moments)


class SnakeBlock:
    def __init__(self, weights: Weights, name: str, dtype: torch.dtype) -> None:
        order = [(half, step) for step in range(3) for half in (1, 2)]
        self.norm_names = [f"{NAME}/{name}/adain{half}.{step}" for half, step in order]
        alphas = f"{NAME.replace('/', '.')}.{name}.alpha"
        self.layers = [
            (
                Snake(weights.tensor(f"{alphas}{half}.{step}").flatten()),
                weights.conv(f"{NAME}/{name}/convs{half}.{step}", dtype),
            )
            for half, step in order
        ]
        self.reach = sum(conv.reach for _, conv in self.layers)

    def __call__(
        self, x: Tensor, norms: Norms, packing: Packing, spare: int, onto: Tensor | None = None
    ) -> Tensor:
        """`spare` rows at each end of a span, at least `reach`, are context and come out wrong."""
        y, unneeded = x, spare - self.reach
        for index, (snake, conv) in enumerate(self.layers):
            affine, unneeded = norms(y, packing), unneeded + conv.reach
            add, is_last = x if index % 2 else None, index + 1 == len(self.layers)
            if isinstance(conv, WinogradConv) and conv.takes_snake:
                needed, given = packing.inner(unneeded), y
                adds = is_last and onto is not None
                y = onto if is_last and onto is not None else torch.empty_like(x)
                for own, written, filled in zip(affine, needed, packing.filled, strict=True):
                    terms = torch.cat([own, snake.terms])
                    conv.after_snake(given, terms, written, filled, add, y, adds)
                if is_last and not adds:
                    packing.with_filled(needed).clear(y)
            else:
                y = _unfused(snake, conv, y, affine, packing, add, onto if is_last else None)
            x = y if index % 2 else x
        return x


def _unfused(
    snake: Snake,
    conv: Conv,
    x: Tensor,
    affine: Tensor,
    packing: Packing,
    add: Tensor | None,
    onto: Tensor | None,
) -> Tensor:
    scale, shift = packing.spread(affine).unbind(1)
    snake(x, scale, shift, y := torch.empty_like(x))
    return conv(packing.clear(y), add=add, onto=onto)
