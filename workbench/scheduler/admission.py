"""Whether the machine can take one more listener and keep the others smooth."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.request import Request
from workbench.scheduler.work import SHORT_TEXT_S

UTILISATION = 0.8  # the rest is for small first chunks, and for errors in the estimates
SHORT_TEXT_SHARE = 0.1  # of the machine, out of that rest, for short texts that pass long ones


class Due(NamedTuple):
    """A change in the work that falls due, `in_s` from now."""

    in_s: float
    share: float = 0.0  # of the machine, from then on
    lump_s: float = 0.0  # all at once


def demand(request: Request, costs: RunnerCosts, now_s: float) -> list[Due]:
    """A listener takes its share from when its buffer ends until its audio does.

    Work comes in whole steps, so its next chunk and its next segment fall due ahead of that rate.
    Open text is expected to go on, unless it is idle or its listener has plenty to hear.
    """
    backlog, buffered_s = request.backlog, request.playback.buffered_s(now_s)
    if request.phase is None and (
        request.is_text_idle(now_s) or not 0 < buffered_s <= SHORT_TEXT_S
    ):
        return []
    remaining_s = math.inf if backlog.is_text_open else backlog.remaining_s
    chunk_s = request.chunk_load_s if request.playing else 0.0
    dues = [
        Due(buffered_s, costs.listener_share, chunk_s),
        Due(buffered_s + remaining_s, -costs.listener_share),
    ]
    if backlog.to_condition and (frames := backlog.to_generate + backlog.to_vocode):
        segment_s = costs.segment_s(backlog.to_condition) * costs.machine_share
        dues.append(Due(buffered_s + frames * request.spec.frame_s, lump_s=segment_s))
    return dues


def fits(dues: Iterable[Due], utilisation: float = UTILISATION) -> bool:
    """The demand-bound test for earliest-deadline-first: never is more due than can be done."""
    due_s = load = before_s = 0.0
    for in_s, share, lump_s in sorted(dues):
        if in_s == math.inf:
            return load <= utilisation
        due_s += load * (in_s - before_s) + lump_s
        if due_s > utilisation * in_s:
            return False
        load, before_s = load + share, in_s
    return True


class Overtaking:
    """Limits short texts that start out of turn to their share, so that long ones start too."""

    _BURST_S = 10.0  # of that share, which may be saved up

    def __init__(self) -> None:
        self._spent_until_s = -math.inf

    def is_allowed(self, now_s: float) -> bool:
        return self._spent_until_s <= now_s

    def charge(self, request: Request, costs: RunnerCosts, now_s: float) -> None:
        work_s = request.backlog.remaining_s * costs.listener_share
        start_s = max(self._spent_until_s, now_s - self._BURST_S)
        self._spent_until_s = start_s + work_s / SHORT_TEXT_SHARE
