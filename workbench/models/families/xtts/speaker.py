"""A clip's speaker vector, which the vocoder takes. It runs only when a voice is baked."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.xtts.config import CLIP_RATE, SPEAKER_CHANNELS, SPEAKER_SIZE
from workbench.models.loading.weight_reader import WeightReader

_RATE, _FFT, _WINDOW, _HOP, _BANDS = 16_000, 512, 400, 160, 64
_DEPTHS, _SQUEEZE, _ATTENTION_CHANNELS = (3, 4, 6, 3), 8, 128
_ZERO_CROSSINGS, _ROLLOFF = 6, 0.99


def _resample(samples: Tensor) -> Tensor:
    """Resample with the reference code's short sinc. A better filter would change the top bands."""
    common = math.gcd(CLIP_RATE, _RATE)
    down, up = CLIP_RATE // common, _RATE // common
    cutoff = _ROLLOFF * up / down
    reach = math.ceil(_ZERO_CROSSINGS / cutoff)
    outputs = torch.arange(up, dtype=torch.float64)[:, None] * down / up
    distances = (torch.arange(-reach, reach + down) - outputs) * cutoff
    window = (distances / _ZERO_CROSSINGS).clamp(-1, 1).mul(math.pi / 2).cos().square()
    phases = (cutoff * distances.sinc() * window).float()
    blocks = F.pad(samples, (reach, reach + down)).unfold(0, phases.shape[1], down)
    return (blocks @ phases.T).flatten()[: -(-len(samples) * up // down)]


class _BatchNorm:
    def __init__(self, read: WeightReader, name: str, size: int) -> None:
        self._moments = [read.take(f"{name}.running_{key}", size) for key in ("mean", "var")]
        self._affine = read.affine(name, size)
        read.take(f"{name}.num_batches_tracked")  # so that it is not left over

    def __call__(self, x: Tensor) -> Tensor:
        (mean, variance), (weight, bias) = self._moments, self._affine
        return F.batch_norm(x, mean, variance, weight, bias)


class _ResNetBlock:
    def __init__(self, read: WeightReader, before: int, size: int) -> None:
        self._first = read.take("conv1.weight", size, before, 3, 3)
        self._second = read.take("conv2.weight", size, size, 3, 3)
        self._norms = [_BatchNorm(read, name, size) for name in ("bn1", "bn2")]
        self._squeeze = read.affine("se.fc.0", size // _SQUEEZE, size)
        self._excite = read.affine("se.fc.2", size, size // _SQUEEZE)
        self._shortcut = None
        if size != before:
            weight = read.take("downsample.0.weight", size, before, 1, 1)
            self._shortcut = weight, _BatchNorm(read, "downsample.1", size)

    def __call__(self, x: Tensor) -> Tensor:
        stride = 2 if self._shortcut else 1
        y = self._norms[0](F.conv2d(x, self._first, stride=stride, padding=1).relu())
        y = self._norms[1](F.conv2d(y, self._second, padding=1))
        gates = F.linear(F.linear(y.mean((2, 3)), *self._squeeze).relu(), *self._excite).sigmoid()
        if self._shortcut:
            weight, norm = self._shortcut
            x = norm(F.conv2d(x, weight, stride=stride))
        return (x + y * gates[:, :, None, None]).relu()


class SpeakerEncoder:
    """A ResNet with attentive pooling."""

    def __init__(self, read: WeightReader) -> None:
        channels = read.width("conv1.bias", SPEAKER_CHANNELS)
        self._emphasis = read.take("torch_spec.0.filter", 1, 1, 2)
        self._window = read.take("torch_spec.1.spectrogram.window", _WINDOW)
        self._bands = read.take("torch_spec.1.mel_scale.fb", _FFT // 2 + 1, _BANDS)
        self._conv_in = read.affine("conv1", channels, 1, 3, 3)
        self._norm = _BatchNorm(read, "bn1", channels)
        self._blocks, before = [], channels
        for level, depth in enumerate(_DEPTHS):
            for n in range(depth):
                block = _ResNetBlock(read.under(f"layer{level + 1}.{n}"), before, channels << level)
                self._blocks.append(block)
                before = channels << level
        wide = channels * _BANDS  # each level has twice the channels and half the bands
        self._attention_in = read.affine("attention.0", _ATTENTION_CHANNELS, wide, 1)
        self._attention_norm = _BatchNorm(read, "attention.2", _ATTENTION_CHANNELS)
        self._attention_out = read.affine("attention.3", wide, _ATTENTION_CHANNELS, 1)
        self._fc = read.affine("fc", SPEAKER_SIZE, 2 * wide)

    def __call__(self, samples: Tensor) -> Tensor:
        x = F.conv1d(F.pad(_resample(samples)[None], (1, 0), "reflect"), self._emphasis)
        power = torch.stft(x, _FFT, _HOP, _WINDOW, self._window, return_complex=True).abs().square()
        mels = (self._bands.T @ power).clamp(min=0)  # dummy bands can be negative
        x = F.instance_norm((mels + 1e-6).log())[None]
        x = self._norm(F.conv2d(x, *self._conv_in, padding=1).relu())
        for block in self._blocks:
            x = block(x)
        x = x.flatten(1, 2)
        weights = F.conv1d(
            self._attention_norm(F.conv1d(x, *self._attention_in).relu()), *self._attention_out
        )
        weights = weights.softmax(2)
        mean = (x * weights).sum(2)
        spread = ((x.square() * weights).sum(2) - mean.square()).clamp(min=1e-5).sqrt()
        return F.normalize(F.linear(torch.cat([mean, spread], 1), *self._fc))[0]
