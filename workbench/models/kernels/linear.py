"""Linear layers on `[rows, channels]`, which run as convolutions of one tap."""

from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.conv import make_conv

Affine = tuple[Tensor, Tensor]  # a weight and its bias
OUTPUT_MULTIPLE = 32  # the fast CPU kernel needs a multiple of this many outputs


class Linear(Protocol):
    """`x @ weight.T + bias + add + onto`. It may overwrite `onto`."""

    def __call__(
        self, x: Tensor, *, add: Tensor | None = None, onto: Tensor | None = None
    ) -> Tensor: ...


def to_linear(*parts: Affine, gain: Tensor | None = None, padded: bool = False) -> Linear:
    """Fuse layers that share an input, each `[out, in]`, and scale their outputs by `gain`.

    With `padded`, outputs of zero are added up to a multiple of `OUTPUT_MULTIPLE`.
    """
    weight, bias = (torch.cat(tensors) for tensors in zip(*parts, strict=True))
    if gain is not None:
        weight, bias = weight * gain[:, None], bias * gain
    if padded and (extra := -len(bias) % OUTPUT_MULTIPLE):
        weight, bias = F.pad(weight, (0, 0, 0, extra)), F.pad(bias, (0, extra))
    return make_conv(weight[:, :, None], bias)
