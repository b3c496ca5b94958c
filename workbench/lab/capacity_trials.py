"""What the trials of a capacity search show: the load that holds, and what limits it."""

import math
from statistics import median

from workbench.lab.run import Run

SMOOTH_SHARE = 0.99


class CapacityTrials:
    """The part of `CapacityResult` that reads its runs."""

    runs: list[Run]
    target_s: float
    rate_range: tuple[float, float] | None

    def passes(self, run: Run) -> bool:
        is_smooth: bool = run.figures["smooth_share"] >= SMOOTH_SHARE
        return p95(run, "first_audio_s") <= self.target_s and is_smooth

    @property
    def best(self) -> Run | None:
        return next(
            (run for run in self.runs[::-1] if run.load.offered_rate and self.passes(run)), None
        )

    @property
    def rate(self) -> float:
        return (self.best.load.offered_rate or 0.0) if self.best else 0.0

    @property
    def multiple(self) -> float | None:
        """How many times its trace's traffic it holds. None if the load had no trace."""
        if not (self.runs and self.runs[0].load.trace):
            return None
        return self.best.load.multiple if self.best else 0.0

    @property
    def multiple_range(self) -> list[float] | None:
        trace = self.runs[0].load.trace if self.runs else None
        return (
            [rate / trace.rate for rate in self.rate_range] if trace and self.rate_range else None
        )

    @property
    def heard_s(self) -> float:
        """How long a request is listened to, on average."""
        run = self.best or next(iter(self.runs), None)
        return float(run.figures["mean_heard_s"]) if run else 0.0

    @property
    def limit(self) -> Run | None:
        """The lightest miss above the capacity. With no capacity, it can be the run alone."""
        misses = [run for run in self.runs if not self.passes(run)]
        above = [run for run in misses if (run.load.offered_rate or 0) > self.rate]
        return next(iter(above if self.best else above or misses), None)

    @property
    def bottleneck(self) -> str | None:
        """`memory` if requests waited for it, or else the phase that took the most time."""
        run = self.limit or self.best
        if not (run and (phases := run.figures["phases"])):
            return None
        if run.figures["waited_for_memory"] > 0.05 * len(run.requests):
            return "memory"
        return str(max(phases, key=lambda phase: phases[phase]["total_s"]))


def p95(run: Run, figure: str) -> float:
    found = run.figures[figure]["p95"]
    return float("inf" if found is None else found)


def growth_s(run: Run) -> float:
    """How much the median first audio grew, from the first third of a run to the last."""
    waits_s = [each.first_audio_s for each in run.requests] or [0.0]
    third = math.ceil(len(waits_s) / 3)
    return median(waits_s[-third:]) - median(waits_s[:third])
