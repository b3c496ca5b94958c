"""From a token or a latent to an embedding, and from a hidden state to the next latent.

A row of ids is a token, and then a latent's bits. Either may be absent: `NO_ID`, or zeros.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.prompt import ids_as_floats
from workbench.models.families.pocket.config import PocketConfig
from workbench.models.kernels.linear import Affine, Linear, to_linear
from workbench.models.kernels.noise import normal
from workbench.models.kernels.norm import Norm
from workbench.models.loading.weight_reader import WeightReader

_FREQUENCIES, _EPSILON = 128, 1e-6


def _time_embedding(read: WeightReader, size: int, time: float) -> Tensor:
    angles = time * read.take("freqs", _FREQUENCIES)
    x = torch.cat([angles.cos(), angles.sin()])
    x = F.silu(F.linear(x, *read.affine("mlp.0", size, 2 * _FREQUENCIES)))
    x = F.linear(x, *read.affine("mlp.2", size, size))
    return x * read.take("mlp.3.alpha", size) * torch.rsqrt(x.var() + 1e-5)


def _modulation(read: WeightReader, size: int, parts: int) -> Affine:
    """Its outputs are a shift, one plus a scale, and in a block a gate."""
    weight, bias = read.affine("adaLN_modulation.1", parts * size, size)
    bias[size : 2 * size] += 1
    return weight, bias


@dataclass(frozen=True, slots=True)
class _Block:
    norm: Norm
    up_proj: Linear
    down_proj: Linear


class Heads:
    """`read` is in float32, as the makers sample, and `dtype` is the backbone's."""

    def __init__(self, read: WeightReader, config: PocketConfig, dtype: torch.dtype) -> None:
        model, latent = config.flow_lm, config.mimi.quantizer.dimension
        hidden, table, size = model.transformer.d_model, model.lookup_table, model.flow.dim
        self.columns, self._dtype, self._size = 1 + latent // 2, dtype, size
        self._threshold, self._adds_noise = (
            config.default_eos_threshold,
            model.flow.type != "drifting",
        )

        tokens = read.take("conditioner.embed.weight", table.n_bins + 1, table.rank or hidden)
        if table.rank:
            tokens = tokens @ read.take("conditioner.proj.weight", hidden, table.rank).T
        from_latent = read.affine("input_linear", hidden, latent, biased=False)
        start = F.linear(read.take("bos_emb", latent), *from_latent)[None]
        # The start of speech takes the unused row of padding, and `NO_ID` finds the last row.
        self._tokens = torch.cat([tokens[:-1], start, torch.zeros_like(start)])
        self._from_latent = to_linear(from_latent)

        self._z_proj = read.linear("z_proj", model.z_dim, hidden) if model.z_dim else None
        flow, width = read.under("flow_net"), model.z_dim or hidden
        weight, bias = flow.affine("cond_embed", size, width)
        if model.flow.type == "lsd":  # its one step goes from time 0 to time 1
            for time in (0, 1):
                bias += _time_embedding(flow.under(f"time_embed.{time}"), size, time) / 2
        self._condition = to_linear((weight, bias), read.affine("out_eos", 1, width), padded=True)
        blocks = [flow.under(f"res_blocks.{n}") for n in range(model.flow.depth)]
        self._modulations = to_linear(
            *(_modulation(block, size, 3) for block in blocks),
            _modulation(flow.under("final_layer"), size, 2),
        )
        self._blocks = [
            _Block(
                block.norm("in_ln", size, _EPSILON, biased=True),
                *(block.linear(f"mlp.{n}", size, size, biased=True) for n in (0, 2)),
            )
            for block in blocks
        ]
        self._input_proj = flow.linear("input_proj", size, latent, biased=True)
        self._output_proj = flow.linear("final_layer.linear", latent, size, biased=True)
        self._counters = torch.arange(latent, device=bias.device)

    def embed(self, ids: Tensor) -> Tensor:
        x = self._from_latent(ids_as_floats(ids[:, 1:]), add=self._tokens[ids[:, 0]])
        return x.to(self._dtype)

    def __call__(self, hidden: Tensor, keys: Tensor, deviations: Tensor) -> list[Tensor]:
        """Give each row's latent, whether it signals the end, and its sum."""
        size, hidden = self._size, hidden.float()
        condition = self._condition(self._z_proj(hidden) if self._z_proj else hidden)
        parts = torch.split(self._modulations(F.silu(condition[:, :size])), size, 1)
        noise = normal(keys[:, None], self._counters) * deviations[:, None]
        x = self._input_proj(noise)
        for n, block in enumerate(self._blocks):
            shift, scale, gate = parts[3 * n : 3 * n + 3]
            inner = F.silu(block.up_proj(torch.addcmul(shift, block.norm(x), scale)))
            x = torch.addcmul(x, gate, block.down_proj(inner))
        x = torch.addcmul(parts[-2], F.layer_norm(x, (size,), eps=_EPSILON), parts[-1])
        latents = self._output_proj(x, add=noise if self._adds_noise else None)
        return [latents, (condition[:, size] > self._threshold).long(), latents.sum(1)]
