"""A Mamba-2 mixer. A pass reads one copy of each sequence's state, and writes another."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.hybrid_config import HybridConfig
from workbench.models.kernels.attention import Rows
from workbench.models.loading.weight_reader import WeightReader


@dataclass(frozen=True, slots=True)
class MambaState:
    """One layer's state. It is always float32, since rounding errors would accumulate."""

    conv: Tensor  # [copies, taps - 1, channels]: the convolution's latest inputs
    ssm: Tensor  # [copies, groups, heads in each, head size, state size]


class Mamba:
    def __init__(
        self, read: WeightReader, read_float32: WeightReader, config: HybridConfig
    ) -> None:
        """`read_float32` reads the same tensors in float32."""
        hidden, inner, wide = config.hidden_size, config.mamba_width, config.conv_width
        heads, groups, taps = config.mamba_num_heads, config.n_groups, config.conv_kernel
        self._config, self._heads = config, (groups, heads // groups)
        self._in_proj = read.linear("in_proj", inner + wide + heads, hidden, config.use_bias)
        self._out_proj = read.linear("out_proj", hidden, inner, config.use_bias)
        weight, self._bias = read_float32.affine(
            "conv1d", wide, 1, taps, biased=config.use_conv_bias
        )
        self._taps = weight[:, 0]
        self._dt_bias = read_float32.take("dt_bias", heads)
        self._rates = -read_float32.take("A_log", heads).exp().view(self._heads)
        self._skip = read_float32.take("D", heads).view(*self._heads, 1)
        self._gain = read_float32.take("norm.weight", inner)

    def new_states(self, copies: int) -> MambaState:
        config, new = self._config, self._gain.new_empty
        return MambaState(
            new(copies, config.conv_kernel - 1, config.conv_width),
            new(copies, *self._heads, config.mamba_head_dim, config.ssm_state_size),
        )

    def __call__(self, x: Tensor, states: MambaState, copies: Tensor, rows: Rows) -> Tensor:
        """`copies` is `[sequences, 2]`: the state to read and the state to write."""
        config, (source, target) = self._config, copies.unbind(1)
        sizes = [config.mamba_width, config.conv_width, config.mamba_num_heads]
        gate, mixed, dt = self._in_proj(x).float().split_with_sizes(sizes, 1)
        dt = F.softplus(dt + self._dt_bias).view(-1, *self._heads)
        conv, ssm = states.conv[source], states.ssm[source]
        if rows.owners is None:
            y, conv, ssm = self._step(mixed, dt, conv, ssm)
        else:
            y, conv, ssm = self._scan(mixed, dt, conv, ssm, rows)
        states.conv[target], states.ssm[target] = conv, ssm

        # The gate is applied before the norm, and each group is normalised separately.
        y = (y.flatten(1) * F.silu(gate)).view(len(x), config.n_groups, -1)
        y = F.rms_norm(y, y.shape[-1:], None, config.layer_norm_epsilon).flatten(1) * self._gain
        return self._out_proj(y.to(x.dtype))

    def _convolve(self, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From `[rows, channels, taps]`: each head's input, and each group's key and query."""
        config, rows = self._config, len(seen)
        mixed = F.silu((seen * self._taps).sum(2) + self._bias)
        keys, queries = mixed[:, config.mamba_width :].view(rows, 2, config.n_groups, -1).unbind(1)
        return mixed[:, : config.mamba_width].view(rows, *self._heads, -1), keys, queries

    def _step(
        self, mixed: Tensor, dt: Tensor, conv: Tensor, ssm: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Advance each sequence by one row. It overwrites `ssm`, which the caller has copied."""
        seen = torch.cat([conv, mixed[:, None]], 1)
        x, keys, queries = self._convolve(seen.transpose(1, 2))
        ssm.mul_((dt * self._rates).exp()[..., None, None])
        ssm.addcmul_((x * dt[..., None])[..., None], keys[:, :, None, None])
        y = (ssm.flatten(2, 3) @ queries[..., None]).view(x.shape)
        return y + x * self._skip, seen[:, 1:], ssm

    def _scan(
        self, mixed: Tensor, dt: Tensor, window: Tensor, memory: Tensor, rows: Rows
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Many rows of each sequence at once, as attention whose weights decay.

        Shorter sequences are padded at the start with steps of no time, which change no state.
        """
        (grid, places), taps = rows.grid, self._config.conv_kernel
        count, run = grid.shape
        is_own = grid.new_zeros(count * run).index_fill_(0, places, 1).view(count, run)
        seen = torch.cat([window, mixed[grid]], 1)
        before = run - is_own.sum(1, keepdim=True) + torch.arange(taps - 1, device=grid.device)
        seen.scatter_(1, before[..., None].expand_as(window), window)
        x, keys, queries = (
            torch.unflatten(part, 0, (count, run))
            for part in self._convolve(seen.unfold(1, taps, 1).flatten(0, 1))
        )
        dt = dt[grid] * is_own[..., None, None]
        logs, written = (dt * self._rates).permute(0, 2, 3, 1), x * dt[..., None]
        # From row s to row t. Differences of one running sum would lose the small terms.
        decays = logs[..., None].expand(*logs.shape, run).tril(-1).cumsum(3).exp().tril()
        carried = logs.cumsum(3).exp().permute(0, 3, 1, 2)[..., None]
        weights = decays * torch.einsum("btgn,bsgn->bgts", queries, keys)[:, :, None]
        y = torch.einsum("bghts,bsghp->btghp", weights, written) + x * self._skip
        y += torch.einsum("btgn,bghpn->btghp", queries, memory) * carried
        left = written * decays[..., -1, :].permute(0, 3, 1, 2)[..., None]
        memory = memory * carried[:, -1, ..., None] + torch.einsum("bsghp,bsgn->bghpn", left, keys)
        return y.flatten(0, 1)[places], seen[:, run:], memory
