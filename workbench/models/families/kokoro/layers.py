"""Layers that span a whole sequence. A CPU takes the members of a batch one at a time.

Pitch is summed into a phase, so a last-bit difference in it grows into another waveform. So no CPU
operation before the pitch may round differently with the batch or the number of threads. That is
why its moments are float64, and products and sums are separate operations.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from workbench.models.families.kokoro.meter import MomentMeter
from workbench.models.families.kokoro.weights import Weights, widen
from workbench.models.kernels.linear import to_linear
from workbench.models.kernels.lstm import NativeLstm, make_lstm
from workbench.models.layers.packing import Packing
from workbench.models.runtime.devices import turn_off_tf32_in_lstms

EPSILON = 1e-5
SLOPE = 0.2


class TimeOrder:
    """A batch's rows as cuDNN's LSTM takes them: by time step, the longest member first."""

    def __init__(self, packing: Packing) -> None:
        self.packing, longest_first = packing, sorted(packing.spans, key=len, reverse=True)
        starts, lengths = np.array([(span.start, len(span)) for span in longest_first]).T
        steps = np.arange(lengths[0])[:, None]
        self.rows = packing.staging.add((starts + steps)[steps < lengths])
        self.batch_sizes = torch.from_numpy((steps < lengths).sum(1))


class Lstm:
    """One bidirectional layer."""

    def __init__(self, weights: Weights, name: str) -> None:
        inputs, hidden, biases = weights.stored(f"{name}/LSTM")[:3]
        module = nn.LSTM(inputs.shape[2], hidden.shape[2], bidirectional=True, device="meta")
        state = {}
        for direction, suffix in enumerate(["_l0", "_l0_reverse"]):
            parts = (inputs[direction], hidden[direction], *biases[direction].chunk(2))
            for key, part in zip(
                ["weight_ih", "weight_hh", "bias_ih", "bias_hh"], parts, strict=True
            ):
                # ONNX's order of the gates.
                input_gate, output_gate, forget_gate, cell = part.chunk(4)
                state[key + suffix] = torch.cat([input_gate, forget_gate, cell, output_gate])
        module.load_state_dict(state, assign=True)
        module.eval().flatten_parameters()  # in training, cuDNN keeps every step's gates
        self._lstm = make_lstm(module) or module
        if inputs.is_cuda:
            turn_off_tf32_in_lstms()

    def __call__(self, x: Tensor, order: TimeOrder) -> Tensor:
        if isinstance(self._lstm, NativeLstm):
            return self._lstm(x, order.packing.filled)
        if x.is_cpu:
            return order.packing.pack([self._lstm(each)[0] for each in order.packing.unpack(x)])
        return run_together(self._lstm, x, order)


def run_together(lstm: nn.LSTM, x: Tensor, order: TimeOrder) -> Tensor:
    given = nn.utils.rnn.PackedSequence(x.index_select(0, order.rows()), order.batch_sizes)
    y = lstm(given)[0].data
    return x.new_zeros(len(x), y.shape[1]).index_copy_(0, order.rows(), y)


class StyleAffine:
    """The gain and the offset that a style gives each channel of a norm."""

    def __init__(self, weights: Weights, *names: str) -> None:
        halves = [[half.chunk(2) for half in weights.linear(f"{name}/fc")] for name in names]
        weights_of, biases_of = (
            [torch.cat([each[part][n] for each in halves]) for n in (0, 1)] for part in (0, 1)
        )
        biases_of[0] += 1
        pairs = zip(weights_of, biases_of, strict=True)
        self._linear = to_linear(*((widen(weight, 0), widen(bias, 0)) for weight, bias in pairs))

    def __call__(self, styles: Tensor) -> Tensor:
        """`[batch, 2, channels]`."""
        return self._linear(styles).view(len(styles), 2, -1)


def to_affine(styling: Tensor, moments: Tensor) -> Tensor:
    """An adaptive instance norm, as a scale and a shift. All are `[batch, 2, channels]`."""
    (gain, offset), (mean, variance) = styling.unbind(1), moments.unbind(1)
    scale = gain / (variance.clamp(min=0) + EPSILON).sqrt()
    return torch.stack([scale, offset - mean * scale], 1)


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

    def __call__(
        self, x: Tensor, meters: Sequence[MomentMeter], styles: Tensor
    ) -> tuple[Tensor, Sequence[MomentMeter]]:
        """`meters` are at the rate of `x` and at twice that. Padding rows may hold anything."""
        skip = self._shortcut(x) if self._shortcut else x * 0.5**0.5
        x = F.leaky_relu_(_normalise(x, meters[0], self._stylings[0](styles)), SLOPE)
        if self._pool is not None:
            meters, (before, here, after, bias) = meters[1:], self._pool
            odd = x * after + F.pad(x[1:], (0, 0, 0, 1)) * before
            x = meters[0].packing.clear(torch.stack([x * here, odd], 1).flatten(0, 1) + bias)
            skip = torch.stack([skip, skip], 1).flatten(0, 1)
        x = _normalise(self._first(x), meters[0], self._stylings[1](styles))
        return self._second(x, SLOPE, add=skip), meters


def _normalise(x: Tensor, meter: MomentMeter, styling: Tensor) -> Tensor:
    packing, (scale, shift) = meter.packing, to_affine(styling, meter(x)).unbind(1)
    return packing.clear((x * packing.spread(scale)).add_(packing.spread(shift)))
