"""The iSTFT generator, on windows.

Its 48 norms each take their moments over a whole segment, which a window cannot see. Given moments,
it is a plain convolutional network, and its windows join exactly. `moments.py` estimates them.
Given none, it measures them, and one window over the whole segment equals the reference decode.
`whole_decode.py` gives that same audio in steps of a bounded size.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.kokoro.layers import StyleAffine
from workbench.models.families.kokoro.snake_block import NAME, Norms, SnakeBlock
from workbench.models.families.kokoro.source import FFT, HOP, Excitation, HarmonicSource
from workbench.models.families.kokoro.weights import Weights, widen
from workbench.models.kernels.conv import Conv, Upsample, make_conv
from workbench.models.kernels.snake import Snake
from workbench.models.layers.packing import Packing
from workbench.models.layers.staging import Staging
from workbench.models.layers.windows import Window, lay_out, pack_windows, repack

_STRIDES, _BLOCKS, _SLOPE = (10, 6), 3, 0.1
RATES = (2, 20, 120)  # rows a frame: of the latents, and in each stage
_OVERLAP = FFT // HOP // 2  # rows on each side that reach into a window's samples


@dataclass(slots=True)
class VocoderInput:
    """All that the vocoder needs of one segment."""

    latents: Tensor
    excitation: Excitation
    styling: Tensor  # [2, channels of all the norms]
    moments: Tensor | None = None  # the same shape

    @property
    def nbytes(self) -> int:
        return self.latents.nbytes + self.excitation.steps.nbytes + 2 * self.styling.nbytes

    @property
    def num_frames(self) -> int:
        return len(self.latents) // RATES[0]


class _IstftStage:
    """Gives the sum of its blocks. The next layer's weights are divided to make it their mean."""

    def __init__(self, weights: Weights, index: int, dtype: torch.dtype) -> None:
        weight, bias = weights.kernel(f"{NAME}/ups.{index}", "ConvTranspose")
        weight = weight / _BLOCKS if index else weight
        self.upsample = Upsample(weight.to(dtype), bias.to(dtype), _STRIDES[index])
        weight, bias = weights.kernel(f"{NAME}/noise_convs.{index}")
        self.source_taps = weight.shape[2]  # so few channels are best as one matrix product
        self.source_in = make_conv(
            widen(weight.flatten(1), 1)[:, :, None].to(dtype), bias.to(dtype)
        )
        self.source_block = SnakeBlock(weights, f"noise_res.{index}", dtype)
        self.blocks = [
            SnakeBlock(weights, f"resblocks.{_BLOCKS * index + n}", dtype) for n in range(_BLOCKS)
        ]
        self.reach, self.channels = max(block.reach for block in self.blocks), len(bias)

    def norm_names(self) -> Iterator[str]:
        """List the norms in the order in which they run."""
        return (name for block in (self.source_block, *self.blocks) for name in block.norm_names)


class Vocoder:
    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        self.device, self.dtype = weights.device, dtype
        self.source = HarmonicSource(weights)
        self.stages = [_IstftStage(weights, index, dtype) for index in range(len(_STRIDES))]
        self.styling = StyleAffine(
            weights, *(n for stage in self.stages for n in stage.norm_names())
        )
        weight, bias = weights.kernel(f"{NAME}/conv_post")
        self._post = make_conv(widen(weight / _BLOCKS, 0, 32), widen(bias, 0, 32))
        basis = weights.tensor(f"{NAME.replace('/', '.')}.stft.istft.stft.inverse_basis")
        self._inverse = basis[:, 0] * (FFT // HOP)

        self._margins: list[int] = []  # rows of context on each side, at each rate
        needed = _OVERLAP + self._post.reach
        for stage in reversed(self.stages):
            self._margins.insert(0, needed + stage.reach)
            needed = -(-(self._margins[0] + 1 + stage.upsample.offset) // stage.upsample.stride)
        self._margins.insert(0, needed)

    def __call__(self, windows: list[Window], inputs: list[VocoderInput]) -> list[Tensor]:
        """Samples for each window, in float32."""
        return self._decode(windows, inputs)[0]

    def measure(self, given: VocoderInput) -> tuple[Tensor, Tensor]:
        """Decode a segment that has no moments whole. Give its samples and its moments."""
        [samples], moments = self._decode([Window(0, given.num_frames, given.num_frames)], [given])
        return samples, moments[0]

    def _decode(
        self, windows: list[Window], inputs: list[VocoderInput]
    ) -> tuple[list[Tensor], Tensor]:
        staging, reaches = Staging(self.device), [s.source_block.reach for s in self.stages]
        packings = [self._lay_out(windows, level, 0, staging) for level in range(len(RATES))]
        wide = [self._lay_out(windows, n, reach, staging) for n, reach in enumerate(reaches, 1)]
        stylings, moments = [each.styling for each in inputs], [each.moments for each in inputs]
        norms = Norms(stylings, moments, [*packings[1:], *wide])

        spectrum, hops = self._spectrum(windows, inputs, staging)
        latents, packing = [each.latents for each in inputs], packings[0]
        x = pack_windows(windows, latents, RATES[0], self._margins[0], packing).to(self.dtype)
        for level, stage in enumerate(self.stages, start=1):
            before, packing = packing, packings[level]
            x = self._upsample(before.clear(x), windows, level, before, packing)
            x += self._excite(spectrum, hops, level, norms, wide[level - 1], packing)
            total = None
            for block in stage.blocks:
                total = block(x, norms, packing, stage.reach, onto=total)
            assert total is not None
            x = total
        return self._to_samples(packing.clear(x), packing), norms.moments

    # Each of these runs one part on one window, for a caller that keeps a whole segment's rows.

    def source_rows(self, window: Window, level: int, given: VocoderInput) -> Tensor:
        """The input of that stage's source block."""
        staging, reach = Staging(self.device), self.stages[level - 1].source_block.reach
        wide = self._lay_out([window], level, reach, staging)
        x = self._source_input(*self._spectrum([window], [given], staging), level, wide)
        return x[self._margins[level] + reach :]

    def upsampled_rows(self, window: Window, level: int, rows: Tensor) -> Tensor:
        """That stage's input, from all the `rows` of the level before it."""
        staging = Staging(self.device)
        before, packing = (self._lay_out([window], n, 0, staging) for n in (level - 1, level))
        x = pack_windows([window], [rows], RATES[level - 1], self._margins[level - 1], before)
        x = self._upsample(x.to(self.dtype), [window], level, before, packing)
        return x[self._margins[level] :]

    def convolved_rows(
        self, window: Window, level: int, layer: tuple[Snake, Conv], rows: Tensor, affine: Tensor
    ) -> Tensor:
        """A block's layer, from all the `rows` before it and its norm's scale and shift."""
        (snake, conv), margin = layer, self._margins[level]
        packing = self._lay_out([window], level, 0, Staging(self.device))
        [out] = packing.unpack(x := rows.new_empty(packing.rows, rows.shape[1]))
        first, (scale, shift) = max(0, window.start * RATES[level] - margin), affine
        snake(rows[first : first + len(out)], scale, shift, out)
        return conv(packing.clear(x))[margin:]

    def samples(self, window: Window, rows: Tensor) -> Tensor:
        """The audio, from all the `rows` of the last stage."""
        packing = self._lay_out([window], len(self.stages), 0, Staging(self.device))
        x = pack_windows([window], [rows], RATES[-1], self._margins[-1], packing)
        return self._to_samples(x, packing)[0]

    def _lay_out(
        self, windows: list[Window], level: int, more_margin: int, staging: Staging
    ) -> Packing:
        """The last stage has a row for each hop, and one for the segment's very end."""
        margin, is_last = self._margins[level] + more_margin, level == len(self.stages)
        return lay_out(windows, RATES[level], margin, staging, extra_rows=1 if is_last else 0)

    def _upsample(
        self, x: Tensor, windows: list[Window], level: int, before: Packing, packing: Packing
    ) -> Tensor:
        upsample, margin = self.stages[level - 1].upsample, self._margins[level]
        is_last = level == len(self.stages)  # the last stage is shifted by one reflected row
        spare = self._margins[level - 1] * upsample.stride - margin + upsample.offset
        spare -= 1 if is_last else 0
        x = repack(
            upsample(x, _SLOPE), [s.start * upsample.stride + spare for s in before.spans], packing
        )
        pairs = zip(windows, packing.spans, strict=True)
        if is_last and (rows := [span.start + margin for w, span in pairs if w.start == 0]):
            torch._foreach_copy_([x[row] for row in rows], [x[row + 2] for row in rows])
        return x

    @property
    def _spectrum_margin(self) -> int:
        """The first stage, at its lower rate, reaches furthest."""
        return (self._margins[1] + self.stages[0].source_block.reach + 1) * _STRIDES[1]

    def _spectrum(
        self, windows: list[Window], inputs: list[VocoderInput], staging: Staging
    ) -> tuple[Tensor, Packing]:
        hops = lay_out(windows, RATES[-1], self._spectrum_margin, staging, extra_rows=1)
        firsts = [window.start * RATES[-1] - self._spectrum_margin for window in windows]
        return self.source([each.excitation for each in inputs], firsts, hops).to(self.dtype), hops

    def _source_input(self, spectrum: Tensor, hops: Packing, level: int, wide: Packing) -> Tensor:
        stage, stride = self.stages[level - 1], RATES[-1] // RATES[level]
        margin = self._margins[level] + stage.source_block.reach
        skip = self._spectrum_margin - margin * stride - stride // 2
        x = widen(spectrum[skip:].unfold(0, stage.source_taps, stride).flatten(1), 1)
        return stage.source_in(repack(x, [span.start // stride for span in hops.spans], wide))

    def _excite(
        self,
        spectrum: Tensor,
        hops: Packing,
        level: int,
        norms: Norms,
        wide: Packing,
        packing: Packing,
    ) -> Tensor:
        """`hops` is the spectrum's packing, and `wide` has the context that this block needs."""
        block = self.stages[level - 1].source_block
        x = block(self._source_input(spectrum, hops, level, wide), norms, wide, block.reach)
        return repack(x, [span.start + block.reach for span in wide.spans], packing)

    def _to_samples(self, x: Tensor, packing: Packing) -> list[Tensor]:
        x, bins = self._post(x.float(), 0.01), FFT // 2 + 1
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
