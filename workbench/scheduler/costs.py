"""How long steps take on this machine, learned from the steps that have run."""

import math

from workbench.scheduler.work import CHARS_PER_S, BatchLimits, Phase, RunnerSpec

_MEMORY_STEPS = 24  # short enough to follow a neighbour that takes half of the CPU
_OUTLIER = 3.0  # a step this much slower than predicted is clipped, as when a kernel is built
_FIRST_STEPS = 4  # after these, the line can tell an outlier
_GPU_NOISE = 0.5  # of a step's time, at worst: the host's share of it varies with other threads


class StepCost:
    """Seconds as a straight line in units, fitted by least squares to recent steps."""

    def __init__(self, limits: BatchLimits, is_gpu: bool = False) -> None:
        self.limits = limits
        # On a GPU, small steps all cost about the same, and so say little of what large ones do.
        # Too steep a line keeps batches small, and is never corrected. Too flat a one soon is.
        self._starts_flat = is_gpu and limits.max_requests > 1
        self._early: list[tuple[int, int, float]] = []  # what `observe` was first given
        self._forget()

    def _forget(self) -> None:
        self._steps = 0
        self._mean_units = self._mean_s = self._variance = self._covariance = 0.0
        # The cost of an empty step, in units.
        self._fixed_units = float(self.limits.max_units) if self._starts_flat else 0.0
        self._unit_s = 0.0

    @property
    def known(self) -> bool:
        return self._steps > 0

    def predict_s(self, units: int, requests: int = 1) -> float:
        return self._unit_s * (self._fixed_units + units + requests * self.limits.context_units)

    def full_step(self) -> tuple[int, float]:
        """The units in the largest step, and its seconds."""
        limits = self.limits
        requests = min(limits.max_requests, -(-limits.max_units // limits.max_units_each))
        units = min(limits.max_units, requests * limits.max_units_each)
        return units, self.predict_s(units, requests)

    def observe(self, units: int, requests: int, seconds: float) -> None:
        """Learn from a step. Only later steps reveal an early outlier, so those are refitted."""
        if self._steps >= _MEMORY_STEPS:
            self._fit(units, requests, seconds)
            return
        self._early.append((units, requests, seconds))
        self._forget()
        for number, (units, requests, seconds) in enumerate(self._early):
            if number < _FIRST_STEPS:
                bound_s = self._bound_s(self._size(units, requests))
                seconds = bound_s if seconds > _OUTLIER * bound_s else seconds
            self._fit(units, requests, seconds)

    def _size(self, units: int, requests: int) -> int:
        return units + requests * self.limits.context_units

    def _bound_s(self, size: int) -> float:
        """A step takes no longer than a larger one, and no longer for each unit than a smaller."""
        return min(
            seconds * max(1.0, size / self._size(units, requests))
            for units, requests, seconds in self._early
        )

    def _fit(self, units: int, requests: int, seconds: float) -> None:
        if self._steps >= _FIRST_STEPS and self._unit_s > 0:
            seconds = min(seconds, _OUTLIER * self.predict_s(units, requests))
        self._steps += 1
        weight = 1 / min(self._steps, _MEMORY_STEPS)
        d_units = self._size(units, requests) - self._mean_units
        d_s = seconds - self._mean_s
        self._mean_units += weight * d_units
        self._mean_s += weight * d_s
        self._variance = (1 - weight) * (self._variance + weight * d_units * d_units)
        self._covariance = (1 - weight) * (self._covariance + weight * d_units * d_s)
        # Steps of one size give no slope, so the line then keeps its shape and follows the mean.
        if self._variance > (0.25 * self._mean_units) ** 2 and self._mean_s > 0:
            slope = self._slope()
            self._fixed_units = max(0.0, self._mean_s / slope - self._mean_units)
        self._unit_s = self._mean_s / (self._fixed_units + self._mean_units)

    def _slope(self) -> float:
        fitted = self._covariance / self._variance
        if not self._starts_flat:
            return max(fitted, 0.02 * self._mean_s / self._mean_units)
        # It moves only as far as noise cannot explain, since it is carried far beyond these steps.
        steps = min(self._steps, _MEMORY_STEPS)
        doubt = _GPU_NOISE * self._mean_s / math.sqrt(steps * self._variance)
        before = self._mean_s / (self._fixed_units + self._mean_units)
        least = 0.1 * self._mean_s / self.limits.max_units
        return max(least, fitted - doubt, min(before, fitted + doubt))


class RunnerCosts:
    """The three phases of one set of weights."""

    def __init__(self, spec: RunnerSpec, is_gpu: bool = False) -> None:
        self._spec = spec
        self.phases = {phase: StepCost(spec.limits[phase], is_gpu) for phase in Phase}
        self._units_per_s = dict.fromkeys(Phase, 1 / spec.frame_s)
        self._units_per_s[Phase.CONDITIONING] = CHARS_PER_S
        self.longest_step_s = 0.0
        self.listener_share = 0.0  # the fraction of the machine for one listener, in full batches
        # Autoregressive and slower than real time even alone, so admitting fewer would not help.
        self.is_too_slow = False
        # The requests of a batch ask for the same few predictions. A step's lesson clears them.
        self.chunk_costs_s: dict[tuple[int, int, int], float] = {}

    @property
    def machine_share(self) -> float:
        """The fraction of the machine for one step. An elastic model's steps run side by side."""
        return 1 / (self._spec.workers or 1)

    def segment_s(self, chars: int) -> float:
        """The work on a whole segment that comes before any of its chunks."""
        seconds = self.phases[Phase.CONDITIONING].predict_s(chars)
        if not self._spec.limits[Phase.GENERATION].is_divisible:
            frames = round(chars / CHARS_PER_S / self._spec.frame_s)
            seconds += self.phases[Phase.GENERATION].predict_s(frames)
        return seconds

    def observe(self, phase: Phase, units: int, requests: int, seconds: float) -> None:
        self.chunk_costs_s.clear()
        self.phases[phase].limits = self._spec.limits[phase]
        self.phases[phase].observe(units, requests, seconds)
        full = {phase: cost.full_step() for phase, cost in self.phases.items()}
        self.longest_step_s = max(step_s for _, step_s in full.values())
        self.is_too_slow = (
            self._spec.is_autoregressive
            and self._spec.speaks
            and self.phases[Phase.GENERATION].predict_s(1) > self._spec.frame_s
        )
        self.listener_share = self.machine_share * sum(
            step_s / size * self._units_per_s[phase] for phase, (size, step_s) in full.items()
        )
