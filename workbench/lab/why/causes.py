"""Divides a stretch of a request's waiting among causes, by what the engine did at each moment."""

import heapq
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from workbench.lab.frame_types import InterruptionEvent, StepEvent
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run

_PLANNING_S = 0.005  # a pause this short between two steps counts with the second
_HAND_OVER_S = 0.02  # a reader who takes a chunk within this time is not slow
_SLOWED = 1.25  # a step that takes this much longer than usual, during a load, was slowed by it

# Where several hold at one moment, the first of these is the cause.
_STOPPED, _UNREAD, _OWN_SLOWED, _OWN, _OPENING, _TEXT, _MEMORY = range(7)
_OTHERS_SLOWED, _OTHERS, _LOAD, _UNFINISHED, _IDLE, _UNKNOWN = range(7, 13)


class Span(NamedTuple):
    start_s: float
    end_s: float
    rank: int
    cause: str
    step: StepEvent | None = None


class RunEvents:
    """A run's events, indexed by time and by request."""

    def __init__(self, run: Run) -> None:
        self.recorded = run.recorded_spans
        self.by_serial = {each.serial: each for each in run.everyone}
        self._queued_s: dict[int, float] = {}
        self._waits: dict[int | None, list[Span]] = defaultdict(list)
        self._interruptions: list[InterruptionEvent] = []
        self._own: dict[int | None, list[StepEvent]] = defaultdict(list)
        steps: list[StepEvent] = []
        begun: dict[tuple[int, str], float] = {}
        for event in (event for frame in run.frames for event in frame["events"]):
            if event["kind"] == "step":
                steps.append(event)
                for row in event["rows"]:
                    self._own[row[0]].append(event)
            elif event["kind"] == "interruption":
                self._interruptions.append(event)
            elif event["kind"] == "arrival":
                self._queued_s[event["serial"]] = event.get("queued_s", event["at_s"])
            elif event["kind"] != "departure":
                key = event["serial"], event["kind"]
                if event["is_waiting"]:
                    begun.setdefault(key, event["at_s"])
                elif key in begun:
                    self._add_wait(*key, begun.pop(key), event["at_s"])
        for (serial, kind), start_s in begun.items():
            self._add_wait(serial, kind, start_s, math.inf)
        self._steps = _with_planning(steps)
        self._latest_ends_s = list(accumulate((step["end_s"] for _, step in self._steps), max))
        self._usual_s = self._usual_step_times()
        self.steps_visited = 0

    def _add_wait(self, serial: int, kind: str, start_s: float, end_s: float) -> None:
        rank, cause = (_MEMORY, "memory") if kind == "memory" else (_TEXT, "late_text")
        self._waits[serial].append(Span(start_s, end_s, rank, cause))

    def _usual_step_times(self) -> dict[object, float]:
        """The median time of each kind and size of step, while nothing was loading."""
        if not (loads := [each for each in self._interruptions if each["cause"] == "loading"]):
            return {}
        slowed = {id(s) for each in loads for _, s in self._between(each["start_s"], each["end_s"])}
        seconds = defaultdict(list)
        for _, step in self._steps:
            if id(step) not in slowed:
                seconds[_step_kind(step)].append(step["end_s"] - step["start_s"])
        return {kind: median(each) for kind, each in seconds.items()}

    def _between(self, start_s: float, end_s: float) -> Iterator[tuple[float, StepEvent]]:
        for index in range(bisect_left(self._latest_ends_s, start_s), len(self._steps)):
            if self._steps[index][0] >= end_s:
                return
            yield self._steps[index]

    def made_s(self, request: RequestResult) -> list[float]:
        """When the engine had each of its chunks ready."""
        return request.made_s or [
            step["end_s"]
            for step in self._own.get(request.serial, ())
            if any(row[0] == request.serial and row[2] for row in step["rows"])
        ]

    def divider(self, request: RequestResult) -> "Divider":
        steps = self._own.get(request.serial, [])
        homes = {step.get("replica") for step in steps}
        queued_s = self._queued_s.get(request.serial or 0, request.planned_s)
        spans = [Span(*each, _IDLE, "host") for each in self.recorded]
        spans += self._waits.get(request.serial, ())
        if request.outcome == "running":  # a step is recorded when it ends
            ended = (s for _, s in reversed(self._steps) if not homes or s.get("replica") in homes)
            known_s = next((step["end_s"] for step in ended), queued_s)
            spans.append(Span(known_s, math.inf, _UNFINISHED, "not_known_yet"))
        for each in self._interruptions:
            start_s, end_s = each["start_s"], each["end_s"]
            if homes and each.get("replica") not in {None, *homes}:
                continue
            if each["cause"] == "not_running":
                spans.append(Span(start_s, end_s, _STOPPED, "not_running"))
            else:
                spans.append(Span(start_s, min(end_s, queued_s), _OPENING, "loading"))
                spans.append(Span(start_s, end_s, _LOAD, "loading"))
        return Divider(self, {*map(id, steps)}, homes, spans)

    def step_spans(
        self, start_s: float, end_s: float, own: set[int], homes: set[int | None], loads: list[Span]
    ) -> Iterator[Span]:
        for planned_s, step in self._between(start_s, end_s):
            self.steps_visited += 1
            if id(step) in own:
                yield Span(planned_s, step["end_s"], _OWN, "own_steps", step)
            elif not homes or step.get("replica") in homes:
                cause = "capacity" if step.get("is_at_capacity") else "other_requests"
                yield Span(planned_s, step["end_s"], _OTHERS, cause, step)
            else:
                continue
            usual_s = self._usual_s.get(_step_kind(step), math.inf) if loads else math.inf
            if step["end_s"] - step["start_s"] > _SLOWED * usual_s:
                for load in loads:
                    late_s = max(load.start_s, step["start_s"] + usual_s)
                    rank = _OWN_SLOWED if id(step) in own else _OTHERS_SLOWED
                    yield Span(late_s, min(load.end_s, step["end_s"]), rank, "loading")


class Divider(NamedTuple):
    """For one request."""

    events: RunEvents
    own: set[int]  # the identities of its steps
    homes: set[int | None]  # the replicas that ran them
    spans: list[Span]  # all that may explain a wait, except steps

    def divide(self, start_s: float, end_s: float, made_s: float | None) -> Iterator[Span]:
        """Spans that cover that time exactly. `made_s` is when the awaited chunk was ready."""
        spans = [each for each in self.spans if each.start_s < end_s and each.end_s > start_s]
        loads = [each for each in spans if each.rank == _LOAD]
        spans += self.events.step_spans(start_s, end_s, self.own, self.homes, loads)
        if made_s is not None:
            cause = "slow_reader" if end_s - made_s > _HAND_OVER_S else "host"
            spans.append(Span(made_s, end_s, _UNREAD, cause))
        return _first_ranked([*spans, Span(start_s, end_s, _UNKNOWN, "unrecorded")], start_s, end_s)


def _first_ranked(spans: Iterable[Span], at_s: float, end_s: float) -> Iterator[Span]:
    """Each moment goes to the lowest rank among the spans that hold it. One must hold them all."""
    coming = sorted(spans, key=lambda span: -span.start_s)
    holding: list[tuple[float, int, Span]] = []
    while at_s < end_s:
        while coming and coming[-1].start_s <= at_s:
            heapq.heappush(holding, (coming[-1].rank, len(coming), coming.pop()))
        while holding[0][2].end_s <= at_s:
            heapq.heappop(holding)
        span = holding[0][2]
        until_s = min(span.end_s, end_s, coming[-1].start_s if coming else end_s)
        yield Span(at_s, until_s, span.rank, span.cause, span.step)
        at_s = until_s


def _with_planning(steps: list[StepEvent]) -> list[tuple[float, StepEvent]]:
    """Each step with the time at which the loop turned to it, in that order."""
    ended_s: dict[int | None, float] = defaultdict(lambda: -math.inf)
    planned = []
    for step in sorted(steps, key=lambda step: step["start_s"]):
        start_s, before_s = step["start_s"], ended_s[step.get("replica")]
        planned.append((before_s if 0 < start_s - before_s <= _PLANNING_S else start_s, step))
        ended_s[step.get("replica")] = step["end_s"]
    return sorted(planned, key=lambda pair: pair[0])


def _step_kind(step: StepEvent) -> tuple[object, ...]:
    units = sum(row[1] for row in step["rows"])
    return step["phase"], step["writes"], round(2 * math.log2(max(1, units)))
