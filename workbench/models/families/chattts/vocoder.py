"""Turns hidden states into a mel spectrogram and then samples. Vocos's phases need float32.

Every layer is non-causal. Each keeps the past rows that its next windows need, and lags by the
future rows that they need. So the chunks equal the whole decode, and no row is computed twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels.linear import to_linear
from workbench.models.layers.convnext import ConvNext
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.weight_reader import WeightReader

SAMPLE_RATE, FRAME_SAMPLES = 24_000, 512
_FFT, _HOP, _MELS = 1024, 256, 100
_OVERLAP = _FFT // _HOP
_DECODER_BLOCKS, _DILATION, _VOCOS_BLOCKS = 12, 2, 8
# In rows, of which a frame has two: three 3-tap layers, the 7-tap ones, and the inverse FFT's.
_LAG = 3 + 3 * (_DILATION * _DECODER_BLOCKS + 1 + _VOCOS_BLOCKS) + _OVERLAP // 2
LOOKAHEAD_FRAMES = _LAG // 2
_MAX_MAGNITUDE = 100
Tails = tuple[Tensor, ...]  # each layer's latest input; none at the start


@dataclass(frozen=True, slots=True)
class VocoderChunk:
    # [frames, hidden]. A first chunk that is not also the last must exceed the lookahead.
    frames: Tensor
    tails: Tails
    is_last: bool


class _WindowedPass:
    """One pass over concatenated chunks. Each layer in turn takes its old tail and leaves a new."""

    def __init__(self, chunks: Sequence[VocoderChunk]) -> None:
        self._chunks, self.lengths = chunks, [2 * len(chunk.frames) for chunk in chunks]
        self.tails: list[list[Tensor]] = [[] for _ in chunks]

    def windows(self, x: Tensor, taps: int, dilation: int = 1) -> Tensor:
        """`[rows, channels, taps]`, for each row whose window is now whole."""
        context, found = dilation * (taps - 1), []
        edge = x.new_zeros(context // 2, x.shape[1])
        parts = torch.split(x, self.lengths)
        for chunk, new, part in zip(self._chunks, self.tails, parts, strict=True):
            tail = chunk.tails[len(new)] if chunk.tails else edge
            rows = torch.cat([tail, part, edge] if chunk.is_last else [tail, part])
            new.append(rows[-context:].clone())
            found.append(rows.unfold(0, context + 1, 1)[:, :, ::dilation].transpose(1, 2))
        self.lengths = [*map(len, found)]
        return torch.cat(found).transpose(1, 2)  # channels stay adjacent, which copies fastest


class _WindowedConv:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._taps, self._linear = weight.shape[2], to_linear((weight.mT.flatten(1), bias))

    def __call__(self, x: Tensor, run: _WindowedPass) -> Tensor:
        return self._linear(run.windows(x, self._taps).mT.flatten(1))


def _through(blocks: list[ConvNext], x: Tensor, run: _WindowedPass, dilation: int) -> Tensor:
    for block in blocks:
        windows = run.windows(x, 7, dilation)
        x = block(windows[:, :, 3], windows)
    return x


class Vocoder:
    def __init__(self, decoder: Checkpoint, vocos: Checkpoint, hidden: int) -> None:
        self._read_decoder(decoder, hidden // 2)
        self._read_vocos(vocos)

    def _read_decoder(self, checkpoint: Checkpoint, size: int) -> None:
        top = WeightReader(checkpoint, "", torch.float32)
        read = top.under("decoder")
        neck, width = read.width("conv_in.0.bias", 128), read.width("conv_in.2.bias", 512)
        self._conv_in = _WindowedConv(*read.affine("conv_in.0", neck, size, 3))
        self._conv_hidden = _WindowedConv(*read.affine("conv_in.2", width, neck, 3))
        self._decoder = [
            ConvNext(read.under(f"decoder_block.{n}"), width, 4 * width, gain="weight")
            for n in range(_DECODER_BLOCKS)
        ]
        self._project = to_linear(read.pointwise("conv_out", size, width, biased=False))
        weight, bias = top.affine("out_conv", _MELS, size, 3, biased=False)
        self._to_mel = _WindowedConv(weight * top.take("coef", 1, _MELS, 1).view(-1, 1, 1), bias)

    def _read_vocos(self, checkpoint: Checkpoint) -> None:
        top = WeightReader(checkpoint, "", torch.float32)
        read = top.under("backbone")
        width, inner = read.width("embed.bias", 512), read.width("convnext.0.pwconv1.bias", 1536)
        self._embed = _WindowedConv(*read.affine("embed", width, _MELS, 7))
        self._first_norm = read.norm("norm", width, 1e-6, biased=True)
        self._vocos = [
            ConvNext(read.under(f"convnext.{n}"), width, inner) for n in range(_VOCOS_BLOCKS)
        ]
        self._last_norm = read.norm("final_layer_norm", width, 1e-6, biased=True)
        self._to_spectrum = top.linear("head.out", _FFT + 2, width, biased=True)
        self._window = top.take("head.istft.window", _FFT)
        checkpoint.skip(["feature_extractor."])  # from samples to mels, for training

    def __call__(self, chunks: Sequence[VocoderChunk]) -> list[tuple[Tensor, Tails]]:
        """Give the samples that each chunk completes. The total is half a frame short."""
        run = _WindowedPass(chunks)
        x = torch.cat([chunk.frames for chunk in chunks]).float()
        x = x.view(2 * len(x), x.shape[1] // 2)
        x = self._conv_hidden(F.gelu(self._conv_in(x, run)), run)
        mel = self._to_mel(self._project(_through(self._decoder, x, run, _DILATION)), run)
        x = _through(self._vocos, self._first_norm(self._embed(mel, run)), run, 1)
        magnitudes, phases = self._to_spectrum(self._last_norm(x)).chunk(2, 1)
        spectra = torch.polar(magnitudes.exp().clamp(max=_MAX_MAGNITUDE), phases)
        waves = torch.fft.irfft(spectra, _FFT) * self._window

        # The window's energy is overlap-added with the waves, so it is also zero beyond the ends.
        both = torch.cat([waves, self._window.square().expand_as(waves)], 1)
        windows = run.windows(both, _OVERLAP).view(-1, 2, _OVERLAP, _HOP, _OVERLAP)
        sums = torch.stack([windows[:, :, -1 - n, :, n] for n in range(_OVERLAP)]).sum(0)
        pieces = torch.split(sums[:, 0] / sums[:, 1], run.lengths)
        return [(x.flatten(), tuple(tails)) for x, tails in zip(pieces, run.tails, strict=True)]
