"""Turns hidden states into a mel spectrogram and then samples. Vocos's phases need float32.

Every layer is non-causal, so each runs as a causal one whose output lags by the future rows that it
needs. The chunks equal the whole decode, and no row is computed twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from workbench.audio.chunk import Samples
from workbench.models.autoregressive.passage import Passage
from workbench.models.decoder.codec import CodecRunner
from workbench.models.kernels.linear import to_linear
from workbench.models.layers.causal import ChunkBatch, CodecState
from workbench.models.layers.convnext import ConvNext
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.transfers import Array
from workbench.scheduler.work import BatchLimits

SAMPLE_RATE, FRAME_SAMPLES = 24_000, 512
_FFT, _HOP, _MELS = 1024, 256, 100
_OVERLAP = _FFT // _HOP
_DECODER_BLOCKS, _DILATION, _VOCOS_BLOCKS = 12, 2, 8
# In rows, of which a frame has two: three 3-tap layers, the 7-tap ones, and the inverse FFT's.
_LAG = 3 + 3 * (_DILATION * _DECODER_BLOCKS + 1 + _VOCOS_BLOCKS) + _OVERLAP // 2
LOOKAHEAD_FRAMES = _LAG // 2
_MAX_MAGNITUDE = 100
_Function = Callable[[Tensor], Tensor]


@dataclass(frozen=True, slots=True)
class _Layer:
    context: int  # the rows that a row sees, besides itself
    first: Callable[[Tensor, Tensor], Tensor]  # of its input's rows, and each window's first row
    rest: tuple[_Function, ...] = ()

    def then(self, *after: _Function) -> "_Layer":
        return replace(self, rest=(*self.rest, *after))

    def __call__(self, rows: Tensor, starts: Tensor) -> Tensor:
        x = self.first(rows, starts)
        for function in self.rest:
            x = function(x)
        return x


def _windows(taps: int) -> _Layer:
    """It gives `[rows, taps, channels]`."""
    return _Layer(taps - 1, lambda rows, starts: rows.unfold(0, taps, 1).mT.index_select(0, starts))


def _conv(weight: Tensor, bias: Tensor) -> _Layer:
    return _windows(weight.shape[2]).then(nn.Flatten(), to_linear((weight.mT.flatten(1), bias)))


class _Block:
    """A ConvNeXt block. Summing shifted rows is faster than gathering each row's window."""

    def __init__(self, block: ConvNext, dilation: int) -> None:
        self._block, self._dilation = block, dilation
        self._taps = block.weight[:, 0].T.contiguous().unbind()

    def __call__(self, rows: Tensor, starts: Tensor) -> Tensor:
        step = self._dilation
        count = len(rows) - 6 * step
        y = torch.addcmul(self._block.bias, rows[:count], self._taps[0])
        for n in range(1, 7):
            y.addcmul_(rows[n * step : n * step + count], self._taps[n])
        x = rows[3 * step :].index_select(0, starts)
        return self._block.feed_forward(x, y.index_select(0, starts))


def _block(block: ConvNext, dilation: int = 1) -> _Layer:
    return _Layer(6 * dilation, _Block(block, dilation))


def _decoder_layers(checkpoint: Checkpoint, size: int) -> list[_Layer]:
    top = WeightReader(checkpoint, "", torch.float32)
    read = top.under("decoder")
    neck, width = read.width("conv_in.0.bias", 128), read.width("conv_in.2.bias", 512)
    conv_in = _conv(*read.affine("conv_in.0", neck, size, 3)).then(F.gelu)
    conv_hidden = _conv(*read.affine("conv_in.2", width, neck, 3))
    *blocks, last = (
        _block(
            ConvNext(read.under(f"decoder_block.{n}"), width, 4 * width, gain="weight"), _DILATION
        )
        for n in range(_DECODER_BLOCKS)
    )
    project = to_linear(read.pointwise("conv_out", size, width, biased=False))
    weight, bias = top.affine("out_conv", _MELS, size, 3, biased=False)
    to_mel = _conv(weight * top.take("coef", 1, _MELS, 1).view(-1, 1, 1), bias)
    return [conv_in, conv_hidden, *blocks, last.then(project), to_mel]


def _vocos_layers(checkpoint: Checkpoint) -> list[_Layer]:
    top = WeightReader(checkpoint, "", torch.float32)
    read = top.under("backbone")
    width, inner = read.width("embed.bias", 512), read.width("convnext.0.pwconv1.bias", 1536)
    embed = _conv(*read.affine("embed", width, _MELS, 7))
    embed = embed.then(read.norm("norm", width, 1e-6, biased=True))
    *blocks, last = (
        _block(ConvNext(read.under(f"convnext.{n}"), width, inner)) for n in range(_VOCOS_BLOCKS)
    )
    norm = read.norm("final_layer_norm", width, 1e-6, biased=True)
    to_spectrum = to_linear(top.affine("head.out", _FFT + 2, width), padded=True)
    window = top.take("head.istft.window", _FFT)
    checkpoint.skip(["feature_extractor."])  # from samples to mels, for training
    last = last.then(norm, to_spectrum, InverseFft(window))
    return [embed, *blocks, last, _windows(_OVERLAP).then(_OverlapAdd(window))]


class InverseFft:
    """It is a matrix product, so that it is the same on every device.

    The model gives DC and Nyquist a phase. A CPU's FFT drops their imaginary parts, but cuFFT's
    result is then undefined. cuFFT also builds a plan for each number of rows.
    """

    def __init__(self, window: Tensor) -> None:
        units = np.eye(_FFT // 2 + 1)
        basis = np.fft.irfft(np.concatenate([units, 1j * units[1:-1]]))  # [parts, samples]
        weight = torch.from_numpy(basis.T.copy()).to(window) * window[:, None]
        self._to_wave = to_linear((weight, torch.zeros_like(window)))

    def __call__(self, x: Tensor) -> Tensor:
        """From log magnitudes and phases to windowed waves, each followed by a 1."""
        magnitudes, phases = x[:, : _FFT + 2].chunk(2, 1)
        magnitudes = magnitudes.exp().clamp(max=_MAX_MAGNITUDE)
        parts = magnitudes * phases.cos(), (magnitudes * phases.sin())[:, 1:-1]
        return F.pad(self._to_wave(torch.cat(parts, 1)), (0, 1), value=1)


class _OverlapAdd:
    def __init__(self, window: Tensor) -> None:
        self._energies = window.square().view(_OVERLAP, _HOP).flip(0)

    def __call__(self, windows: Tensor) -> Tensor:
        """Beyond a passage's ends, a wave's 1 is a 0, so its window adds no energy."""
        hops = [windows[:, -1 - n, n * _HOP : (n + 1) * _HOP] for n in range(_OVERLAP)]
        return torch.stack(hops).sum(0) / (windows[:, :, -1:] * self._energies).sum(1)


class Vocoder:
    """A causal codec, whose samples are `LOOKAHEAD_FRAMES` behind its input."""

    def __init__(self, decoder: Checkpoint, vocos: Checkpoint, hidden: int) -> None:
        self.groups = hidden + 1  # a hidden state, and the number of frames in its passage
        self._layers = [*_decoder_layers(decoder, hidden // 2), *_vocos_layers(vocos)]

    def __call__(self, codes: Tensor, chunks: ChunkBatch) -> Tensor:
        chunks.rate = 2
        x, ends = (
            codes[:, :-1].reshape(2 * len(codes), -1),
            2 * codes[:, -1:].expand(-1, 2).flatten(),
        )
        positions = chunks.positions()
        for layer in self._layers:
            rows, starts = chunks.with_tails(x, layer.context)
            positions = positions - (layer.context + 1) // 2
            x = _run_inside(layer, rows, starts, (positions >= 0) & (positions < ends))
        return x


def _run_inside(layer: _Layer, rows: Tensor, starts: Tensor, is_inside: Tensor) -> Tensor:
    """Rows outside a passage are the next layer's padding, so they must be zeros."""
    if not rows.is_cpu:  # no shape may depend on a value
        return torch.where(is_inside[:, None], layer(rows, starts), 0)
    if is_inside.all():
        return layer(rows, starts)
    inside = is_inside.nonzero()[:, 0]
    made = layer(rows, starts[inside])
    return made.new_zeros(len(starts), made.shape[1]).index_copy_(0, inside, made)


@dataclass(frozen=True, slots=True, kw_only=True)
class VocoderState(CodecState):
    samples: Samples  # decoded, and not yet returned


class VocoderRunner(CodecRunner):
    """A passage's first chunk takes the lookahead in too, and zeros push its last frames out."""

    def add_graphs(self, limits: BatchLimits, batch_sizes: Sequence[int]) -> None:
        widest = limits.max_units_each + LOOKAHEAD_FRAMES
        super().add_graphs(replace(limits, max_units_each=widest), batch_sizes)

    def _example(self, size: int, width: int) -> list[Array]:
        frames, *chunks = super()._example(size, width)
        return [frames.astype(np.float32), *chunks]

    def decode_passages(
        self, batch: Sequence[tuple[Passage, int]]
    ) -> tuple[list[Samples], list[VocoderState]]:
        """Vocode that many more frames of each. A passage's total is half a frame short."""
        inputs = {p: chunk for p, count in batch if len(chunk := self._next_input(p, count))}
        made = self.decode([*inputs.values()], [p.vocoder for p in inputs]) if inputs else ([], [])
        results = dict(zip(inputs, zip(*made, strict=True), strict=True))
        pieces, states = [], []
        for passage, count in batch:
            old = passage.vocoder
            new, state = results.get(passage, (np.empty(0, np.float32), old))
            samples = np.append(old.samples, new) if old else new[_LAG * _HOP :]
            is_last = passage.is_generated and passage.vocoded + count == len(passage.frames)
            cut = count * FRAME_SAMPLES
            pieces.append(samples[: cut - _HOP * is_last].copy())
            rest = samples[cut:].copy()
            states.append(VocoderState(state.slot, state.frames, state.side, samples=rest))
        return pieces, states

    def _next_input(self, passage: Passage, count: int) -> Array:
        start = passage.vocoder.frames if passage.vocoder else 0
        stop, frames = passage.vocoded + count + LOOKAHEAD_FRAMES, passage.frames
        # Each pass reads all the weights, so a CPU makes the end in one. A GPU would pad the rest
        # of the batch to that length.
        if passage.is_generated and stop >= len(frames) and self._graphs.device.type == "cpu":
            stop = len(frames) + LOOKAHEAD_FRAMES
        chunk = np.zeros((stop - start, len(frames[0]) + 1), np.float32)
        if new := frames[start:stop]:
            chunk[: len(new), :-1] = new
        chunk[:, -1] = len(frames)
        return chunk
