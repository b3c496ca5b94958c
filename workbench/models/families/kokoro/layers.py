"""Layers that span a whole sequence. Each sees one member of a batch at a time.

Pitch is summed into a phase, so a last-bit difference in it grows into another waveform. So no CPU
operation before the pitch may round differently with the batch or the number of threads. That is
why moments are float64, and products and sums are separate operations.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from workbench.models.families.kokoro.weights import Weights, widen
from workbench.models.layers.packing import Packing

EPSILON = 1e-5
SLOPE = 0.2


class Lstm:
    """One bidirectional layer."""

    def __init__(self, weights: Weights, name: str) -> None:
        inputs, hidden, biases = weights.stored(f"{name}/LSTM")[:3]
        self._lstm = nn.LSTM(inputs.shape[2], hidden.shape[2], bidirectional=True, device="meta")
        state = {}
        for direction, suffix in enumerate(["_l0", "_l0_reverse"]):
            parts = (inputs[direction], hidden[direction], *biases[direction].chunk(2))
            for key, part in zip(
                ["weight_ih", "weight_hh", "bias_ih", "bias_hh"], parts, strict=True
            ):
                # ONNX's order of the gates.
                input_gate, output_gate, forget_gate, cell = part.chunk(4)
                state[key + suffix] = torch.cat([input_gate, forget_gate, cell, output_gate])
        self._lstm.load_state_dict(state, assign=True)
        self._lstm.flatten_parameters()

    def __call__(self, members: list[Tensor]) -> list[Tensor]:
        if members[0].is_cpu:
            return [self._lstm(member)[0] for member in members]
        return self.together(members)

    def together(self, members: list[Tensor]) -> list[Tensor]:
        packed = self._lstm(nn.utils.rnn.pack_sequence(members, enforce_sorted=False))[0]
        return nn.utils.rnn.unpack_sequence(packed)


class StyleAffine:
    """The gain and the offset that a style gives each channel of a norm."""

    def __init__(self, weights: Weights, *names: str) -> None:
        halves = [[half.chunk(2) for half in weights.linear(f"{name}/fc")] for name in names]
        self._weight = torch.stack([torch.cat([w[n] for w, _ in halves]) for n in (0, 1)])
        self._bias = torch.stack([torch.cat([b[n] for _, b in halves]) for n in (0, 1)])
        self._bias[0] += 1

    def __call__(self, style: Tensor) -> Tensor:
        """`[2, channels]`."""
        return (self._weight * style).sum(2) + self._bias


def _moments(x: Tensor) -> Tensor:
    """`[2, channels]`: the mean and the variance over rows."""
    exact = x.double()
    mean = exact.mean(0)
    return torch.stack([mean, exact.square_().mean(0) - mean.square()]).float()


def to_affine(styling: Tensor, moments: Tensor) -> tuple[Tensor, Tensor]:
    """An adaptive instance norm, as a scale and a shift."""
    scale = styling[0] / (moments[1].clamp(min=0) + EPSILON).sqrt()
    return scale, styling[1] - moments[0] * scale


class AdainBlock:
    """Two convolutions, each after an adaptive instance norm. A `pool` doubles the rate."""

    def __init__(self, weights: Weights, name: str) -> None:
        self._stylings = [StyleAffine(weights, f"{name}/norm{n}") for n in (1, 2)]
        self._first = weights.conv(f"{name}/conv1")
        self._second = weights.conv(f"{name}/conv2", gain=0.5**0.5)
        self._shortcut = self._pool = None
        if f"{name}/conv1x1/Conv" in weights:
            self._shortcut = weights.conv(f"{name}/conv1x1", gain=0.5**0.5)
        if f"{name}/pool/ConvTranspose" in weights:
            weight, bias = weights.kernel(f"{name}/pool", "ConvTranspose")
            self._pool = widen(torch.cat([weight[:, 0].T, bias[None]]), 1)

    def __call__(self, x: Tensor, packing: Packing, styles: list[Tensor]) -> tuple[Tensor, Packing]:
        """The padding rows of `x` may hold anything, and so may those of the result."""
        skip = self._shortcut(x) if self._shortcut else x * 0.5**0.5
        x = F.leaky_relu_(_normalise(x, packing, [*map(self._stylings[0], styles)]), SLOPE)
        if self._pool is not None:
            packing, (before, here, after, bias) = packing.stretched(2), self._pool
            odd = x * after + F.pad(x[1:], (0, 0, 0, 1)) * before
            x = packing.clear(torch.stack([x * here, odd], 1).flatten(0, 1) + bias)
            skip = skip.repeat_interleave(2, 0)
        x = _normalise(self._first(x), packing, [*map(self._stylings[1], styles)])
        return self._second(x, SLOPE, add=skip), packing


def _normalise(x: Tensor, packing: Packing, stylings: list[Tensor]) -> Tensor:
    y = torch.empty_like(x)
    for member, out, styling in zip(packing.unpack(x), packing.unpack(y), stylings, strict=True):
        scale, shift = to_affine(widen(styling, 1), _moments(member))
        torch.mul(member, scale, out=out).add_(shift)
    return packing.clear(y)
