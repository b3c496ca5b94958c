"""From a clip to the backbone's inputs, by Mimi's encoder. It is loaded for each bake."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.models.families.pocket.config import PocketConfig
from workbench.models.families.pocket.files import HOW_TO_CLONE
from workbench.models.families.pocket.transformer import read_transformer
from workbench.models.layers.seanet import SeanetEncoder
from workbench.models.loading.weight_reader import WeightReader

# The tensors that speaking does not need.
PREFIXES = ("mimi.encoder", "mimi.downsample.", "flow_lm.speaker_proj", "flow_lm.bos_before_voice")
_PAUSE_S, _WINDOW_S, _QUIET_DB = 0.08, 0.02, 35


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
        self._mimi = config.mimi
        seanet, model = config.mimi.seanet, config.flow_lm
        convs, width = read.under("mimi.encoder.model"), seanet.dimension
        if not convs.take("0.conv.weight", seanet.n_filters, 1, seanet.kernel_size).any():
            raise WorkbenchError(f"These weights have had their encoder zeroed. {HOW_TO_CLONE}")
        self._convs = SeanetEncoder(
            convs,
            filters=seanet.n_filters,
            width=width,
            ratios=seanet.ratios,
            taps=(seanet.kernel_size, seanet.residual_kernel_size, seanet.last_kernel_size),
            residual_layers=seanet.n_residual_layers,
            dilation_base=seanet.dilation_base,
            compress=seanet.compress,
        )

        shape, hidden = config.mimi.transformer.shape, model.transformer.d_model
        self._transformer = read_transformer(read.under("mimi.encoder_transformer"), shape)
        inner, taps = config.mimi.inner_dim or width, 2 * config.mimi.stride
        self._downsample = read.take("mimi.downsample.conv.conv.weight", inner, width, taps)
        self._project = read.take("flow_lm.speaker_proj_weight", hidden, inner)
        self._start = torch.empty(0, hidden)
        if model.insert_bos_before_voice:
            self._start = read.take("flow_lm.bos_before_voice", 1, 1, hidden)[0]

    def __call__(self, samples: Tensor) -> Tensor:
        """Give the rows `[frames, hidden]` that a prompt in this voice starts with."""
        frame, stride = self._mimi.frame_samples, self._mimi.stride
        samples = end_with_pause(samples, self._mimi.sample_rate)
        rows = self._convs(F.pad(samples, (0, -len(samples) % frame)))
        x = F.pad(self._transformer.forward_whole(rows).T, (stride, 0), "replicate")
        latents = F.conv1d(x, self._downsample, stride=stride).T
        return torch.cat([self._start, latents @ self._project.T])
