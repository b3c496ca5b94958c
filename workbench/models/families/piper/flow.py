"""The flow that turns a sample of the prior into the vocoder's latents.

Each coupling reads one half of the channels, a few frames to each side, and shifts the other half.
Each works that many frames ahead of the next, so what it reads has been written and not yet
overwritten. A window then needs one coupling's context, and not that of all four.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.families.piper.weights import Weights
from workbench.models.kernels.activations import gate
from workbench.models.kernels.conv import make_conv
from workbench.models.kernels.linear import Affine, to_linear
from workbench.models.layers.packing import Packing, row_numbers
from workbench.models.layers.staging import Staging
from workbench.models.layers.windows import Window

ROW_MULTIPLE = 16


class Flow:
    def __init__(self, weights: Weights) -> None:
        self._couplings = [
            _Coupling(weights, f"flow.flows.{index}", is_flipped=index % 4 == 2)
            for index in (6, 4, 2, 0)
        ]
        reaches = [[conv.reach for conv in coupling.convs] for coupling in self._couplings]
        self.context = max(map(sum, reaches))  # frames on each side that make a coupling exact
        self._gap = max(map(max, reaches))

    @property
    def lookahead(self) -> int:
        """A window must stop at the end of its segment, or more than this far from it."""
        return self.context * len(self._couplings)

    def __call__(
        self, windows: Sequence[Window], latents: Sequence[Tensor], speakers: Tensor | None
    ) -> list[Tensor]:
        """Give each segment's new latents from its window's start on. `latents` is not changed.

        The windows of one segment must follow each other from its first frame.
        """
        firsts = [max(0, window.start - self.context) for window in windows]
        parts = [
            each[first : window.stop + self.lookahead]
            for each, first, window in zip(latents, firsts, windows, strict=True)
        ]
        z, ends = torch.cat(parts), np.cumsum([len(part) for part in parts])
        origins = ends - [len(part) for part in parts] - firsts  # of each segment's frame 0 in z
        start, stop, total = np.array([(w.start, w.stop, w.total) for w in windows]).T
        staging, layouts = Staging(z.device), []
        for later in reversed(range(len(self._couplings))):
            lead = later * self.context
            new = np.where(start, start + lead, 0), np.minimum(total, stop + lead)
            read = np.maximum(0, new[0] - self.context), np.minimum(total, new[1] + self.context)
            lengths = (read[1] - read[0]).tolist()
            packing = Packing.with_gaps(lengths, self._gap, staging, ROW_MULTIPLE)
            places = np.array([span.start for span in packing.spans]) - read[0]
            rows = np.zeros(packing.rows, np.int64)
            rows[_rows(places, *read)] = _rows(origins, *read)
            indices = rows, _rows(origins, *new), _rows(places, *new)
            layouts.append((packing, [*map(staging.add, indices)]))
        for coupling, (packing, (source, target, taken)) in zip(
            self._couplings, layouts, strict=True
        ):
            kept, moved = z.chunk(2, dim=1)[:: -1 if coupling.is_flipped else 1]
            shift = coupling(kept.index_select(0, source()), speakers, packing)
            moved.index_add_(0, target(), shift.index_select(0, taken()))
        return [z[a:b] for a, b in zip((origins + start).tolist(), ends.tolist(), strict=True)]


def _rows(origins: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    return row_numbers(map(range, origins + starts, origins + stops))


class _Coupling:
    """A WaveNet that reads half of the channels, and gives what to add to the other half.

    VITS reverses the channels before each coupling. Here the weights are reversed instead.
    """

    def __init__(self, weights: Weights, name: str, is_flipped: bool) -> None:
        self.is_flipped = is_flipped
        pre, pre_bias = weights.linear(f"{name}.pre")
        post, post_bias = weights.linear(f"{name}.post")
        if is_flipped:
            pre, post, post_bias = pre.flip(1), post.flip(0), post_bias.flip(0)
        self._pre, width = to_linear((pre, pre_bias)), len(pre)

        # tanh(x) is 2 * (sigmoid(2x) - 1/2). With both twos in weights, one sigmoid is the gate.
        def doubled(layer: Affine) -> Affine:
            gain = 2 - torch.arange(len(layer[1]), device=pre.device) // width % 2
            return layer[0] * gain.view(-1, *[1] * (layer[0].ndim - 1)), layer[1] * gain

        speaker = f"{name}.enc.cond_layer"
        self._speaker = doubled(weights.linear(speaker)) if speaker in weights else None
        self.convs = [
            make_conv(*doubled(weights.conv(conv)), weights.attribute(conv, "dilations"))
            for conv in weights.numbered(name + ".enc.in_layers.{}")
        ]
        mixes = [weights.linear(mix) for mix in weights.numbered(name + ".enc.res_skip_layers.{}")]
        self._residuals = [to_linear((2 * w[:width], bias[:width])) for w, bias in mixes[:-1]]
        # The output layer is linear in the skips, so it folds into them and halves their size.
        self._skips = [
            to_linear((-2 * post @ w[-width:], -post @ bias[-width:] - post_bias / len(mixes)))
            for w, bias in mixes
        ]

    def __call__(self, kept: Tensor, speakers: Tensor | None, packing: Packing) -> Tensor:
        x, shift = self._pre(kept), None
        speaker_biases: list[Tensor | None] = [None] * len(self.convs)
        if self._speaker is not None and speakers is not None:
            speaker_biases = [
                *packing.spread(F.linear(speakers, *self._speaker)).chunk(len(speaker_biases), 1)
            ]
        for index, (conv, speaker_bias) in enumerate(zip(self.convs, speaker_biases, strict=True)):
            y = conv(packing.clear(x))
            gated = gate(y if speaker_bias is None else y.add_(speaker_bias))
            shift = self._skips[index](gated, onto=shift)
            if index < len(self._residuals):
                x = self._residuals[index](gated, onto=x)
        assert shift is not None
        return shift
