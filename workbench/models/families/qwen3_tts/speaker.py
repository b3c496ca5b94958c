"""A clip's x-vector, from an ECAPA network. It runs only when a voice is baked."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.qwen3_tts.config import SpeakerConfig
from workbench.models.kernels.conv import convolve
from workbench.models.layers.mel import mel_bands
from workbench.models.loading.weight_reader import WeightReader

CLIP_RATE = 24_000
_FFT, _HOP, _BANDS = 1024, 256, 128


class _ReflectConv:
    def __init__(
        self, read: WeightReader, name: str, out: int, size: int, taps: int = 1, dilation: int = 1
    ) -> None:
        self._weights, self._dilation = read.affine(name, out, size, taps), dilation
        self._reach = dilation * (taps // 2)

    def __call__(self, x: Tensor) -> Tensor:
        padded = F.pad(x[None], (self._reach,) * 2, "reflect")
        return convolve(padded, *self._weights, dilation=[self._dilation])[0]


class _Res2NetBlock:
    def __init__(self, read: WeightReader, config: SpeakerConfig, index: int) -> None:
        before, size = config.enc_channels[index - 1 : index + 1]
        part = size // config.enc_res2net_scale
        sizes = (part, part, config.enc_kernel_sizes[index], config.enc_dilations[index])
        self._tdnn1 = _ReflectConv(read, "tdnn1.conv", size, before)
        self._parts = [
            _ReflectConv(read, f"res2net_block.blocks.{n}.conv", *sizes)
            for n in range(config.enc_res2net_scale - 1)
        ]
        self._tdnn2 = _ReflectConv(read, "tdnn2.conv", size, size)
        self._squeeze = _ReflectConv(read, "se_block.conv1", config.enc_se_channels, size)
        self._excite = _ReflectConv(read, "se_block.conv2", size, config.enc_se_channels)

    def __call__(self, x: Tensor) -> Tensor:
        first, *rest = self._tdnn1(x).relu().chunk(len(self._parts) + 1)
        done = [first]
        for conv, part in zip(self._parts, rest, strict=True):
            done.append(conv(part + done[-1] if len(done) > 1 else part).relu())
        y = self._tdnn2(torch.cat(done)).relu()
        return x + y * self._excite(self._squeeze(y.mean(1, keepdim=True)).relu()).sigmoid()


class SpeakerEncoder:
    def __init__(self, read: WeightReader, config: SpeakerConfig) -> None:
        sizes, taps, dilations = config.enc_channels, config.enc_kernel_sizes, config.enc_dilations
        wide, narrow = sizes[-1], config.enc_attention_channels
        self._conv_in = _ReflectConv(read, "blocks.0.conv", sizes[0], _BANDS, taps[0], dilations[0])
        self._blocks = [
            _Res2NetBlock(read.under(f"blocks.{n}"), config, n) for n in range(1, len(sizes) - 1)
        ]
        self._mfa = _ReflectConv(read, "mfa.conv", wide, wide, taps[-1], dilations[-1])
        self._attention_in = _ReflectConv(read, "asp.tdnn.conv", narrow, 3 * wide)
        self._attention_out = _ReflectConv(read, "asp.conv", wide, narrow)
        self._fc = _ReflectConv(read, "fc", config.enc_dim, 2 * wide)

    def __call__(self, samples: Tensor) -> Tensor:
        padded = F.pad(samples[None], ((_FFT - _HOP) // 2,) * 2, "reflect")[0]
        window = torch.hann_window(_FFT, device=samples.device)
        spectrum = torch.stft(padded, _FFT, _HOP, window=window, center=False, return_complex=True)
        bands = mel_bands(CLIP_RATE, _FFT, _BANDS, CLIP_RATE / 2, "slaney")
        mels = bands.to(samples.device) @ (spectrum.abs().square() + 1e-9).sqrt()
        levels = [self._conv_in(mels.clamp(min=1e-5).log()).relu()]
        for block in self._blocks:
            levels.append(block(levels[-1]))
        x = self._mfa(torch.cat(levels[1:])).relu()
        overall = _statistics(x, x.new_full((1, 1), 1 / x.shape[1])).expand(-1, x.shape[1])
        attention = self._attention_out(
            self._attention_in(torch.cat([x, overall])).relu().tanh()
        ).softmax(1)
        return self._fc(_statistics(x, attention))[:, 0]


def _statistics(x: Tensor, weights: Tensor) -> Tensor:
    mean = (weights * x).sum(1, keepdim=True)
    return torch.cat(
        [mean, (weights * (x - mean).square()).sum(1, keepdim=True).clamp(min=1e-12).sqrt()]
    )
