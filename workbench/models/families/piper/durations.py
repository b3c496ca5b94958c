"""The stochastic duration predictor: spline flows that turn noise into a length per phoneme."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.piper.weights import Weights
from workbench.models.kernels.linear import to_linear
from workbench.models.layers.packing import Packing

_BOUND = 5.0  # the splines are the identity outside ±_BOUND
_FLOOR = 1e-3  # the least width, height and slope of a bin


class DurationPredictor:
    def __init__(self, weights: Weights) -> None:
        self._pre = to_linear(weights.linear("dp.pre"))
        self._speaker = weights.linear("dp.cond") if "dp.cond" in weights else None
        self._stack = _SeparableStack(weights, "dp.convs")
        self._post = to_linear(weights.linear("dp.proj"))
        # Training has a flow numbered 1 as well, which moves only the channel that is thrown away.
        self._flows = [_SplineFlow(weights, f"dp.flows.{index}") for index in (7, 5, 3)]
        self._shift = weights["dp.flows.0.m"].flatten()[0]
        self._scale = weights["dp.flows.0.scale"].flatten()[0]
        self.reach = self._stack.reach

    def __call__(
        self, hidden: Tensor, noise: Tensor, speakers: Tensor | None, packing: Packing
    ) -> Tensor:
        """Frames for each row, not yet rounded. `noise` is `[rows, 2]`."""
        x = self._pre(hidden)
        if self._speaker is not None and speakers is not None:
            x += packing.spread(F.linear(speakers, *self._speaker))
        context = self._post(self._stack(x, packing))
        moved, kept = noise.unbind(1)
        for flow in self._flows:
            moved, kept = kept, flow(kept, moved, context, packing)
        return ((kept - self._shift) * self._scale).exp()


class _SeparableStack:
    """Residual layers of a dilated three-tap filter per channel, then a mix across channels."""

    def __init__(self, weights: Weights, name: str) -> None:
        self._layers = []
        for index, filter_name in enumerate(weights.numbered(name + ".convs_sep.{}")):
            taps, bias = weights.conv(filter_name)
            self.reach = weights.attribute(filter_name, "dilations")
            mix = to_linear(weights.linear(f"{name}.convs_1x1.{index}"))
            norms = [weights.norm(f"{name}.norms_{n}.{index}") for n in (1, 2)]
            self._layers.append((taps[:, 0].T.contiguous().unbind(), bias, self.reach, mix, norms))

    def __call__(self, x: Tensor, packing: Packing) -> Tensor:
        for (before, here, after), bias, step, mix, norms in self._layers:
            y = torch.addcmul(bias, packing.clear(x), here)
            y[step:].addcmul_(x[:-step], before)
            y[:-step].addcmul_(x[step:], after)
            y = mix(F.gelu(norms[0](y)))
            x = F.gelu(norms[1](y)).add_(x)
        return x


class _SplineFlow:
    def __init__(self, weights: Weights, name: str) -> None:
        gain, self._bias = weights.linear(f"{name}.pre")
        self._gain = gain[:, 0]
        self._stack = _SeparableStack(weights, f"{name}.convs")
        self._knots = to_linear(weights.linear(f"{name}.proj"))

    def __call__(self, given: Tensor, y: Tensor, context: Tensor, packing: Packing) -> Tensor:
        """Undo the spline that `given` chooses, on `y`. Both are `[rows]`."""
        x = torch.addcmul(context + self._bias, given[:, None], self._gain)
        knots = self._knots(self._stack(x, packing))
        bins = (knots.shape[1] + 1) // 3
        sizes = knots[:, : 2 * bins].reshape(-1, 2, bins) * len(self._gain) ** -0.5
        return _invert_spline(y, sizes, knots[:, 2 * bins :])


def _invert_spline(y: Tensor, sizes: Tensor, slopes: Tensor) -> Tensor:
    """The inverse of a monotone rational-quadratic spline (Durkan et al., 2019).

    `sizes` is `[rows, 2, bins]`, logits of widths and heights; `slopes` is `[rows, bins - 1]`.
    """
    bins = sizes.shape[2]
    shares = _FLOOR + (1 - _FLOOR * bins) * sizes.softmax(2)
    edges = F.pad(shares.cumsum(2), (1, 0)) * (2 * _BOUND) - _BOUND
    edges[:, :, -1] = _BOUND
    slopes = F.pad(_FLOOR + F.softplus(slopes), (1, 1), value=1.0)
    knots = torch.cat([edges, slopes[:, None]], dim=1)  # [rows, (x, y, slope), bins + 1]

    inside = y.clamp(-_BOUND, _BOUND)
    index = (inside[:, None] >= edges[:, 1, 1:-1]).sum(1)[:, None, None].expand(-1, 3, 1)
    x0, y0, slope0 = knots.gather(2, index)[:, :, 0].T
    x1, y1, slope1 = knots.gather(2, index + 1)[:, :, 0].T
    height, rise = y1 - y0, inside - y0
    chord = height / (x1 - x0)
    bend = rise * (slope0 + slope1 - 2 * chord)
    a, b, c = bend + height * (chord - slope0), height * slope0 - bend, -chord * rise
    fraction = 2 * c / (-b - (b * b - 4 * a * c).clamp(min=0).sqrt())
    return torch.where(y == inside, x0 + fraction * (x1 - x0), y)
