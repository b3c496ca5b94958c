"""Policies: whose turn it is, and why."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from workbench.errors import unknown_name
from workbench.scheduler.admission import SHORT_TEXT_SHARE, UTILISATION, Due, demand, fits
from workbench.scheduler.chunks import CAUTION, JITTER_S
from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.request import Request
from workbench.scheduler.work import RunnerSpec

BACKGROUND_PATIENCE_S = 1.0
SHORT_TEXT_PATIENCE_S = 3.0
_QUEUE_CAUTION = 1.2  # less than for one step, since errors cancel over many


class Reason(StrEnum):
    DEADLINE = "a listener is about to run dry"
    FIRST_AUDIO = "no audio yet"
    SHORT_TEXT = "a short text starts ahead of long ones"
    HOLDING = "at capacity: new requests wait while buffers fill"
    AHEAD = "spare time: the shortest buffer is filled"
    BACKGROUND = "nobody is listening, and no listener needs the time"
    OVERDUE = "nobody is listening, but it has waited long enough"
    WRITING = "a language model's turn: no listener is about to run dry"
    TOO_SLOW = "this model is slower than real time here, so its batches are kept full"
    TURN = "its turn in the round"
    OLDEST = "the oldest request runs to completion"


@dataclass(frozen=True, slots=True)
class Situation:
    now_s: float
    ready: Sequence[Request]  # those with a step to take, oldest first; never empty
    admitted: Iterable[Request]  # those that have taken a step, ready or not
    costs: Mapping[RunnerSpec, RunnerCosts]
    longest_step_s: float
    background_waited_s: float
    may_overtake: bool  # short texts have not used up their share


@dataclass(frozen=True, slots=True)
class Choice:
    """`lead` takes its next step. Requests with the same next step can share its batch."""

    reason: Reason
    lead: Request
    peers: Iterable[Request] = ()  # join while the step stays within `budget_s`
    riders: Iterable[Request] = ()  # join only if they add little to it
    budget_s: float = math.inf


def deadline(situation: Situation) -> Choice:
    """Listeners about to run dry, then those with no audio yet, then the rest."""
    playing, new, unhurried, background = [], [], [], []
    for request in situation.ready:
        if request.realtime and not request.spec.speaks:
            unhurried.append(request)
        elif not request.has_listener(situation.now_s):
            background.append(request)
        elif situation.costs[request.spec].is_too_slow:
            unhurried.append(request)
        elif request.playing:
            playing.append(request)
        else:
            new.append(request)
    playing.sort(key=lambda request: request.playback.dry_at_s)
    starting = [request for request in new if request.admitted]

    if starved := _starved_short_text(new, situation):
        return Choice(Reason.SHORT_TEXT, starved)
    if count := _count_at_risk(playing, situation):
        lead = playing[0]
        slack_s = (lead.playback.buffered_s(situation.now_s) - JITTER_S) / CAUTION
        urgent, rest = playing[1:count], playing[count:]
        if lead.spec.is_autoregressive:  # a small step costs nearly as much as a full one
            urgent, rest = [*urgent, *starting, *rest], []
        return Choice(Reason.DEADLINE, lead, urgent, rest, slack_s)
    background.sort(key=lambda request: request.turn)
    if (
        background
        and (playing or new or unhurried)
        and situation.background_waited_s >= BACKGROUND_PATIENCE_S
    ):
        return Choice(Reason.OVERDUE, background[0], riders=background[1:])
    if starting:
        return Choice(Reason.FIRST_AUDIO, starting[0], starting[1:], playing)
    if new:
        dues = [due for request in _listeners(situation) for due in _demand(request, situation)]
        admissible = _admissible(new, dues, situation)
        if first := next(admissible, None):
            return Choice(Reason.FIRST_AUDIO, first, admissible, playing)
        if short := _short_text_that_fits(new, dues, situation):
            return Choice(Reason.SHORT_TEXT, short, riders=playing)
    unhurried.sort(key=lambda request: request.turn)
    if unhurried and (not playing or unhurried[0].turn < playing[0].turn):
        reason = Reason.TOO_SLOW if unhurried[0].spec.speaks else Reason.WRITING
        return Choice(reason, unhurried[0], [*unhurried[1:], *background])
    if playing:
        return Choice(Reason.HOLDING if new else Reason.AHEAD, playing[0], playing[1:], background)
    if background:
        return Choice(Reason.BACKGROUND, background[0], background[1:])
    # The machine is promised to listeners who cannot use it now, and idling would help nobody.
    return Choice(Reason.FIRST_AUDIO, new[0])


def _count_at_risk(playing: Sequence[Request], situation: Situation) -> int:
    """How many of the earliest deadlines cannot wait for one more step of other work."""
    count, queued_s = 0, 0.0
    free_at_s = situation.now_s + CAUTION * situation.longest_step_s + JITTER_S
    for position, request in enumerate(playing, start=1):
        # Its own steps may be the very ones that serve those ahead of it.
        needed_s = max(CAUTION * request.chunk_cost_s, queued_s + CAUTION * request.chunk_load_s)
        if free_at_s + needed_s > request.playback.dry_at_s:
            count = position
        queued_s += _QUEUE_CAUTION * request.chunk_load_s
    return count


def _listeners(situation: Situation) -> Iterator[Request]:
    """The admitted requests that are to be kept smooth."""
    for request in situation.admitted:
        if request.has_listener(situation.now_s) and not situation.costs[request.spec].is_too_slow:
            yield request


def _demand(request: Request, situation: Situation) -> list[Due]:
    return demand(request, situation.costs[request.spec], situation.now_s)


def _admissible(new: Sequence[Request], dues: list[Due], situation: Situation) -> Iterator[Request]:
    """The oldest new requests, for as long as every listener would stay smooth."""
    for request in new:
        is_alone = not dues  # on a machine slower than real time, one listener is still served
        dues = dues + _demand(request, situation)
        if not (is_alone or fits(dues)):
            return
        yield request


def _short_text_that_fits(
    new: Sequence[Request], dues: list[Due], situation: Situation
) -> Request | None:
    """Where long texts hold the machine or the head of the queue, the oldest short one."""
    short = next((request for request in new if not request.is_long), None)
    if not (short and situation.may_overtake):
        return None
    if not (new[0].is_long or any(request.is_long for request in _listeners(situation))):
        return None
    has_room = fits(dues + _demand(short, situation), UTILISATION + SHORT_TEXT_SHARE)
    return short if has_room else None


def _starved_short_text(new: Sequence[Request], situation: Situation) -> Request | None:
    """Long texts can need the whole machine for hours. A short one then starts at their expense.

    Its text must be complete, or it could grow long and add to the overload.
    """
    for request in new:
        if situation.now_s - request.submitted_s < SHORT_TEXT_PATIENCE_S:
            return None
        if request.is_long or request.backlog.is_text_open:
            continue
        if request.admitted or situation.may_overtake:
            long = [other for other in _listeners(situation) if other.is_long]
            load = sum(situation.costs[other.spec].listener_share for other in (request, *long))
            return request if long and load > UTILISATION else None
    return None


def round_robin(situation: Situation) -> Choice:
    """The request that has waited longest for a step."""
    order = sorted(situation.ready, key=lambda request: request.turn)
    return Choice(Reason.TURN, order[0], order[1:])


def fcfs(situation: Situation) -> Choice:
    """The oldest request that can move, alone: what a server with no scheduler does."""
    return Choice(Reason.OLDEST, situation.ready[0])


POLICIES: dict[str, Callable[[Situation], Choice]] = {
    "deadline": deadline,
    "round-robin": round_robin,
    "fcfs": fcfs,
}


def check_policy(name: str) -> str:
    if name not in POLICIES:
        raise unknown_name("policy", name, POLICIES)
    return name
