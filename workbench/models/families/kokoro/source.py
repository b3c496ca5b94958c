"""The excitation that the vocoder shapes: harmonics of the pitch, and noise, as a spectrogram."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.models.families.kokoro.weights import Weights
from workbench.models.layers.windows import rows_between

SAMPLE_RATE, FRAME_SAMPLES = 24_000, 600
FFT, HOP = 20, 5
_STEP_SAMPLES = FRAME_SAMPLES // 2  # for each value of the pitch
_VOICED_HZ, _AMPLITUDE = 10, 0.1
_VOICED_NOISE, _UNVOICED_NOISE = 0.003, _AMPLITUDE / 3


@dataclass(frozen=True, slots=True)
class Excitation:
    pitch: Tensor  # in hertz
    noise: Tensor  # standard normal, one for each sample

    @classmethod
    def draw(cls, pitch: Tensor, generator: np.random.Generator) -> "Excitation":
        noise = generator.standard_normal(len(pitch) * _STEP_SAMPLES, dtype=np.float32)
        return cls(pitch, torch.from_numpy(noise).to(pitch.device))


class HarmonicSource:
    """Includes the noise that the model was trained with, which the ONNX export leaves out."""

    def __init__(self, weights: Weights) -> None:
        mix, self._bias = weights.linear("decoder/decoder/generator/m_source/l_linear")
        self._mix = mix[0] * _AMPLITUDE
        self._noise_gain = mix.norm()  # each harmonic has noise of its own, and these add up
        self._harmonics = torch.arange(1, len(self._mix) + 1, device=mix.device)
        angles = torch.outer(torch.arange(FFT), torch.arange(FFT // 2 + 1)).double() * (
            math.tau / FFT
        )
        basis = torch.cat([angles.cos(), -angles.sin()], 1).round(decimals=12)
        self._basis = (basis * torch.hann_window(FFT)[:, None]).to(mix)

    def samples(self, excitation: Excitation, at: Tensor) -> Tensor:
        pitch = excitation.pitch
        turns = pitch.double().cumsum(0) * (_STEP_SAMPLES / SAMPLE_RATE)
        place = ((at.double() + 0.5) / _STEP_SAMPLES - 0.5).clamp(0, len(pitch) - 1)
        step = place.long()
        turns = turns[step].lerp(turns[(step + 1).clamp(max=len(pitch) - 1)], place - step)
        angles = torch.outer(turns.frac().float() * math.tau, self._harmonics)
        is_voiced = pitch[at // _STEP_SAMPLES] > _VOICED_HZ
        noise = excitation.noise[at] * torch.where(is_voiced, _VOICED_NOISE, _UNVOICED_NOISE)
        tone = (angles.sin_() * self._mix).sum(1) * is_voiced
        return torch.tanh(tone + noise * self._noise_gain + self._bias)

    def __call__(self, excitation: Excitation, first: int, last: int) -> Tensor:
        """Give rows `first` to `last` of the magnitudes and phases, zero outside the segment."""
        total = len(excitation.noise)
        start, stop = max(0, first), min(last, total // HOP + 1)
        at = torch.arange(start * HOP, (stop - 1) * HOP + FFT, device=self._mix.device) - FFT // 2
        mirrored = total - 1 - (total - 1 - at.abs()).abs()
        frames = self.samples(excitation, mirrored).unfold(0, FFT, HOP)
        # In float64, so that which side of -π a phase falls on does not depend on the window.
        real, imaginary = (frames.double() @ self._basis.double()).float().chunk(2, 1)
        rows = torch.cat([real.hypot(imaginary), (imaginary + 0).atan2(real)], 1)
        return rows_between(rows, first - start, last - start)
