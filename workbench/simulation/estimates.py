"""Step times from a card's data sheet and a model's counts. docs/simulation.md has the method."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from workbench.models.footprint import Footprint
from workbench.scheduler.work import Phase
from workbench.simulation.cards import Card
from workbench.simulation.costs import StepSize
from workbench.simulation.counts import StepCounts

Outlook = Literal["hopeful", "middle", "cautious"]

# The host's seconds, for an `Assumptions.host_factor` of 1.
_STEP_S, _STEP_REQUEST_S = 100e-6, 10e-6  # to pack a step's inputs, and read its results
_PHONEMES_S = 10e-6  # for each character, in a model that has no KV cache
_LOOP_S, _APPLY_S, _PLAN_S = 50e-6, 12e-6, 3e-6  # for a step, its requests, and unfinished ones
_TEXT_S, _REQUEST_S = 0.5e-3, 1e-3


@dataclass(frozen=True, slots=True)
class Assumptions:
    bandwidth_share: float  # of the data sheet's
    flops_share: float
    kernel_s: float  # that each kernel takes on the GPU, besides its bytes and FLOPs
    launch_s: float  # that the host takes for each launch
    host_factor: float
    overlaps: bool  # whether a step takes the longer of its bytes' and FLOPs' times, or their sum


HOPEFUL = Assumptions(0.85, 0.6, 1.5e-6, 5e-6, 1, overlaps=True)
CAUTIOUS = Assumptions(0.6, 0.3, 4e-6, 15e-6, 3, overlaps=False)
_ASSUMPTIONS = {"hopeful": [HOPEFUL], "middle": [HOPEFUL, CAUTIOUS], "cautious": [CAUTIOUS]}


class EstimatedTimes:
    """The middle outlook takes the geometric mean of the other two's times."""

    def __init__(
        self,
        card: Card,
        counts: Mapping[Phase, StepCounts],
        footprint: Footprint,
        outlook: Outlook,
        has_graphs: bool,
    ) -> None:
        self._card, self._counts, self._kv = card, counts, footprint.kv
        self._assumptions, self._has_graphs = _ASSUMPTIONS[outlook], has_graphs
        self.graphed = footprint.graphed if has_graphs else frozenset()
        self.starts_early = Phase.GENERATION in self.graphed
        self._host = _mean([each.host_factor for each in self._assumptions])
        self.text_s, self.request_s = self._host * _TEXT_S, self._host * _REQUEST_S
        share = _mean([each.bandwidth_share for each in self._assumptions])
        token_bytes = self._kv.token_bytes if self._kv else 0
        self._context_token_s = token_bytes / (share * 1e9 * card.bandwidth_gb_s)
        self._without_context_s = lru_cache(4096)(self._mean_s)

    def step_s(self, phase: Phase, size: StepSize, chance: float) -> float:
        seconds = self._without_context_s(phase, size.requests, size.units)
        return seconds + self._context_token_s * size.context_tokens

    def between_steps_s(self, batch: int, unfinished: int, chance: float) -> float:
        return self._host * (_LOOP_S + _APPLY_S * batch + _PLAN_S * unfinished)

    def _mean_s(self, phase: Phase, requests: int, units: int) -> float:
        size = StepSize(requests, units)
        return _mean([self._seconds(phase, size, assumed) for assumed in self._assumptions])

    def _seconds(self, phase: Phase, size: StepSize, assumed: Assumptions) -> float:
        card, counts = self._card, self._counts[phase]
        memory_s = counts.bytes.of(size) / (assumed.bandwidth_share * 1e9 * card.bandwidth_gb_s)
        teraflop_s = counts.float32_flops.of(size) / card.float32_tflops
        teraflop_s += counts.bfloat16_flops.of(size) / (card.bfloat16_tflops or math.inf)
        compute_s = teraflop_s / (assumed.flops_share * 1e12)
        device_s = max(memory_s, compute_s) if assumed.overlaps else memory_s + compute_s
        device_s += assumed.kernel_s * counts.kernels.of(size)
        launches = (counts.launches if self._has_graphs else counts.kernels).of(size)
        host_s = _STEP_S + _STEP_REQUEST_S * size.requests
        if phase is Phase.CONDITIONING and not self._kv:
            host_s += _PHONEMES_S * size.units
        return assumed.host_factor * host_s + max(device_s, assumed.launch_s * launches)


def _mean(values: list[float]) -> float:
    return math.pow(math.prod(values), 1 / len(values))
