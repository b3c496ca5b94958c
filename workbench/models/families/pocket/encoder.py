"""From a clip to the backbone's inputs, by Mimi's encoder. It is loaded for each bake."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.models.families.pocket.config import PocketConfig, Seanet
from workbench.models.families.pocket.files import HOW_TO_CLONE
from workbench.models.families.pocket.transformer import read_transformer
from workbench.models.loading.weight_reader import WeightReader

# The tensors that speaking does not need.
PREFIXES = ("mimi.encoder", "mimi.downsample.", "flow_lm.speaker_proj", "flow_lm.bos_before_voice")
_PAUSE_S, _WINDOW_S, _QUIET_DB = 0.08, 0.02, 35
_BLOCK_FRAMES = 50  # bounds the convolutions' memory
_Layer = Callable[[Tensor], Tensor]  # of `[channels, time]`


def end_with_pause(samples: Tensor, rate: int) -> Tensor:
    """Fade out after the last sound, and add the short pause that training prompts end with."""
    window = round(_WINDOW_S * rate)
    powers = samples.unfold(0, window, window).square().mean(1)
    is_loud = powers >= powers.max() * 10 ** (-_QUIET_DB / 10)
    kept = samples[: (int(is_loud.nonzero()[-1]) + 1) * window].clone()
    kept[-window:] *= torch.linspace(1, 0, window)
    return F.pad(kept, (0, round(_PAUSE_S * rate)))


class Encoder:
    """It runs on the CPU, in float32."""

    def __init__(self, read: WeightReader, config: PocketConfig) -> None:
        self._mimi, self._reach, self._hop = config.mimi, 0, 1  # in samples
        seanet, model = config.mimi.seanet, config.flow_lm
        convs, size = read.under("mimi.encoder.model"), seanet.n_filters
        if not convs.take("0.conv.weight", size, 1, seanet.kernel_size).any():
            raise WorkbenchError(f"These weights have had their encoder zeroed. {HOW_TO_CLONE}")
        layers = self._layers = [self._conv(convs, 0, size, 1, seanet.kernel_size)]
        for ratio in reversed(seanet.ratios):
            for n in range(seanet.n_residual_layers):
                block = convs.under(f"{len(layers)}.block")
                layers.append(self._residual(block, size, seanet.dilation_base**n, seanet))
            layers += [F.elu, self._conv(convs, len(layers) + 1, 2 * size, size, 2 * ratio, ratio)]
            size *= 2
        width, taps = seanet.dimension, seanet.last_kernel_size
        layers += [F.elu, self._conv(convs, len(layers) + 1, width, size, taps)]

        shape, hidden = config.mimi.transformer.shape, model.transformer.d_model
        self._transformer = read_transformer(read.under("mimi.encoder_transformer"), shape)
        inner, taps = config.mimi.inner_dim or width, 2 * config.mimi.stride
        self._downsample = read.take("mimi.downsample.conv.conv.weight", inner, width, taps)
        self._project = read.take("flow_lm.speaker_proj_weight", hidden, inner)
        self._start = torch.empty(0, hidden)
        if model.insert_bos_before_voice:
            self._start = read.take("flow_lm.bos_before_voice", 1, 1, hidden)[0]

    def _conv(
        self,
        read: WeightReader,
        index: int,
        out: int,
        size: int,
        taps: int,
        stride: int = 1,
        *,
        dilation: int = 1,
    ) -> _Layer:
        weight, bias = read.affine(f"{index}.conv", out, size, taps)
        before = dilation * (taps - 1) + 1 - stride
        self._reach, self._hop = self._reach + before * self._hop, self._hop * stride
        return lambda x: F.conv1d(F.pad(x, (before, 0)), weight, bias, stride, dilation=dilation)

    def _residual(self, read: WeightReader, size: int, dilation: int, seanet: Seanet) -> _Layer:
        inner = size // seanet.compress
        first = self._conv(read, 1, inner, size, seanet.residual_kernel_size, dilation=dilation)
        second = self._conv(read, 3, size, inner, 1)
        return lambda x: x + second(F.elu(first(F.elu(x))))

    def __call__(self, samples: Tensor) -> Tensor:
        """Give the rows `[frames, hidden]` that a prompt in this voice starts with."""
        frame, stride = self._mimi.frame_samples, self._mimi.stride
        samples = end_with_pause(samples, self._mimi.sample_rate)
        samples = F.pad(samples, (0, -len(samples) % frame))
        block, context, pieces = _BLOCK_FRAMES * frame, math.ceil(self._reach / frame) * frame, []
        for start in range(0, len(samples), block):
            x = samples[None, (first := max(0, start - context)) : start + block]
            for layer in self._layers:
                x = layer(x)
            pieces.append(x[:, (start - first) // self._hop :].T)
        x = F.pad(self._transformer.forward_whole(torch.cat(pieces)).T, (stride, 0), "replicate")
        latents = F.conv1d(x, self._downsample, stride=stride).T
        return torch.cat([self._start, latents @ self._project.T])
