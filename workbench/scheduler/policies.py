"""The built-in policies, and the registry of all policies."""

import inspect
import math
import weakref
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from itertools import chain
from typing import Any

from workbench.errors import WorkbenchError, unknown_name
from workbench.registry import Registry
from workbench.scheduler.admission import SHORT_TEXT_SHARE, UTILISATION, Demand, fits
from workbench.scheduler.chunks import CAUTION, JITTER_S
from workbench.scheduler.policy import Choice, Policy, PolicyInput, RequestView
from workbench.scheduler.priority import PRIORITY_PATIENCE_S
from workbench.scheduler.work import SHORT_TEXT_S, Phase

DEFAULT_POLICY = "deadline"
BACKGROUND_PATIENCE_S = 1.0
SHORT_TEXT_PATIENCE_S = 3.0
_QUICK_START_LOAD = 0.5  # of the machine
_JOINING_SHARE = 0.25  # of a first chunk's time, by which a newer request's prefill may delay it
_LATE_STEP_GROWTH = 4  # how many times its own step a late listener waits for a shared one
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


def deadline(state: PolicyInput) -> Choice:
    """Listeners about to run dry, then those with no audio yet by priority, then the rest."""
    playing, new, no_deadline, background = (list[RequestView]() for _ in range(4))
    for request in state.ready:
        if not request.has_listener:
            (no_deadline if request.is_language_model else background).append(request)
        elif request.is_too_slow:
            no_deadline.append(request)
        elif request.is_playing:
            playing.append(request)
        else:
            new.append(request)
    playing.sort(key=lambda request: request.buffered_s)
    new = _in_starting_order(new, state)
    starting = [request for request in new if request.is_admitted]

    if starved := _starved_short_text(new, state):
        return Choice(Reason.SHORT_TEXT, starved, is_overtaking=True)
    if count := _count_at_risk(playing, state.longest_step_s):
        if quick := _quick_start(new, playing, state):
            return quick
        first, urgent, rest = playing[0], playing[1:count], playing[count:]
        slack_s = (first.buffered_s - JITTER_S) / CAUTION
        if first.is_autoregressive:
            return _in_full_steps(first, urgent, [*starting, *rest], slack_s)
        return Choice(Reason.DEADLINE, first, urgent, rest, slack_s)
    background, outranked = _split_by_priority(background, state)
    if (
        background
        and (playing or new or no_deadline)
        and state.background_waited_s >= BACKGROUND_PATIENCE_S
    ):
        return Choice(Reason.OVERDUE, background[0], optional=[*background[1:], *outranked])
    if starting:
        if quick := _quick_start(_joining(new, starting[0]), playing, state):
            return quick
        return Choice(Reason.FIRST_AUDIO, starting[0], starting[1:], playing)
    if new:
        demands = [each for request in _listeners(state) for each in request.demand]
        admissible = _admissible(new, demands)
        if oldest := next(admissible, None):
            return Choice(Reason.FIRST_AUDIO, oldest, admissible, playing)
        if short := _short_text_that_fits(new, demands, state):
            return Choice(Reason.SHORT_TEXT, short, optional=playing, is_overtaking=True)
    no_deadline = sorted(_in_starting_order(no_deadline, state), key=lambda request: request.turn)
    if no_deadline and (not playing or no_deadline[0].turn < playing[0].turn):
        reason = Reason.WRITING if no_deadline[0].is_language_model else Reason.TOO_SLOW
        return Choice(reason, no_deadline[0], [*no_deadline[1:], *background], outranked)
    if playing:
        reason = Reason.HOLDING if new else Reason.AHEAD
        return Choice(reason, playing[0], playing[1:], background + outranked)
    if background:
        return Choice(Reason.BACKGROUND, background[0], background[1:], outranked)
    # Admitted listeners fill the machine, but none has a step to take. Start a new one, not idle.
    return Choice(Reason.FIRST_AUDIO, new[0])


def _in_full_steps(
    first: RequestView, urgent: list[RequestView], rest: list[RequestView], slack_s: float
) -> Choice:
    """For an autoregressive model, whose small steps cost nearly as much as full ones.

    Batches stay large for a listener who is late, since all would otherwise fall further behind.
    Those at risk who wait for another phase go first if they can, and so share its frames' steps.
    """
    if first.phase is not Phase.GENERATION:
        budget_s = max(slack_s, _LATE_STEP_GROWTH * first.step_cost_s)
        return Choice(Reason.DEADLINE, first, [*urgent, *rest], budget_s=budget_s)
    apart = [r for r in urgent if r.model == first.model and r.phase is not Phase.GENERATION]
    spare_s = first.buffered_s - first.chunk_cost_s
    if apart and apart[0].step_cost_s < spare_s:
        return Choice(Reason.DEADLINE, apart[0], apart[1:], budget_s=spare_s)
    return Choice(Reason.DEADLINE, first, [*urgent, *rest])


def _in_starting_order(requests: list[RequestView], state: PolicyInput) -> list[RequestView]:
    """By priority, and then oldest first. Those that have begun rank with the highest.

    A lower priority is left out until it is overdue, so that it does not pass as a short text.
    """
    if len(requests) < 2 or len({request.priority for request in requests}) == 1:
        return requests
    highest = max((r.priority for r in requests if not r.is_admitted), default=0)
    first, overdue = [], []
    for request in requests:
        if request.is_admitted or request.priority == highest or request.serial in state.promoted:
            first.append(request)
        elif request.age_s >= PRIORITY_PATIENCE_S:
            overdue.append(request)
    return first + sorted(overdue, key=lambda request: -request.priority)


def _split_by_priority(
    requests: list[RequestView], state: PolicyInput
) -> tuple[list[RequestView], list[RequestView]]:
    """Those of the highest priority, which take turns, and then the others in order."""
    requests = sorted(requests, key=lambda request: request.turn)
    if len(requests) < 2 or len(priorities := {request.priority for request in requests}) == 1:
        return requests, []
    highest = max(priorities)
    first, others = list[RequestView](), list[RequestView]()
    for request in requests:
        is_first = request.priority == highest or request.serial in state.promoted
        (first if is_first else others).append(request)
    return first, sorted(others, key=lambda request: -request.priority)


def _quick_start(
    new: Sequence[RequestView], playing: Sequence[RequestView], state: PolicyInput
) -> Choice | None:
    """New requests whose prefill or first chunk is so short that every listener can wait for it.

    Their frames then come almost free, in the steps that others need anyway. On a busy machine
    they must wait, since the admission test alone would let in too many.
    """
    waiting = (r for r in new if r.is_autoregressive and r.phase is not Phase.GENERATION)
    if (first := next(waiting, None)) is None:
        return None
    budget_s = min(_spare_s(playing), default=math.inf)
    if first.step_cost_s > budget_s:
        return None
    starting = _within_quick_load(chain([first], waiting), state)
    if next(starting, None) is None:
        return None
    return Choice(Reason.FIRST_AUDIO, first, starting, budget_s=budget_s)


def _within_quick_load(new: Iterable[RequestView], state: PolicyInput) -> Iterator[RequestView]:
    demands: list[Demand] = []
    for request in new:
        if not request.is_admitted:
            demands = demands or [each for other in _listeners(state) for each in other.demand]
            demands += request.demand
            if not fits(demands, _QUICK_START_LOAD):
                return
        yield request


def _joining(new: Sequence[RequestView], first: RequestView) -> list[RequestView]:
    """Those whose prefill is short beside the chunk of `first`, whose steps they would share."""
    most_s = _JOINING_SHARE * first.chunk_cost_s if first.phase is Phase.GENERATION else 0.0
    return [r for r in new if r.phase is Phase.CONDITIONING and r.step_cost_s < most_s]


def _count_at_risk(playing: Sequence[RequestView], step_s: float) -> int:
    """How many of the earliest deadlines cannot wait for other work that takes `step_s`."""
    spare = enumerate(_spare_s(playing), start=1)
    return max((position for position, spare_s in spare if step_s > spare_s), default=0)


def _spare_s(playing: Sequence[RequestView]) -> Iterator[float]:
    """For each in turn, the longest step of other work that it can wait for."""
    queued_s = 0.0
    for request in playing:
        # A request may share its batches with those ahead of it, so the two times do not add up.
        needed_s = max(CAUTION * request.chunk_cost_s, queued_s + CAUTION * request.chunk_load_s)
        yield (request.buffered_s - needed_s - JITTER_S) / CAUTION
        queued_s += _QUEUE_CAUTION * request.chunk_load_s


def _listeners(state: PolicyInput) -> Iterator[RequestView]:
    """The admitted requests that are to be kept smooth."""
    return (r for r in state.admitted if r.has_listener and not r.is_too_slow)


def _is_long(request: RequestView) -> bool:
    return request.remaining_s > SHORT_TEXT_S


def _admissible(new: Sequence[RequestView], demands: list[Demand]) -> Iterator[RequestView]:
    """The first new requests, for as long as every listener would stay smooth."""
    for request in new:
        is_alone = not demands  # on a machine slower than real time, one listener is still served
        demands = demands + request.demand
        if not (is_alone or fits(demands)):
            return
        yield request


def _short_text_that_fits(
    new: Sequence[RequestView], demands: list[Demand], state: PolicyInput
) -> RequestView | None:
    """The first short text, if long texts fill the machine or are at the head of the queue."""
    short = next((request for request in new if not _is_long(request)), None)
    if not (short and state.may_overtake and any(map(_is_long, (new[0], *_listeners(state))))):
        return None
    return short if fits(demands + short.demand, UTILISATION + SHORT_TEXT_SHARE) else None


def _starved_short_text(new: Sequence[RequestView], state: PolicyInput) -> RequestView | None:
    """Long texts can need the whole machine for hours. A short one then starts at their expense.

    Its text must be complete, or it could grow long and add to the overload.
    """
    for request in new:
        if request.age_s < SHORT_TEXT_PATIENCE_S:
            return None
        if _is_long(request) or request.is_text_open:
            continue
        if request.is_admitted or state.may_overtake:
            long = list(filter(_is_long, _listeners(state)))
            load = sum(other.machine_share for other in (request, *long))
            return request if long and load > UTILISATION else None
    return None


def round_robin(state: PolicyInput) -> Choice:
    """The request that has waited longest for a step."""
    order = sorted(state.ready, key=lambda request: request.turn)
    return Choice(Reason.TURN, order[0], order[1:])


def fcfs(state: PolicyInput) -> Choice:
    """The oldest ready request, alone: what a server with no scheduler does."""
    return Choice(Reason.OLDEST, state.ready[0])


def _check(name: str, given: Any) -> Policy:
    try:
        inspect.signature(given).bind("its input")
        if inspect.iscoroutinefunction(given):
            raise TypeError
    except (TypeError, ValueError):
        raise WorkbenchError(
            f"The policy {name!r} is {repr(given)[:60]}. Give a plain function that takes "
            "one PolicyInput and returns a Choice."
        ) from None
    policy: Policy = given
    return policy


POLICIES: Registry[Policy] = Registry(
    "policy",
    "workbench.policies",
    {DEFAULT_POLICY: deadline, "round-robin": round_robin, "fcfs": fcfs},
    _check,
)


def register_policy(name: str, function: Policy) -> None:
    """Make a policy available by name: to `Engine`, profiles, `compare` and the page.

    `function` takes a `PolicyInput` and returns a `Choice`, both from `workbench.plugins`.
    It raises `WorkbenchError` for a built-in name.
    """
    POLICIES.register(name, function)


def find_policy(given: object) -> tuple[str, Policy]:
    """The name and the function, from either. A new function's name lasts while it is kept."""
    if isinstance(given, str):
        if given not in POLICIES:
            hint = "Add your own with workbench.register_policy, or as an entry point."
            raise unknown_name("policy", given, POLICIES.names(), hint)
        return given, POLICIES[given]
    wanted = getattr(given, "__name__", type(given).__name__)
    function = _check(wanted, given)
    if name := POLICIES.name_of(function):
        return name, POLICIES[name]
    try:
        weakref.ref(function)
    except TypeError:  # an object with __slots__
        function = partial(function)
    name = POLICIES.add_unlisted(function, "custom" if wanted == "<lambda>" else wanted)
    return name, POLICIES[name]
