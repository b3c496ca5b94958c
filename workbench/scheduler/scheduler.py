"""The scheduler: requests wait in one queue per model and phase, and leave them in batches."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, islice

from workbench.errors import QueueFullError
from workbench.scheduler import chunks
from workbench.scheduler.admission import UTILISATION, Overtaking
from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.ledger import Ledger
from workbench.scheduler.policies import POLICIES, Choice, Reason, Situation, check_policy
from workbench.scheduler.records import (
    Arrival,
    Departure,
    FinishReason,
    Journal,
    MemoryWait,
    StepRecord,
    StepRow,
)
from workbench.scheduler.request import Request
from workbench.scheduler.room import Room
from workbench.scheduler.work import Backlog, Phase, RunnerSpec

MAX_REQUESTS = 1024
_RIDER_ALLOWANCE = 1.25
_WARY_S = 30.0  # for which batches stay smaller after an allocation has failed


@dataclass(frozen=True, slots=True)
class Plan:
    spec: RunnerSpec
    phase: Phase
    policy: str
    reason: Reason
    batch: Mapping[Request, int]  # the units that each is to do
    queue_depths: Mapping[Phase, int]


@dataclass(frozen=True, slots=True)
class Progress:
    """What a step did for one request."""

    backlog: Backlog
    audio_s: float = 0.0


class Scheduler:
    """`plan` a step, run it elsewhere, then `apply` it. Several may be in flight at once."""

    def __init__(self, policy: str = "deadline", max_requests: int = MAX_REQUESTS) -> None:
        self.set_policy(policy)
        self.max_requests = max_requests
        self.requests: dict[int, Request] = {}  # unfinished ones by serial, oldest first
        self.ledger = Ledger()
        self.room = Room()
        self.waiting: set[Request] = set()  # for memory, when the latest step was planned
        self.ramp = chunks.Ramp()
        self.journal = Journal()
        self.batch_sizes: dict[tuple[str, Phase], int] = {}  # of the latest step
        self._admitted: dict[int, Request] = {}
        self._costs: dict[RunnerSpec, RunnerCosts] = {}
        self._users: Counter[RunnerSpec] = Counter()
        self._stepping: list[RunnerSpec] = []
        self._ceilings: dict[tuple[RunnerSpec, Phase], tuple[int, float]] = {}
        self.serials = count(1)
        self._turns = count()
        self._background_served_s = 0.0
        self._overtaking = Overtaking()

    def set_policy(self, name: str) -> None:
        self.policy = check_policy(name)

    def forget_history(self) -> None:
        """So that a warm-up shows in no figure."""
        self.journal = Journal()
        self.batch_sizes.clear()
        self.serials = count(1)

    def check_room(self) -> None:
        if len(self.requests) >= self.max_requests:
            raise QueueFullError(
                f"The queue is full ({self.max_requests:,} unfinished requests). "
                "Try again when some have finished, or raise max_requests."
            )

    def add(
        self, spec: RunnerSpec, costs: RunnerCosts, realtime: bool, now_s: float, serial: int = 0
    ) -> Request:
        """A new request, with no work until `update` gives it some.

        `costs` belongs to the weights, so that what was learned outlives their requests.
        A replica is given each `serial`, so that they are unique among all replicas.
        """
        self.check_room()
        request = Request(
            serial or next(self.serials), spec, realtime, now_s, turn=next(self._turns)
        )
        self.requests[request.serial] = request
        self._costs[spec] = costs
        self._users[spec] += 1
        self.journal.append(Arrival(request.serial, now_s, spec.model, realtime))
        return request

    def update(self, request: Request, backlog: Backlog, now_s: float) -> None:
        """Text has arrived for a request that is not in flight."""
        if request.phase is None:
            request.playback.excuse(now_s)
        self._aim(request, backlog)

    def read(self, request: Request, audio_s: float, num_bytes: int, now_s: float) -> None:
        """The reader has taken a chunk."""
        request.playback.read(audio_s, now_s)
        self.ledger.give_back(request.serial, num_bytes)

    def remove(self, request: Request, reason: FinishReason, now_s: float) -> None:
        """The one way out, at any time: a step in flight will pass over it."""
        del self.requests[request.serial]
        self._admitted.pop(request.serial, None)
        self.ledger.release(request.serial)
        if not request.in_flight:  # else its step still uses the room
            self.room.release(request)
        self.waiting.discard(request)
        self._users[request.spec] -= 1
        if not self._users[request.spec]:
            del self._users[request.spec], self._costs[request.spec]
            for phase in Phase:
                self._ceilings.pop((request.spec, phase), None)
        request.ended_s = now_s
        self.journal.append(Departure(request.serial, now_s, reason))

    def has_work(self, now_s: float, elastic: bool | None = None) -> bool:
        return bool(self._divide(now_s, elastic)[0])

    def is_in_use(self, spec: RunnerSpec) -> bool:
        """By a request, or by a step whose requests have gone."""
        return spec in self._users or spec in self._stepping

    def idle_pool_holders(self, now_s: float) -> list[Request]:
        """Requests with idle text that hold part of a KV pool for which others are waiting."""
        wanted = {request.spec for request in self.waiting if request.kv_lacking > 0}
        if not wanted:
            return []
        holders = (r for r in self._admitted.values() if r.kv_reserved and r.spec in wanted)
        return [request for request in holders if request.is_text_idle(now_s)]

    def _divide(self, now_s: float, elastic: bool | None) -> tuple[list[Request], set[Request]]:
        """The requests that could take a step, oldest first, and those that wait for memory.

        While any wait, one whose reader has stalled finishes its segment, and so gives room back.
        """
        everyone = self.requests.values()
        movable = [request for request in everyone if request.phase and not request.in_flight]
        wanting = [r for r in movable if (r.bytes_lacking or r.kv_lacking) and not r.is_paused]
        waiting = self.room.refused(wanting, everyone, now_s) if wanting else set()
        return [
            request
            for request in movable
            if request not in waiting and elastic in (None, bool(request.spec.workers))
            if not request.is_paused or (waiting and request.claimed_bytes)
        ], waiting

    def queue_depths(self) -> dict[str, dict[Phase, int]]:
        """By model and phase, with those that wait for room. A model with none gives zeros."""
        depths: dict[str, dict[Phase, int]] = defaultdict(lambda: dict.fromkeys(Phase, 0))
        for request in self.requests.values():
            if request.phase and not request.in_flight and not request.is_paused:
                depths[request.spec.model][request.phase] += 1
        return depths

    def plan(self, now_s: float, elastic: bool | None = None) -> Plan | None:
        """The next step of the elastic models, or of the others, or of any."""
        ready, waiting = self._divide(now_s, elastic)
        for request in waiting ^ self.waiting:
            self.journal.append(MemoryWait(request.serial, now_s, request in waiting))
        self.waiting = waiting
        if not ready:
            return None
        situation = Situation(
            now_s,
            ready,
            self._admitted.values(),
            self._costs,
            self._longest_step_s(),
            now_s - self._background_served_s,
            self._overtaking.is_allowed(now_s),
        )
        choice = POLICIES[self.policy](situation)
        spec, phase = choice.lead.spec, choice.lead.phase
        assert phase is not None
        if choice.reason is Reason.SHORT_TEXT and not choice.lead.admitted:
            self._overtaking.charge(choice.lead, self._costs[spec], now_s)
        batch, depths = self._fill_batch(choice, phase, now_s), self.queue_depths()[spec.model]
        for request in batch:
            request.in_flight = request.admitted = True
            request.turn = next(self._turns)
            self.room.grant(request)
            self._admitted[request.serial] = request
        if choice.reason in (Reason.BACKGROUND, Reason.OVERDUE):
            self._background_served_s = now_s
        self.batch_sizes[spec.model, phase] = len(batch)
        self._stepping.append(spec)
        return Plan(spec, phase, self.policy, choice.reason, batch, depths)

    def _fill_batch(self, choice: Choice, phase: Phase, now_s: float) -> dict[Request, int]:
        spec = choice.lead.spec
        limits, cost = spec.limits[phase], self._costs[spec].phases[phase]
        ceiling, until_s = self._ceilings.get((spec, phase), (0, now_s))
        most = min(limits.max_requests, ceiling) if now_s < until_s else limits.max_requests
        batch, units = {choice.lead: choice.lead.units}, choice.lead.units
        for candidates, budget_s in ((choice.peers, choice.budget_s), (choice.riders, 0.0)):
            budget_s = max(budget_s, _RIDER_ALLOWANCE * cost.predict_s(units, len(batch)))
            for request in candidates:
                if request.phase is not phase or request.spec is not spec:
                    continue
                if (
                    len(batch) == most
                    or units + request.units > limits.max_units
                    or cost.predict_s(units + request.units, len(batch) + 1) > budget_s
                ):
                    break
                batch[request] = request.units
                units += request.units
        size = max((size for size in limits.sizes if size <= len(batch)), default=len(batch))
        return dict(islice(batch.items(), size))

    def shrink_batches(self, plan: Plan, size: int, now_s: float) -> None:
        """That step ran out of memory, until it was run in parts of this size."""
        if plan.spec in self._users:
            self._ceilings[plan.spec, plan.phase] = size, now_s + _WARY_S

    def apply(
        self,
        plan: Plan,
        progress: Mapping[Request, Progress],
        start_s: float,
        end_s: float,
        is_typical: bool = True,
    ) -> StepRecord:
        """Take in a step. `progress` covers those of its requests that have not been removed.

        Costs are learned from typical steps only: a pause takes no time to make.
        """
        self._stepping.remove(plan.spec)
        if is_typical and len(progress) == len(plan.batch):
            # A vocoder may give more than it was asked for.
            made = (round(done.audio_s / plan.spec.frame_s) for done in progress.values())
            units = max(sum(plan.batch.values()), sum(made))
            self._costs[plan.spec].observe(plan.phase, units, len(plan.batch), end_s - start_s)
        rows, hurry = [], self._is_hurried()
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
                        request, costs, end_s, hurry, self.ramp.growth
                    )
                self._aim(request, done.backlog)
            else:
                self.room.release(request)
            rows.append(
                StepRow(request.serial, units, audio_s, underrun_s, request.playback.dry_at_s)
            )
        record = StepRecord(
            plan.spec.model,
            plan.phase,
            plan.policy,
            plan.reason,
            start_s,
            end_s,
            tuple(rows),
            plan.queue_depths,
        )
        self.journal.append(record)
        return record

    def _aim(self, request: Request, backlog: Backlog) -> None:
        request.backlog = backlog
        self.room.settle(request)
        self.ledger.hold(request.serial, backlog.held_bytes)
        if not request.chunk_frames and (backlog.to_generate or backlog.to_vocode):
            least = self.ramp.least_frames(request.spec)
            request.chunk_frames = max(least, self._first_chunk_frames(request))
        chunks.aim(request, self._costs[request.spec])

    def _first_chunk_frames(self, request: Request) -> int:
        if not request.realtime:
            return request.spec.limits[Phase.VOCODER].max_units_each
        if self._costs[request.spec].is_too_slow:
            return request.spec.frame_multiple
        others = [other for other in self._admitted.values() if other is not request]
        cohort = 1 + sum(1 for other in others if other.phase and not other.playing)
        delay_s = self._longest_step_s() if others else 0.0
        return chunks.first_chunk_frames(request.spec, self._costs[request.spec], cohort, delay_s)

    def _is_hurried(self) -> bool:
        """Requests wait to start, and there is room for all of them even with small chunks."""
        load = sum(self._costs[spec].listener_share * n for spec, n in self._users.items())
        return len(self.requests) > len(self._admitted) and load <= UTILISATION

    def _longest_step_s(self) -> float:
        return max(costs.longest_step_s for costs in self._costs.values())
