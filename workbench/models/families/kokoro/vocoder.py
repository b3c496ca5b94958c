"""The iSTFT generator, on windows.

Its 48 norms each take their moments over a whole segment, which a window cannot see. Given moments,
it is a plain convolutional network, and its windows join exactly. `moments.py` estimates them.
Given none, it measures them, and one window over the whole segment equals the reference decode.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.kokoro.layers import StyleAffine, to_affine
from workbench.models.families.kokoro.source import FFT, HOP, Excitation, HarmonicSource
from workbench.models.families.kokoro.weights import Weights, widen
from workbench.models.kernels.conv import Upsample, make_conv
from workbench.models.kernels.snake import Snake
from workbench.models.layers.packing import Packing
from workbench.models.layers.windows import Window, lay_out, pack_windows, repack

_NAME = "decoder/decoder/generator"
_STRIDES, _BLOCKS, _SLOPE = (10, 6), 3, 0.1
_RATES = (2, 20, 120)  # rows a frame: of the latents, and in each stage
_OVERLAP = FFT // HOP // 2  # rows on each side that reach into a window's samples


@dataclass(slots=True)
class VocoderInput:
    """All that the vocoder needs of one segment."""

    latents: Tensor
    excitation: Excitation
    styling: Tensor  # [2, channels of all the norms]
    moments: Tensor | None = None  # the same shape
    measured: list[Tensor] = field(default_factory=list)  # by norm, if there were no moments

    @property
    def nbytes(self) -> int:
        return self.latents.nbytes + self.excitation.noise.nbytes + 2 * self.styling.nbytes

    @property
    def num_frames(self) -> int:
        return len(self.latents) // _RATES[0]


def _measure(x: Tensor) -> Tensor:
    mean = x.mean(0, dtype=torch.float32)
    return torch.stack([mean, (x - mean).square_().mean(0)])


class _Norms:
    """Applies each norm and its activation in turn, with each window's own moments."""

    def __init__(self, inputs: list[VocoderInput]) -> None:
        self._scores = inputs
        for vocoder_input in inputs:
            vocoder_input.measured.clear()
        self._affines = [s.moments is not None and to_affine(s.styling, s.moments) for s in inputs]
        self._channel = 0

    def __call__(self, x: Tensor, snake: Snake, packing: Packing) -> Tensor:
        channels = slice(self._channel, self._channel + x.shape[1])
        self._channel, y = channels.stop, torch.empty_like(x)
        for span, vocoder_input, affine in zip(
            packing.spans, self._scores, self._affines, strict=True
        ):
            if affine:
                scale, shift = affine[0][channels], affine[1][channels]
            else:
                vocoder_input.measured.append(_measure(packing.filled(x, span)))
                scale, shift = to_affine(
                    vocoder_input.styling[:, channels], vocoder_input.measured[-1]
                )
            snake(x[span.start : span.stop], scale, shift, y[span.start : span.stop])
        y[packing.spans[-1].stop :] = 0
        return packing.clear(y)


class _SnakeBlock:
    def __init__(self, weights: Weights, name: str, dtype: torch.dtype) -> None:
        order = [(half, step) for step in range(3) for half in (1, 2)]
        self.norm_names = [f"{_NAME}/{name}/adain{half}.{step}" for half, step in order]
        self._layers = [
            (
                Snake(
                    weights.tensor(f"{_NAME.replace('/', '.')}.{name}.alpha{half}.{step}").flatten()
                ),
                weights.conv(f"{_NAME}/{name}/convs{half}.{step}", dtype),
            )
            for half, step in order
        ]
        self.reach = sum(conv.reach for _, conv in self._layers)

    def __call__(
        self, x: Tensor, norms: _Norms, packing: Packing, onto: Tensor | None = None
    ) -> Tensor:
        y = x
        for index, (snake, conv) in enumerate(self._layers):
            y = norms(y, snake, packing)
            if index % 2:
                x = y = conv(y, add=x, onto=onto if index + 1 == len(self._layers) else None)
            else:
                y = conv(y)
        return x


class _IstftStage:
    """Gives the sum of its blocks. The next layer's weights are divided to make it their mean."""

    def __init__(self, weights: Weights, index: int, dtype: torch.dtype) -> None:
        weight, bias = weights.kernel(f"{_NAME}/ups.{index}", "ConvTranspose")
        weight = weight / _BLOCKS if index else weight
        self.upsample = Upsample(weight.to(dtype), bias.to(dtype), _STRIDES[index])
        weight, bias = weights.kernel(f"{_NAME}/noise_convs.{index}")
        self.source_taps = weight.shape[2]  # so few channels are best as one matrix product
        self.source_in = make_conv(
            widen(weight.flatten(1), 1)[:, :, None].to(dtype), bias.to(dtype)
        )
        self.source_block = _SnakeBlock(weights, f"noise_res.{index}", dtype)
        self.blocks = [
            _SnakeBlock(weights, f"resblocks.{_BLOCKS * index + n}", dtype) for n in range(_BLOCKS)
        ]
        self.reach = max(block.reach for block in self.blocks)

    def norm_names(self) -> Iterator[str]:
        """List the norms in the order in which they run."""
        return (name for block in (self.source_block, *self.blocks) for name in block.norm_names)


class Vocoder:
    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        self._device, self._dtype = weights.device, dtype
        self.source = HarmonicSource(weights)
        self._stages = [_IstftStage(weights, index, dtype) for index in range(len(_STRIDES))]
        self.styling = StyleAffine(
            weights, *(n for stage in self._stages for n in stage.norm_names())
        )
        weight, bias = weights.kernel(f"{_NAME}/conv_post")
        self._post = make_conv(widen(weight / _BLOCKS, 0, 32), widen(bias, 0, 32))
        basis = weights.tensor(f"{_NAME.replace('/', '.')}.stft.istft.stft.inverse_basis")
        self._inverse = basis[:, 0] * (FFT // HOP)

        self._margins: list[int] = []  # rows of context on each side, at each rate
        needed = _OVERLAP + self._post.reach
        for stage in reversed(self._stages):
            self._margins.insert(0, needed + stage.reach)
            needed = -(-(self._margins[0] + 1 + stage.upsample.offset) // stage.upsample.stride)
        self._margins.insert(0, needed)

    def __call__(self, windows: list[Window], inputs: list[VocoderInput]) -> list[Tensor]:
        """Samples for each window, in float32."""
        norms, latents = _Norms(inputs), [each.latents for each in inputs]
        x, packing = pack_windows(windows, latents, _RATES[0], self._margins[0])
        x = x.to(self._dtype)
        spectra = self._spectra(windows, inputs)
        for level, stage in enumerate(self._stages, start=1):
            x, packing = self._upsample(packing.clear(x), packing, windows, level)
            x += self._excite(spectra, windows, level, norms, packing)
            total = None
            for block in stage.blocks:
                total = block(x, norms, packing, onto=total)
            assert total is not None
            x = total
        x = self._post(packing.clear(x).float(), 0.01)
        return self._to_samples(x, packing)

    def _lay_out(self, windows: list[Window], level: int, more_margin: int = 0) -> Packing:
        """The last stage has a row for each hop, and one for the segment's very end."""
        margin, is_last = self._margins[level] + more_margin, level == len(self._stages)
        return lay_out(windows, _RATES[level], margin, self._device, extra_rows=1 if is_last else 0)

    def _upsample(
        self, x: Tensor, before: Packing, windows: list[Window], level: int
    ) -> tuple[Tensor, Packing]:
        upsample, margin = self._stages[level - 1].upsample, self._margins[level]
        is_last = level == len(self._stages)  # the last stage is shifted by one reflected row
        spare = self._margins[level - 1] * upsample.stride - margin + upsample.offset
        spare -= 1 if is_last else 0
        packing = self._lay_out(windows, level)
        x = repack(
            upsample(x, _SLOPE), [s.start * upsample.stride + spare for s in before.spans], packing
        )
        for window, span in zip(windows, packing.spans, strict=True):
            if is_last and window.start == 0:
                x[span.start + margin] = x[span.start + margin + 2]
        return x, packing

    def _spectra(self, windows: list[Window], inputs: list[VocoderInput]) -> list[Tensor]:
        margin = self._spectrum_margin
        return [
            self.source(
                s.excitation, w.start * _RATES[-1] - margin, w.stop * _RATES[-1] + margin
            ).to(self._dtype)
            for w, s in zip(windows, inputs, strict=True)
        ]

    @property
    def _spectrum_margin(self) -> int:
        """The first stage, at its lower rate, reaches furthest."""
        return (self._margins[1] + self._stages[0].source_block.reach + 1) * _STRIDES[1]

    def _excite(
        self,
        spectra: list[Tensor],
        windows: list[Window],
        level: int,
        norms: _Norms,
        packing: Packing,
    ) -> Tensor:
        stage, stride = self._stages[level - 1], _RATES[-1] // _RATES[level]
        reach = stage.source_block.reach
        wide = self._lay_out(windows, level, reach)
        skip = self._spectrum_margin - (self._margins[level] + reach) * stride - stride // 2
        patches = [
            spectrum[skip:].unfold(0, stage.source_taps, stride)[: len(span)].flatten(1)
            for spectrum, span in zip(spectra, wide.spans, strict=True)
        ]
        x = stage.source_block(stage.source_in(widen(wide.pack(patches), 1)), norms, wide)
        return repack(x, [span.start + reach for span in wide.spans], packing)

    def _to_samples(self, x: Tensor, packing: Packing) -> list[Tensor]:
        bins = FFT // 2 + 1
        magnitude, phase = x[:, :bins].exp(), x[:, bins : 2 * bins].sin()
        spectrum = torch.cat([magnitude * phase.cos(), magnitude * phase.sin()], 1)
        waves = packing.clear(spectrum) @ self._inverse  # [rows, FFT]
        parts = waves.view(len(waves), -1, HOP).unbind(1)
        hops = sum(F.pad(part, (0, 0, n, len(parts) - n)) for n, part in enumerate(parts))
        assert isinstance(hops, Tensor)
        margin = self._margins[-1]
        return [
            hops[s.start + margin + _OVERLAP : s.stop - margin + _OVERLAP].flatten()
            for s in packing.spans
        ]
