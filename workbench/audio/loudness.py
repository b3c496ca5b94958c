"""Integrated loudness, as ITU-R BS.1770 defines it, and the gain that levels a voice."""

import math
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from workbench.audio.chunk import Samples

TARGET_LUFS = -23.0  # EBU R 128's. Speech peaks some 20 dB above it, and so seldom passes 0.8
SILENCE_LUFS = -70.0  # the standard ignores blocks that are quieter
Lufs = Annotated[float, Field(ge=SILENCE_LUFS, allow_inf_nan=False)]
_MOST_GAIN_DB = 20.0
_HOP_S, _BLOCK_HOPS = 0.1, 4
_RELATIVE_GATE = 0.1  # of the mean power
_OFFSET_DB = -0.691
# The standard's K-weighting, as numerators and denominators at its own rate: a shelf, a high-pass.
_FILTER_RATE = 48_000
_FILTERS = (
    (
        (1.53512485958697, -2.69169618940638, 1.19839281085285),
        (1, -1.69065929318241, 0.73248077421585),
    ),
    ((1, -2, 1), (1, -1.99004745483398, 0.99007225036621)),
)


def integrated_lufs(samples: Samples, sample_rate: int) -> float:
    """The loudness of a short mono clip. Silence, or less than 0.4 s, gives `SILENCE_LUFS`."""
    hop = round(_HOP_S * sample_rate)
    if (hops := len(samples) // hop) < _BLOCK_HOPS:
        return SILENCE_LUFS
    size = 1 << (len(samples) + hop).bit_length()  # with room for the filter's tail
    spectrum = np.fft.rfft(samples.astype(np.float64), size)
    hertz = np.fft.rfftfreq(size, 1 / sample_rate).clip(max=_FILTER_RATE / 2)
    z = np.exp(2j * math.pi * hertz / _FILTER_RATE)
    for numerator, denominator in _FILTERS:
        spectrum *= np.polyval(numerator, z) / np.polyval(denominator, z)
    squares = np.fft.irfft(spectrum)[: hops * hop].reshape(hops, hop) ** 2
    powers = sliding_window_view(squares.mean(1), _BLOCK_HOPS).mean(1)
    powers = powers[powers > 10 ** ((SILENCE_LUFS - _OFFSET_DB) / 10)]
    if not len(powers):
        return SILENCE_LUFS
    return _OFFSET_DB + 10 * math.log10(powers[powers > _RELATIVE_GATE * powers.mean()].mean())


def gain_for(loudness_lufs: float) -> float:
    """The factor that brings a voice to the target. One too quiet to be speech is left as it is."""
    gain_db = TARGET_LUFS - loudness_lufs
    return 10 ** (gain_db / 20) if gain_db <= _MOST_GAIN_DB else 1.0
