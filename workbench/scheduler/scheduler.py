"""The scheduler: one table of requests, which it scans to plan each step."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Generic, TypeVar

from workbench.errors import QUEUE_IS_FULL, QueueFullError, one_line
from workbench.scheduler import chunks
from workbench.scheduler.admission import UTILISATION, OvertakingBudget
from workbench.scheduler.batching import BadChoiceError, check_choice, fill_batch
from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.memory import MemoryManager
from workbench.scheduler.policies import DEFAULT_POLICY, Reason, deadline
from workbench.scheduler.policy import Choice, Policy, PolicyInput, RequestView
from workbench.scheduler.priority import Promotions
from workbench.scheduler.records import (
    Arrival,
    Departure,
    FinishReason,
    Journal,
    MemoryWait,
    StepRecord,
    StepRow,
    TextWait,
)
from workbench.scheduler.request import RequestState
from workbench.scheduler.work import Backlog, Phase, RunnerSpec

_log = logging.getLogger(__name__)
MAX_REQUESTS = 1024
_MAX_REASON_CHARS = 200
_SMALL_BATCHES_S = 30.0  # how long batches stay smaller after an allocation has failed

RequestT = TypeVar("RequestT", bound=RequestState)


@dataclass(frozen=True, slots=True)
class StepPlan(Generic[RequestT]):
    spec: RunnerSpec
    phase: Phase
    policy: str
    reason: str
    batch: Mapping[RequestT, int]  # the units that each is to do
    queue_depths: Mapping[Phase, int]
    is_at_capacity: bool


@dataclass(slots=True)
class Progress:
    """What a step did for one request."""

    backlog: Backlog
    audio_s: float = 0.0
    is_pause: bool = False  # it took none of the step's time


class Scheduler(Generic[RequestT]):
    """`plan` a step, run it elsewhere, then `apply` it. Several may be in flight at once."""

    def __init__(self, max_requests: int = MAX_REQUESTS, journal: Journal | None = None) -> None:
        self.set_policy(DEFAULT_POLICY, deadline)
        self.max_requests = max_requests
        self.requests: dict[int, RequestT] = {}  # unfinished ones by serial, oldest first
        self.memory = MemoryManager()
        self.waiting: set[RequestState] = set()  # for memory, when the latest step was planned
        self.ramp = chunks.ChunkRamp()
        self.journal = journal or Journal()
        self.batch_sizes: dict[tuple[str, Phase], int] = {}  # of the latest step
        self._admitted: dict[int, RequestT] = {}
        self._costs: dict[RunnerSpec, RunnerCosts] = {}
        self._users: Counter[RunnerSpec] = Counter()
        self._stepping: list[RunnerSpec] = []
        self._ceilings: dict[tuple[RunnerSpec, Phase], tuple[int, float]] = {}
        self._turns = count()
        self._background_served_s = 0.0
        self._overtaking = OvertakingBudget()
        self._promotions = Promotions()

    def set_policy(self, name: str, function: Policy) -> None:
        self.policy, self._choose = name, function
        self.policy_error: str | None = None  # why the last policy was dropped

    def _drop_policy(self, error: BaseException) -> None:
        """A user's policy has failed. The default one takes over, so that no request is lost."""
        is_choice = isinstance(error, BadChoiceError)
        did = error if is_choice else f"raised {type(error).__name__}: {one_line(error)}"
        problem = (
            f"The policy {self.policy!r} {did}. The engine has switched to {DEFAULT_POLICY}, and "
            "no request was lost. Fix the policy, and set it again."
        )
        _log.error("%s", problem, exc_info=None if is_choice else error)
        self.policy_error, self.policy, self._choose = problem, DEFAULT_POLICY, deadline

    def forget_history(self) -> None:
        """So that a warm-up shows in no figure."""
        self.journal.clear()
        self.batch_sizes.clear()

    def check_not_full(self) -> None:
        if len(self.requests) >= self.max_requests:
            raise QueueFullError(
                f"{QUEUE_IS_FULL} ({self.max_requests:,} unfinished requests). "
                "Try again when some have finished, or raise max_requests."
            )

    def add(self, request: RequestT, spec: RunnerSpec, costs: RunnerCosts) -> None:
        """Take a new request, which has no work until `update` gives it some.

        `costs` belongs to the weights, so that what was learned outlives their requests.
        """
        self.check_not_full()
        request.spec, request.turn = spec, next(self._turns)
        self.requests[request.serial] = request
        self._join(spec, costs)
        at_s, queued_s = request.submitted_s, request.queued_s
        self.journal.append(Arrival(request.serial, at_s, spec.model, request.realtime, queued_s))

    def move(self, request: RequestT, spec: RunnerSpec, costs: RunnerCosts) -> None:
        """A request that has no work left with its weights goes on with these."""
        self.memory.release(request)
        self._join(spec, costs)
        self._leave(request.spec)
        request.spec, request.chunk_frames = spec, 0

    def _join(self, spec: RunnerSpec, costs: RunnerCosts) -> None:
        self._costs[spec] = costs
        self._users[spec] += 1

    def _leave(self, spec: RunnerSpec) -> None:
        self._users[spec] -= 1
        if not self._users[spec]:
            del self._users[spec], self._costs[spec]
            for phase in Phase:
                self._ceilings.pop((spec, phase), None)

    def update(self, request: RequestT, backlog: Backlog, now_s: float) -> None:
        """Text has arrived for a request that is not in flight."""
        if request.phase is None and not request.backlog.is_changing_voice:
            request.playback.forgive_silence(now_s)
        self._set_backlog(request, backlog, now_s)

    def remove(self, request: RequestT, reason: FinishReason, now_s: float) -> None:
        """Drop a request, for any reason and at any time. A step in flight will pass over it."""
        del self.requests[request.serial]
        self._admitted.pop(request.serial, None)
        if not request.in_flight:  # else its step still uses the memory
            self.memory.release(request)
        self.waiting.discard(request)
        self._promotions.remove(request)
        self._leave(request.spec)
        self.journal.append(Departure(request.serial, now_s, reason))

    def has_work(self, now_s: float, elastic: bool | None = None) -> bool:
        return bool(self._scan(now_s, elastic)[0])

    def is_in_use(self, spec: RunnerSpec) -> bool:
        """Whether a request uses those weights, or a step whose requests have gone."""
        return spec in self._users or spec in self._stepping

    def idle_pool_holders(self, now_s: float) -> list[RequestT]:
        """Requests with idle text that hold part of a KV pool for which others are waiting."""
        wanted = {request.spec for request in self.waiting if request.missing_kv_tokens > 0}
        if not wanted:
            return []
        holders = (r for r in self._admitted.values() if r.kv_reserved and r.spec in wanted)
        return [request for request in holders if request.is_text_idle(now_s)]

    def _scan(self, now_s: float, elastic: bool | None) -> tuple[list[RequestT], set[RequestState]]:
        """The requests that could take a step, oldest first, and those that wait for memory.

        While any wait, one whose reader has stalled finishes its segment, which frees its memory.
        """
        everyone = self.requests.values()
        movable = [request for request in everyone if request.phase and not request.in_flight]
        wanting = [
            r for r in movable if (r.missing_bytes or r.missing_kv_tokens) and not r.is_paused
        ]
        promoted = self._promotions.serials
        waiting = self.memory.must_wait(wanting, everyone, now_s, promoted) if wanting else set()
        return [
            request
            for request in movable
            if request not in waiting and elastic in (None, bool(request.spec.workers))
            if not request.is_paused or (waiting and (request.claimed_bytes or request.kv_reserved))
        ], waiting

    def queue_depths(self) -> dict[str, dict[Phase, int]]:
        """By model and phase, with those that wait for memory. A model with none gives zeros."""
        depths: dict[str, dict[Phase, int]] = defaultdict(lambda: dict.fromkeys(Phase, 0))
        for request in self.requests.values():
            if request.phase and not request.in_flight and not request.is_paused:
                depths[request.spec.model][request.phase] += 1
        return depths

    def plan(self, now_s: float, elastic: bool | None = None) -> StepPlan[RequestT] | None:
        """The next step of the elastic models, or of the others, or of any."""
        ready, waiting = self._scan(now_s, elastic)
        for request in waiting ^ self.waiting:
            self.journal.append(MemoryWait(request.serial, now_s, request in waiting))
        self.waiting = waiting
        if not ready:
            return None
        try:
            choice, batch = self._ask_policy(ready, now_s)
        except (Exception, SystemExit) as error:
            if self._choose is deadline:
                raise
            self._drop_policy(error)
            return self.plan(now_s, elastic)
        first = next(iter(batch))
        spec, phase = first.spec, first.phase
        assert phase is not None
        if choice.is_overtaking and not first.is_admitted:
            self._overtaking.charge(first, self._costs[spec], now_s)
        if spec.speaks and not first.has_listener(now_s):
            self._background_served_s = now_s
        depths = self.queue_depths()[spec.model]
        self._promotions.note_step(batch, ready, waiting, now_s)
        for request in batch:
            request.in_flight = request.is_admitted = True
            request.turn = next(self._turns)
            self.memory.grant(request)
            self._admitted[request.serial] = request
        self.batch_sizes[spec.model, phase] = len(batch)
        self._stepping.append(spec)
        reason = str(choice.reason)[:_MAX_REASON_CHARS]
        is_full = choice.reason is Reason.HOLDING or self._is_overloaded(ready)
        return StepPlan(spec, phase, self.policy, reason, batch, depths, is_full)

    def _is_overloaded(self, ready: list[RequestT]) -> bool:
        """Whether no order of steps could keep all of those listeners supplied."""
        listeners = (r for r in ready if r.realtime and r.spec.speaks)
        return sum(self._costs[r.spec].listener_share * r.stretch for r in listeners) > 1

    def _ask_policy(
        self, ready: list[RequestT], now_s: float
    ) -> tuple[Choice, dict[RequestT, int]]:
        costs = self._costs
        views = {r: RequestView(r, costs[r.spec], now_s) for r in self._admitted.values()}
        state = PolicyInput(
            tuple([views.get(r) or RequestView(r, costs[r.spec], now_s) for r in ready]),
            tuple(views.values()),
            self._longest_step_s(),
            now_s - self._background_served_s,
            self._overtaking.is_allowed(now_s),
            self._promotions.serials,
        )
        choice, allowed = self._choose(state), set(ready)
        first = check_choice(choice, allowed)
        assert first.phase is not None
        limits = first.spec.limits[first.phase]
        ceiling, until_s = self._ceilings.get((first.spec, first.phase), (0, now_s))
        if now_s < until_s:
            limits = replace(limits, max_requests=min(limits.max_requests, ceiling))
        batch = fill_batch(choice, allowed, limits, self._costs[first.spec].phases[first.phase])
        return choice, {self.requests[request.serial]: units for request, units in batch.items()}

    def must_repeat(self, plan: StepPlan[RequestT]) -> bool:
        """Whether, after this step of one frame, no policy could choose any work but the next."""
        if plan.phase is not Phase.GENERATION or not plan.spec.is_autoregressive:
            return False
        for request in self.requests.values():
            if request not in plan.batch:
                if request.phase and not request.is_paused and request not in self.waiting:
                    return False
            elif plan.spec.speaks and request.backlog.to_vocode + 1 >= request.chunk_frames:
                return False
        return True

    def shrink_batches(self, plan: StepPlan[RequestT], size: int, now_s: float) -> None:
        """Keep batches to `size` for a while, since that step ran out of memory with more."""
        if plan.spec in self._users:
            self._ceilings[plan.spec, plan.phase] = size, now_s + _SMALL_BATCHES_S

    def apply(
        self,
        plan: StepPlan[RequestT],
        progress: Mapping[RequestT, Progress],
        start_s: float,
        end_s: float,
        is_typical: bool = True,
        loop_s: float = 0.0,
    ) -> StepRecord:
        """Take in a step's results, and give its record, which is not yet in the journal.

        `progress` covers those of its requests that have not been removed.
        Costs are learned from typical steps only, in which the model ran. They include
        `loop_s`, the time that the loop takes between two steps, which matters on a GPU.
        """
        self._stepping.remove(plan.spec)
        if is_typical and len(progress) == len(plan.batch):
            worked = {request: done for request, done in progress.items() if not done.is_pause}
            units = max(sum(plan.batch[request] for request in worked), _frames_made(plan, worked))
            seconds = end_s - start_s + loop_s
            self._costs[plan.spec].observe(plan.phase, units, len(worked), seconds)
        rows, others_wait = [], self._others_wait()
        for request, units in plan.batch.items():
            request.in_flight = False
            if is_typical:
                request.worked_s = end_s
            audio_s = underrun_s = 0.0
            if done := progress.get(request):
                if audio_s := done.audio_s:
                    underrun_s = request.playback.add(audio_s, end_s)
                    costs = self._costs[plan.spec]
                    request.chunk_frames = chunks.grown_chunk_frames(
                        request, costs, end_s, others_wait, self.ramp.growth
                    )
                self._set_backlog(request, done.backlog, end_s)
            else:
                self.memory.release(request)
            rows.append(
                StepRow(request.serial, units, audio_s, underrun_s, request.playback.dry_at_s)
            )
        return StepRecord(
            plan.spec.model,
            plan.phase,
            plan.policy,
            plan.reason,
            start_s,
            end_s,
            tuple(rows),
            plan.queue_depths,
            is_at_capacity=plan.is_at_capacity,
        )

    def _set_backlog(self, request: RequestT, backlog: Backlog, now_s: float) -> None:
        request.backlog = backlog
        self.memory.update(request)
        if not request.chunk_frames and (backlog.to_generate or backlog.to_vocode):
            least = self.ramp.least_frames(request.spec)
            request.chunk_frames = max(least, self._first_chunk_frames(request))
        chunks.set_next_step(request, self._costs[request.spec])
        waits = request.phase is None and backlog.is_text_open and not backlog.is_changing_voice
        if request.waits_for_text != waits:
            request.waits_for_text = waits
            self.journal.append(TextWait(request.serial, now_s, request.waits_for_text))

    def _first_chunk_frames(self, request: RequestT) -> int:
        if not request.realtime:
            return request.spec.limits[Phase.VOCODER].max_units_each
        if self._costs[request.spec].is_too_slow:
            return request.spec.frame_multiple
        others = [other for other in self._admitted.values() if other is not request]
        cohort = 1 + sum(1 for other in others if other.phase and not other.is_playing)
        delay_s = self._longest_step_s() if others else 0.0
        return chunks.first_chunk_frames(request, self._costs[request.spec], cohort, delay_s)

    def _others_wait(self) -> bool:
        """Whether requests wait to start, and the machine can serve all with small chunks."""
        load = sum(self._costs[spec].listener_share * n for spec, n in self._users.items())
        return len(self.requests) > len(self._admitted) and load <= UTILISATION

    def _longest_step_s(self) -> float:
        return max(costs.longest_step_s for costs in self._costs.values())


def _frames_made(plan: StepPlan[RequestT], progress: Mapping[RequestT, Progress]) -> int:
    """A step may make more than it was asked for, and its cost is learned from that."""
    if plan.phase is Phase.VOCODER:
        return sum(round(done.audio_s / r.frame_s) for r, done in progress.items())
    if plan.phase is Phase.CONDITIONING or plan.spec.is_autoregressive:
        return 0
    made = (done.backlog.to_vocode - r.backlog.to_vocode for r, done in progress.items())
    return sum(made) if plan.spec.limits[plan.phase].is_divisible else 0
