"""Nemotron-H's feed-forward layers: a plain one, and a mixture of them."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.hybrid_config import HybridConfig
from workbench.models.kernels.linear import to_linear
from workbench.models.loading.weight_reader import WeightReader

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "swish": F.silu,
    "gelu": F.gelu,
    "relu": F.relu,
}


class Mlp:
    def __init__(self, read: WeightReader, config: HybridConfig, inner: int) -> None:
        self._up_proj = read.linear("up_proj", inner, config.hidden_size, config.mlp_bias)
        self._down_proj = read.linear("down_proj", config.hidden_size, inner, config.mlp_bias)
        self._activation = _ACTIVATIONS[config.mlp_hidden_act]

    def __call__(self, x: Tensor) -> Tensor:
        return self._down_proj(self._activation(self._up_proj(x)))


class _SparseExperts:
    """Runs each expert on its own rows. The host has to know which those are."""

    def __init__(self, readers: list[WeightReader], config: HybridConfig) -> None:
        self._experts = [Mlp(read, config, config.moe_intermediate_size) for read in readers]

    def __call__(self, x: Tensor, expert_ids: Tensor, expert_weights: Tensor) -> Tensor:
        order = expert_ids.flatten().argsort()
        rows, counts = order // expert_ids.shape[1], expert_ids.flatten().bincount().tolist()
        groups = zip(self._experts, torch.split(x[rows], counts), strict=False)
        y = torch.cat([expert(group) for expert, group in groups if len(group)])
        return expert_weights.new_zeros(x.shape).index_add_(
            0, rows, y * expert_weights.flatten()[order, None]
        )


class _DenseExperts:
    """Runs every expert, in two products of fixed shape, which a graph can replay.

    A step's cost is the reading of weights, and a batch of a few rows picks most experts anyway.
    """

    def __init__(self, readers: list[WeightReader], config: HybridConfig) -> None:
        hidden, inner, biased = config.hidden_size, config.moe_intermediate_size, config.mlp_bias
        self._up_proj = to_linear(
            *(r.affine("up_proj", inner, hidden, biased=biased) for r in readers)
        )
        downs = [read.affine("down_proj", hidden, inner, biased=biased) for read in readers]
        self._down_proj = torch.cat([weight.T for weight, _ in downs])
        self._biases = torch.stack([bias for _, bias in downs])
        self._activation = _ACTIVATIONS[config.mlp_hidden_act]

    def __call__(self, x: Tensor, expert_ids: Tensor, expert_weights: Tensor) -> Tensor:
        every = x.new_zeros(len(x), len(self._biases)).scatter(
            1, expert_ids, expert_weights.to(x.dtype)
        )
        inner = self._activation(self._up_proj(x)).view(*every.shape, -1) * every[..., None]
        return torch.addmm(every @ self._biases, inner.flatten(1), self._down_proj)


class MixtureOfExperts:
    def __init__(
        self, read: WeightReader, read_float32: WeightReader, config: HybridConfig
    ) -> None:
        """`read_float32` reads the same tensors in float32."""
        self._config, count = config, config.n_routed_experts
        self._router = read_float32.take("gate.weight", count, config.hidden_size)
        self._score_bias = read_float32.take("gate.e_score_correction_bias", count)
        kind = _SparseExperts if self._router.is_cpu else _DenseExperts
        self._routed = kind([read.under(f"experts.{n}") for n in range(count)], config)
        wide = config.moe_shared_expert_intermediate_size
        self._shared = Mlp(read.under("shared_experts"), config, wide)

    def __call__(self, x: Tensor) -> Tensor:
        config = self._config
        scores = F.linear(x.float(), self._router).sigmoid()
        biased_scores = scores + self._score_bias
        if config.topk_group < config.n_group:
            groups = biased_scores.view(len(x), config.n_group, -1)
            best = groups.topk(2).values.sum(2).topk(config.topk_group).indices
            is_kept = torch.zeros_like(groups[..., 0]).scatter(1, best, 1.0)
            biased_scores = (groups * is_kept[..., None]).flatten(1)
        expert_ids = biased_scores.topk(config.num_experts_per_tok).indices
        expert_weights = scores.gather(1, expert_ids)
        if config.norm_topk_prob:
            expert_weights = expert_weights / (expert_weights.sum(1, keepdim=True) + 1e-20)
        return self._routed(
            x, expert_ids, expert_weights * config.routed_scaling_factor
        ) + self._shared(x)
