"""The search for the highest load that meets a target."""

import math
from dataclasses import dataclass, replace
from statistics import median
from typing import Self

from workbench.defaults import TRIAL_S
from workbench.errors import WorkbenchError
from workbench.lab.formatting import times
from workbench.lab.load import MAX_RATE, MAX_REQUESTS, MIN_RATE, Load
from workbench.lab.load_generator import run_load
from workbench.lab.progress import ProgressTracker
from workbench.lab.results import CapacityResult
from workbench.lab.run import Run
from workbench.lab.targets import Target

_ALONE_REQUESTS = 5
_LEAST_REQUESTS = 20  # with fewer, the 95th percentile would be the maximum
# A few requests from a short trial miss the rare bursts that decide p95, and can double the rate.
_LEAST_SIMULATED_REQUESTS, _LEAST_REQUESTS_FOR_AN_END = 200, 100
_WARM_UP_SHARE = 0.4  # of the requests that count
_SATURATING_REQUESTS = 64
_CLOSE_ENOUGH_FOR_AN_ESTIMATE, _CLOSE_ENOUGH_FOR_AN_END = 1.08, 1.2
_ESTIMATE_TRIAL_S = 8.0
_TARGETS_IN_A_TRIAL = 16  # so that a queue which grows by a sixteenth of the load misses the target


@dataclass(frozen=True, slots=True)
class CapacitySearch:
    target: Target
    load: Load  # with no rate or concurrency, which the search sets
    target_s: float
    trial_s: float
    trials: int
    close_enough: float = 1.04  # the lightest miss over the heaviest pass, at which it stops
    first_step: float = 1.3  # from its first rate to its second
    least_requests: int = _LEAST_REQUESTS  # that a trial scores, unless it replays a trace

    def __post_init__(self) -> None:
        for name, low, high in (("target_s", 0.001, 600), ("trial_s", 1, 3600), ("trials", 1, 30)):
            value, kind = getattr(self, name), int if name == "trials" else int | float
            if not (isinstance(value, kind) and low <= value <= high):
                raise WorkbenchError(f"Bad {name} {repr(value)[:60]}. Give from {low} to {high}.")
        if not isinstance(self.load, Load) or self.load.rate or self.load.concurrency:
            raise WorkbenchError(
                "The search sets the pace. Give a Load with no rate or concurrency."
            )
        if self.load.multiple != 1:
            raise WorkbenchError("The search multiplies the trace. Give it no speed or copies.")

    @classmethod
    def of(
        cls, target: Target, load: Load, target_s: float, trial_s: float | None, trials: int
    ) -> Self:
        """An estimate's range is far wider than a search's error, so it gets a rougher search."""
        search = cls(target, load, target_s, TRIAL_S if trial_s is None else trial_s, trials)
        if trial_s is None and target.simulated:
            search = replace(search, least_requests=_LEAST_SIMULATED_REQUESTS)
        if trial_s is None and target.simulated and target.simulated.basis == "estimated":
            shorter_s = min(TRIAL_S, max(_ESTIMATE_TRIAL_S, _TARGETS_IN_A_TRIAL * target_s))
            search = replace(search, trial_s=shorter_s, close_enough=_CLOSE_ENOUGH_FOR_AN_ESTIMATE)
        if load.trace:
            peak = load.trace.peak(search._scored_s, _WARM_UP_SHARE)
            return replace(search, load=load.changed(trace=peak))
        return search

    @property
    def _scored_s(self) -> float:
        return self.trial_s / (1 + _WARM_UP_SHARE)

    def run_with_range(self, tracker: ProgressTracker) -> CapacityResult:
        is_estimate = self.target.simulated and self.target.simulated.basis == "estimated"
        share = 0.6 if is_estimate else 1
        return self.with_range(self.run(tracker.subtask(0, share)), tracker.subtask(share, 1))

    def with_range(self, found: CapacityResult, tracker: ProgressTracker) -> CapacityResult:
        """If the target is an estimate, search more roughly at each end of its range."""
        ends, rates = self.target.range_ends(), [found.rate]
        for done, (outlook, end) in enumerate(ends.items()):
            search = self.at_end(end)
            subtask = tracker.subtask(done / 2, (done + 1) / 2, outlook)
            rates.append(search.run(subtask, keeps_details=False).rate)
        if not ends or tracker.is_cancelled:
            return replace(found, is_cancelled=found.is_cancelled or bool(ends))
        return replace(found, rate_range=(min(rates), max(rates)))

    def at_end(self, end: Target) -> Self:
        least = min(self.least_requests, _LEAST_REQUESTS_FOR_AN_END)
        return replace(
            self, target=end, close_enough=_CLOSE_ENOUGH_FOR_AN_END, least_requests=least
        )

    def run(
        self, tracker: ProgressTracker, first_rate: float | None = None, keeps_details: bool = True
    ) -> CapacityResult:
        """Move the rate in growing steps until one passes and one misses, and then bisect."""
        alone = self.alone(tracker.subtask(0, 0.03, "alone"), keeps_details)
        found = CapacityResult([] if alone.is_cancelled else [alone], target_s=self.target_s)
        if alone.is_cancelled or self._is_hopeless(alone):
            return replace(found, is_cancelled=alone.is_cancelled)
        rate, step = first_rate or alone.figures["requests_per_s"], self.first_step
        growth = 1.6
        if self.target.simulated:  # light loads take longest to simulate, and say least
            rate = first_rate or self._saturated_rate(tracker.subtask(0.03, 0.03))
            step, growth = 0.99 * self.close_enough, 2.5
        passed, missed, done = 0.0, math.inf, 0
        while done < self.trials or (self.target.simulated and not passed):
            span = (0.03 + 0.97 * min(1, n / self.trials) for n in (done, done + 1))
            try:
                subtask = tracker.subtask(next(span), next(span))
                run = self.trial(rate := _round_rate(rate), subtask, keeps_details)
            except WorkbenchError as error:  # an overloaded server may have gone down
                return replace(found, problem=str(error))
            if run.is_cancelled:
                return replace(found, is_cancelled=True)
            found.runs = sorted([*found.runs, run], key=lambda each: each.load.offered_rate or 0)
            _keep_only_notable_audio(found)
            passed, missed = (rate, missed) if found.passes(run) else (passed, rate)
            if missed <= self.close_enough * passed or (not passed and _was_idle(run)):
                break
            if rate in (MIN_RATE, MAX_RATE):
                break
            # A long climb from a low first guess is not counted, nor a simulation's descent.
            if done < 2 or (missed < math.inf and (passed or not self.target.simulated)):
                done += 1
            if passed and missed < math.inf:
                rate = math.sqrt(passed * missed)
            else:
                rate, step = rate * step if passed else rate / step, min(4.0, step**growth)
        return found

    def alone(self, tracker: ProgressTracker, keeps_details: bool) -> Run:
        load = self.load.changed(requests=_ALONE_REQUESTS, concurrency=1, warm_up=0, burst=1)
        return run_load(self.target, load, tracker, "alone", keeps_frames=keeps_details)

    def trial(self, rate: float, tracker: ProgressTracker, keeps_details: bool = True) -> Run:
        """One run at `rate`. It has a warm-up, since an idle machine would score too well."""
        load = self._at_rate(rate)
        name = f"{times(load.multiple)}× the traffic" if load.trace else f"{rate:g} a second"
        subtask, keeps = tracker.subtask(0, 1, name), keeps_details
        return run_load(self.target, load, subtask, name, keeps_audio=keeps, keeps_frames=keeps)

    def _at_rate(self, rate: float) -> Load:
        most = MAX_REQUESTS // 2
        if trace := self.load.trace:
            # Copies keep a trace's bursts. Speed only shortens a stretch that is too long to try.
            multiple = rate / trace.rate
            requests = multiple * trace.count
            speed = min(trace.span_s / self._scored_s, requests / _LEAST_REQUESTS)
            speed = max(1.0, speed, multiple * (trace.lead_in + trace.count) / most)
            return self.load.changed(speed=speed, copies=multiple / speed)
        requests = max(self.least_requests, 3 * self.load.burst, round(rate * self._scored_s))
        requests = min(most, requests)
        warm_up = round(_WARM_UP_SHARE * requests)
        return self.load.changed(rate=rate, requests=requests, warm_up=warm_up)

    def _saturated_rate(self, tracker: ProgressTracker) -> float:
        """The requests a second that it finishes when it always has plenty."""
        count = _SATURATING_REQUESTS * self.target.settings().get("replicas", 1)
        load = self.load.changed(requests=count, concurrency=min(4096, count), warm_up=0, burst=1)
        run = run_load(self.target, load, tracker, keeps_frames=False)
        return float(run.figures["requests_per_s"])

    def _is_hopeless(self, alone: Run) -> bool:
        """Whether most requests miss the target even with the machine to themselves."""
        waits = (each.first_audio_s if each.is_smooth else math.inf for each in alone.requests)
        return median(waits) > self.target_s


def _keep_only_notable_audio(found: CapacityResult) -> None:
    """Drop the audio of trials that are not next to the limit, since the search only narrows."""
    for run in found.runs:
        if all(run is not other for other in found.notable):
            run.clips = {}


def _was_idle(run: Run) -> bool:
    """Whether requests overlapped so rarely that a lighter load would do no better."""
    busy_s = sum(each.ended_s - each.planned_s for each in run.requests)
    return busy_s < 0.1 * float(run.figures["wall_s"])


def _round_rate(rate: float) -> float:
    return float(f"{min(MAX_RATE, max(MIN_RATE, rate)):.3g}")
