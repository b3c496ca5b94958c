"""The real scheduler on a fake clock, with a fake machine and fake callers."""

import math
import random
from collections import deque
from dataclasses import dataclass, field

from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.policies import find_policy
from workbench.scheduler.request import RequestState
from workbench.scheduler.scheduler import Progress, Scheduler
from workbench.scheduler.work import (
    CHARS_PER_S,
    Backlog,
    BatchLimits,
    KvPoolSpec,
    Phase,
    RunnerSpec,
)

CONDITIONING, GENERATION, VOCODER = Phase


class Machine:
    """Weights, and what their steps cost: `prices` gives seconds for a step and for a unit."""

    def __init__(self, spec, prices, lookahead, slowness):
        self.spec, self.lookahead = spec, lookahead
        self._prices, self.slowness = prices, slowness
        self.costs = RunnerCosts(spec)
        for phase, limits in spec.limits.items():  # as a warm-up would
            for requests, units in [(1, 1), (2, 2 * limits.max_units_each)] * 3:
                self.costs.observe(phase, units, requests, self.step_s(phase, units, requests))

    def step_s(self, phase, units, requests):
        step_s, unit_s = self._prices[phase]
        context = requests * self.spec.limits[phase].context_units
        return self.slowness * (step_s + unit_s * (units + context))


def windowed(slowness=1.0, model="windowed"):
    """Like Piper on two cores: about 42 times real time."""
    limits = {
        CONDITIONING: BatchLimits(8, 300, 300, 6),
        GENERATION: BatchLimits(8, 1024, 512, 64),
        VOCODER: BatchLimits(8, 128, 128, 4),
    }
    prices = {CONDITIONING: (5e-3, 19e-5), GENERATION: (3e-3, 35e-6), VOCODER: (15e-4, 15e-5)}
    return Machine(RunnerSpec(model, 256 / 22050, 8, limits), prices, 11, slowness)


def segmented(slowness=1.0, model="segmented"):
    """Like Kokoro on two cores: about 6 times real time, and a segment's generation is one step."""
    limits = {
        CONDITIONING: BatchLimits(8, 300, 300, 8),
        GENERATION: BatchLimits(8, 800, 800, 8, is_divisible=False),
        VOCODER: BatchLimits(8, 80, 80, 4),
    }
    prices = {CONDITIONING: (1e-2, 12e-4), GENERATION: (1e-2, 45e-5), VOCODER: (1e-2, 28e-4)}
    return Machine(RunnerSpec(model, 0.025, 8, limits), prices, 0, slowness)


def autoregressive(slowness=1.0, model="autoregressive", pool_tokens=None):
    """Like a codec language model on a GPU: a frame a step, and batches nearly free."""
    limits = {
        CONDITIONING: BatchLimits(8, 2400, 300),
        GENERATION: BatchLimits(32, 32, 1),
        VOCODER: BatchLimits(32, 384, 12),
    }
    prices = {CONDITIONING: (8e-3, 1e-5), GENERATION: (12e-3, 1e-4), VOCODER: (4e-3, 1e-4)}
    pool = KvPoolSpec(pool_tokens, 100, 4) if pool_tokens else None
    return Machine(RunnerSpec(model, 0.08, 1, limits, pool), prices, 0, slowness)


def writer(slowness=1.0, pool_tokens=10_000):
    """Like SmolLM2 on two cores. Its callers' segments are parts of a prompt and its answer."""
    limits = {CONDITIONING: BatchLimits(8, 300, 300), GENERATION: BatchLimits(32, 32, 1)}
    prices = {CONDITIONING: (2e-2, 3e-4), GENERATION: (2e-2, 3e-3), VOCODER: (0, 0)}
    limits[VOCODER] = BatchLimits(1, 1, 1)
    spec = RunnerSpec("writer", 0.3, 1, limits, KvPoolSpec(pool_tokens, 100, 32), speaks=False)
    return Machine(spec, prices, 0, slowness)


@dataclass(eq=False)
class Caller:
    machine: Machine
    segments: list  # characters in each
    at_s: float = 0.0
    realtime: bool = True
    text_gap_s: float = 0.0  # between the arrivals of two segments
    reads: bool = True
    hangs_up_s: float = math.inf
    priority: int = 0

    request: object = None
    outcome: str | None = None
    ended_s: float | None = None
    arrived: deque = field(default_factory=deque)
    sent: int = 0
    frames: int = 0
    in_hand: int = 0
    generated: int = 0
    vocoded: int = 0
    chunks: list = field(default_factory=list)

    def frames_in(self, chars):
        return math.ceil(chars / CHARS_PER_S / self.machine.spec.frame_s)

    def backlog(self):
        to_generate = self.frames - self.generated
        lookahead = self.machine.lookahead if to_generate else 0
        left = self.frames - self.vocoded + sum(map(self.frames_in, self.arrived))
        return Backlog(
            self.arrived[0] if self.arrived else 0,
            to_generate,
            max(0, self.generated - lookahead - self.vocoded),
            left * self.machine.spec.frame_s,
            held_bytes=100 * (self.frames - self.vocoded),
            needed_bytes=100 * self._worst_frames(),
            kv_needed=self._worst_frames() if self.machine.spec.pool else 0,
            is_text_open=self.sent < len(self.segments),
        )

    def _worst_frames(self):
        """For the segment in hand, or else the next."""
        if self.frames > self.vocoded:
            return self.in_hand
        return self.frames_in(self.arrived[0]) if self.arrived else 0

    def do(self, phase, units):
        backlog = self.backlog()
        if phase is CONDITIONING:
            assert self.frames == self.vocoded
            self.in_hand = self.frames_in(self.arrived.popleft())
            self.frames += self.in_hand
        elif phase is GENERATION:
            assert 0 < units <= backlog.to_generate
            assert units == backlog.to_generate or self.machine.spec.limits[phase].is_divisible
            self.generated += units
            if not self.machine.spec.speaks:
                self.vocoded = self.generated
        else:
            assert 0 < units <= backlog.to_vocode
            self.vocoded += units
            self.chunks.append(units)
        return Progress(
            self.backlog(), units * self.machine.spec.frame_s if phase is VOCODER else 0
        )

    @property
    def first_audio_s(self):
        return self.request.playback.started_s - self.at_s

    @property
    def underrun_s(self):
        return self.request.playback.underrun_s


class Simulation:
    def __init__(self, callers, policy="deadline", noise=0.0, seed=0):
        self.scheduler = Scheduler()
        self.scheduler.set_policy(*find_policy(policy))
        self.now_s = 0.0
        self.steps = []
        self._noise, self._rng = noise, random.Random(seed)
        self._callers = {}
        events = []
        for caller in callers:
            events += [
                (caller.at_s + n * caller.text_gap_s, self._send, caller)
                for n in range(len(caller.segments))
            ]
            if caller.hangs_up_s < math.inf:
                events.append((caller.at_s + caller.hangs_up_s, self._hang_up, caller))
        self._events = deque(sorted(events, key=lambda event: event[0]))

    def run(self, watch=lambda plan: None):
        """Until nothing is left to do. `watch` sees each plan."""
        while True:
            self._pass_time(self.now_s)
            if plan := self.scheduler.plan(self.now_s):
                watch(plan)
                self._step(plan)
            elif self._events:
                self._pass_time(self._events[0][0])
            else:
                return self

    def _step(self, plan):
        callers = [self._callers[request] for request in plan.batch]
        step_s = callers[0].machine.step_s(plan.phase, sum(plan.batch.values()), len(callers))
        start_s = self.now_s
        self._pass_time(start_s + step_s * self._rng.lognormvariate(0, self._noise))
        progress = {
            c.request: c.do(plan.phase, plan.batch[c.request]) for c in callers if not c.outcome
        }
        self.steps.append(self.scheduler.apply(plan, progress, start_s, self.now_s))
        self.scheduler.journal.append(self.steps[-1])
        for request, done in progress.items():
            caller = self._callers[request]
            if caller.reads and done.audio_s:
                request.playback.read(done.audio_s, self.now_s)
            if request.phase is None and caller.sent == len(caller.segments):
                self._leave(caller, "finished")

    def _pass_time(self, until_s):
        while self._events and self._events[0][0] <= until_s:
            self.now_s, act, caller = self._events.popleft()
            if not caller.outcome:
                act(caller)
        self.now_s = until_s

    def _send(self, caller):
        if caller.request is None:
            spec, costs = caller.machine.spec, caller.machine.costs
            serial = self.scheduler.journal.next_serial()
            caller.request = RequestState(serial, caller.realtime, self.now_s, caller.priority)
            self.scheduler.add(caller.request, spec, costs)
            self._callers[caller.request] = caller
        caller.arrived.append(caller.segments[caller.sent])
        caller.sent += 1
        if not caller.request.in_flight:
            self.scheduler.update(caller.request, caller.backlog(), self.now_s)

    def _hang_up(self, caller):
        self._leave(caller, "aborted")

    def _leave(self, caller, reason):
        caller.outcome, caller.ended_s = reason, self.now_s
        self.scheduler.remove(caller.request, reason, self.now_s)
