"""Whether the machine can take one more listener and keep the others smooth."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.request import RequestState
from workbench.scheduler.work import SHORT_TEXT_S

UTILISATION = 0.8  # the rest is for small first chunks, and for errors in the estimates
SHORT_TEXT_SHARE = 0.1  # of the machine, out of that rest, for short texts that pass long ones


class Demand(NamedTuple):
    """A change in the work that a listener needs, `in_s` from now."""

    in_s: float
    share: float = 0.0  # of the machine, from then on
    once_s: float = 0.0  # work that is needed at that moment


def demand(request: RequestState, costs: RunnerCosts, now_s: float) -> list[Demand]:
    """A listener takes its share from when its buffer ends until its audio does.

    Work comes in whole steps, so its next chunk and its next segment are also counted in full.
    Open text is expected to go on, unless it is idle or its listener has plenty to hear.
    """
    backlog, buffered_s = request.backlog, request.playback.buffered_s(now_s)
    if request.phase is None and (
        request.is_text_idle(now_s) or not 0 < buffered_s <= SHORT_TEXT_S
    ):
        return []
    remaining_s = math.inf if backlog.is_text_open else backlog.remaining_s
    chunk_s = request.chunk_load_s if request.is_playing else 0.0
    share = costs.listener_share * request.stretch
    demands = [Demand(buffered_s, share, chunk_s), Demand(buffered_s + remaining_s, -share)]
    if backlog.to_condition and (frames := backlog.to_generate + backlog.to_vocode):
        segment_s = costs.segment_s(backlog.to_condition) * costs.machine_share
        demands.append(Demand(buffered_s + frames * request.frame_s, once_s=segment_s))
    return demands


def fits(demands: Iterable[Demand], utilisation: float = UTILISATION) -> bool:
    """Whether that work can be done in time, within `utilisation` of the machine.

    This is the demand-bound test of earliest-deadline-first scheduling.
    """
    due_s = load = before_s = 0.0
    for in_s, share, once_s in sorted(demands):
        if in_s == math.inf:
            return load <= utilisation
        due_s += load * (in_s - before_s) + once_s
        if due_s > utilisation * in_s:
            return False
        load, before_s = load + share, in_s
    return True


class OvertakingBudget:
    """A token bucket for short texts that start out of turn, so that long ones start too."""

    _BURST_S = 10.0  # how much of their share can be saved up

    def __init__(self) -> None:
        self._spent_until_s = -math.inf

    def is_allowed(self, now_s: float) -> bool:
        return self._spent_until_s <= now_s

    def charge(self, request: RequestState, costs: RunnerCosts, now_s: float) -> None:
        work_s = request.backlog.remaining_s * costs.listener_share * request.stretch
        start_s = max(self._spent_until_s, now_s - self._BURST_S)
        self._spent_until_s = start_s + work_s / SHORT_TEXT_SHARE
