"""The excitation that the vocoder shapes: harmonics of the pitch, and noise, as a spectrogram."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.kokoro.weights import Weights
from workbench.models.kernels.noise import normal
from workbench.models.layers.packing import Packing

SAMPLE_RATE, FRAME_SAMPLES = 24_000, 600
FFT, HOP = 20, 5
_STEP_SAMPLES = FRAME_SAMPLES // 2  # for each value of the pitch
_STEP_RATE = SAMPLE_RATE // _STEP_SAMPLES
_UNITS_PER_HZ = 2**24  # so that an int64 holds all of a float32 pitch's bits
_VOICED_HZ, _AMPLITUDE = 10, 0.1
_VOICED_NOISE, _UNVOICED_NOISE = 0.003, _AMPLITUDE / 3


@dataclass(frozen=True, slots=True)
class Excitation:
    steps: Tensor  # from `track_phase`
    noise_key: int


def track_phase(pitch: Tensor, packing: Packing) -> Tensor:
    """Give `[rows, 3]`: the pitch in hertz, its phase in turns, and the turns up to the next row.

    The phase is summed in integers, which are exact in any order. Padding rows must be zero.
    """
    units, turn = (pitch * _UNITS_PER_HZ).long(), _STEP_RATE * _UNITS_PER_HZ
    sums = units.cumsum(0)
    sums = sums - packing.spread((sums - units)[packing.starts()])
    return torch.stack([pitch, sums % turn / turn, F.pad(pitch[1:], (0, 1)) / _STEP_RATE], 1)


class HarmonicSource:
    """Includes the noise that the model was trained with, which the ONNX export leaves out."""

    def __init__(self, weights: Weights) -> None:
        mix, self._bias = weights.linear("decoder/decoder/generator/m_source/l_linear")
        self._mix = mix[0] * _AMPLITUDE
        self._noise_gain = mix.norm()  # each harmonic has noise of its own, and these add up
        self._harmonics = torch.arange(1, len(self._mix) + 1, device=mix.device) * math.tau
        taps, bins = np.arange(1, FFT // 2 + 1)[:, None], np.arange(FFT // 2 + 1)
        angles, hann = taps * bins * (math.tau / FFT), np.sin(taps * (math.pi / FFT)) ** 2
        basis = np.stack([np.cos(angles) * hann, -np.sin(angles) * hann], 1).round(12)
        self._basis = torch.from_numpy(basis[..., None]).float().to(mix.device)

    def __call__(
        self, excitations: Sequence[Excitation], firsts: Sequence[int], packing: Packing
    ) -> Tensor:
        """Give magnitudes and phases, in spans that start at the rows `firsts` of their segments.

        A span's first two rows and its last are not valid, since they reach beyond it.
        """
        return packing.clear(self.spectrum(self.samples(excitations, firsts, packing)))

    def samples(
        self, excitations: Sequence[Excitation], firsts: Sequence[int], packing: Packing
    ) -> Tensor:
        """Give `HOP` samples for each row. A segment is mirrored at both of its ends."""
        lengths = [len(each.steps) for each in excitations]
        columns = (
            [(first - span.start) * HOP for first, span in zip(firsts, packing.spans, strict=True)],
            [length * _STEP_SAMPLES - 1 for length in lengths],
            [*accumulate(lengths[:-1], initial=0)],
            [each.noise_key for each in excitations],
        )
        table = packing.staging.add(np.stack(columns, 1))
        origin, last, first_step, key = packing.spread(table()).chunk(len(columns), 1)
        steps = torch.cat([each.steps for each in excitations])

        at = torch.arange(packing.rows * HOP, device=steps.device).view(-1, HOP) + origin
        at = (last - (last - at.abs()).abs()).clamp_(min=0)
        halves = (2 * at + (1 - _STEP_SAMPLES)).clamp_(min=0)  # of samples, from step 0's middle
        _, phase, rise = F.embedding(first_step + halves // (2 * _STEP_SAMPLES), steps).unbind(2)
        turns = (phase + halves % (2 * _STEP_SAMPLES) / (2 * _STEP_SAMPLES) * rise).frac_()
        is_voiced = steps[:, 0][first_step + at // _STEP_SAMPLES] > _VOICED_HZ
        noise = normal(key, at) * torch.where(is_voiced, _VOICED_NOISE, _UNVOICED_NOISE)
        tone = (turns[..., None] * self._harmonics).sin_().mul_(self._mix).sum(2) * is_voiced
        return torch.tanh(tone + noise * self._noise_gain + self._bias)

    def spectrum(self, samples: Tensor) -> Tensor:
        """Give a row for each hop. The Hann window is symmetric, so taps are folded in pairs.

        A matrix product would round differently with its size, and so move phases across -π.
        """
        half = FFT // 2
        taps = F.pad(samples.flatten(), (half, half - HOP)).unfold(0, FFT, HOP).T.contiguous()
        early, late = taps[1:half], taps[half + 1 :].flip(0)
        pairs = torch.stack([early + late, early - late], 1)[:, :, None]
        total = self._basis[-1] * taps[half]  # [2, bins, rows]
        for pair, weight in zip(pairs, self._basis, strict=False):
            total += pair * weight
        real, imaginary = total
        return torch.cat([real.hypot(imaginary), (imaginary + 0).atan2(real)]).T
