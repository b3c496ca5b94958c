"""Triangular mel filters, each of unit area."""

import math
from typing import Literal

import torch
from torch import Tensor

_SLANEY_STEP = math.log(6.4) / 27


def mel_bands(
    rate: int, fft: int, bands: int, top_hz: float, scale: Literal["slaney", "htk"]
) -> Tensor:
    """`[bands, bins]`, from 0 Hz. Slaney's scale is linear up to 1 kHz, and logarithmic above."""
    shares = torch.linspace(0, 1, bands + 2, dtype=torch.float64)[:, None]
    if scale == "htk":
        edges = 700 * (shares * math.log1p(top_hz / 700)).expm1()
    else:
        mels = shares * (15 + math.log(top_hz / 1000) / _SLANEY_STEP)
        edges = torch.where(mels < 15, mels * 200 / 3, 1000 * ((mels - 15) * _SLANEY_STEP).exp())
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = torch.linspace(0, rate / 2, fft // 2 + 1, dtype=torch.float64)
    shape = torch.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return (shape.clamp(min=0) * 2 / (high - low)).float()
