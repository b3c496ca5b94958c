"""The size of a step, and a cost that is a straight line in that size."""

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from pydantic import Field

from workbench.models.runtime.graphs import bucket_of, size_buckets
from workbench.scheduler.work import Phase
from workbench.simulation.description import FileSection

_BUCKETS = size_buckets(1 << 16)
_REFITS = 3
Amount = Annotated[float, Field(ge=0, le=1e18)]


class StepSize(NamedTuple):
    requests: int
    units: int
    context_tokens: int = 0  # that its sequences have in the KV cache
    after_idle: bool = False  # the device had nothing to do before it, so its caches are cold


def step_size(
    phase: Phase,
    units: Sequence[int],
    context_tokens: int,
    graphed: Collection[Phase],
    batch_sizes: Sequence[int] = (),
) -> StepSize:
    """The size of a step with those units for each request, padded if it is a CUDA graph."""
    if phase not in graphed:
        return StepSize(len(units), sum(units), context_tokens)
    if phase is Phase.CONDITIONING:
        return StepSize(len(units), max(16, bucket_of(sum(units), _BUCKETS)), context_tokens)
    requests = bucket_of(len(units), batch_sizes or _BUCKETS)
    return StepSize(requests, requests * bucket_of(max(units), _BUCKETS), context_tokens)


class LinearCost(FileSection):
    """Seconds, or a count of something, for a step and for each part of its `StepSize`."""

    step: Amount = 0
    request: Amount = 0
    unit: Amount = 0
    context_token: Amount = 0
    after_idle: Amount = 0

    def of(self, size: StepSize) -> float:
        requests, units, context_tokens, after_idle = size
        return (
            self.step
            + self.request * requests
            + self.unit * units
            + self.context_token * context_tokens
            + self.after_idle * after_idle
        )


def fit_cost(sizes: Sequence[StepSize], values: Sequence[float]) -> LinearCost:
    """Least squares on the relative errors, with no negative term. The mean is kept."""
    terms, wanted = np.array([(1, *size) for size in sizes], float), np.array(values, float)
    if not wanted.any():
        return LinearCost()
    predicted = np.full(len(wanted), wanted.mean())
    for _ in range(_REFITS):
        weights = _non_negative_fit(terms / predicted[:, None], wanted / predicted)
        predicted = np.maximum(terms @ weights, 1e-3 * wanted.mean())
    weights *= wanted.sum() / (terms @ weights).sum()
    rounded = (float(f"{weight:.4g}") for weight in weights)
    return LinearCost(**dict(zip(LinearCost.model_fields, rounded, strict=True)))


def _non_negative_fit(terms: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """There are five terms, so every subset is tried. Of equal fits, the first is kept."""
    best, least = np.zeros(terms.shape[1]), np.inf
    for count in range(1, terms.shape[1] + 1):
        for chosen in map(list, combinations(range(terms.shape[1]), count)):
            weights = np.linalg.lstsq(terms[:, chosen], wanted, rcond=None)[0]
            error = np.square(terms[:, chosen] @ weights - wanted).mean()
            if (weights >= 0).all() and error < 0.995 * least - 1e-12:
                best, least = np.zeros_like(best), error
                best[chosen] = weights
    return best


class StepTimes(Protocol):
    """The seconds that one model takes on one device. `chance` is a uniform draw from 0 to 1."""

    @property
    def graphed(self) -> Collection[Phase]:
        """The phases that are padded to the size of a CUDA graph."""

    @property
    def starts_early(self) -> bool:
        """Whether `between_steps_s` is hidden where the engine starts the next frame early."""

    @property
    def text_s(self) -> float:
        """For an autoregressive model to take in a request's text, before any prefill."""

    @property
    def request_s(self) -> float:
        """To open a request, and to hand its first chunk to the reader."""

    def step_s(self, phase: Phase, size: StepSize, chance: float) -> float: ...

    def between_steps_s(self, batch: int, unfinished: int, chance: float) -> float:
        """To apply a step of `batch` requests, and to plan the next among those `unfinished`."""
