"""Steps the loops of simulated devices, and moves their clock from one event to the next."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from workbench.engine.loop import Loop
from workbench.engine.model_step import ModelStep
from workbench.engine.request import Request
from workbench.engine.request_table import RequestTable
from workbench.errors import one_line
from workbench.scheduler.records import Journal, StepRecord
from workbench.scheduler.work import IDLE_TEXT_S
from workbench.simulation.runner import SimulatedRunner

_log = logging.getLogger(__name__)
# In real time, events that are this close are handled together: waking is much of their cost.
_LEAST_SLEEP_S, _CROWD_SLEEP_S, _CROWD = 0.002, 0.015, 16
_MOST_LAG_S = 0.25  # a simulation that falls further behind real time does not make it up
COLD_S = 0.02  # a step is `after_idle` if the device has had nothing to do for this long
_LEAST_STEP_S = 1e-6


@dataclass(eq=False, slots=True)
class _Device:
    loop: Loop
    due_s: float = 0.0  # when its step ends, or when it can plan the next
    step: ModelStep | None = None
    runner: SimulatedRunner | None = None
    between_s: float = 0.0  # what the host took before this step


class Simulator:
    """Its clock jumps to each event, until `start` makes it follow real time.

    Even then it never passes an event that has not been handled, so a busy machine delays the
    simulation and changes none of its figures.
    """

    def __init__(self) -> None:
        self._offset_s, self._horizon_s = math.inf, 0.0
        self.table = RequestTable[Request](Journal(), self.clock)
        self.thread: threading.Thread | None = None
        self._devices: list[_Device] = []
        self._step_lock = threading.RLock()
        self._latest: StepRecord | None = None

    def clock(self) -> float:
        return min(time.perf_counter() + self._offset_s, self._horizon_s)

    def add(self, loop: Loop) -> None:
        self._devices.append(_Device(loop))

    def _handle_events(self) -> float:
        """Do what is due now, and give the time of the next event."""
        now_s = self._horizon_s = self.clock()
        next_s = math.inf
        for device in self._devices:
            if device.due_s <= now_s and device.step:
                self._finish(device, now_s)
            if device.due_s <= now_s:
                self._begin(device, now_s)
            if device.due_s > now_s:
                next_s = min(next_s, device.due_s)
            elif device.loop.scheduler.waiting:  # a KV pool is freed once its text has been idle
                next_s = min(next_s, now_s + IDLE_TEXT_S / 4)
        return next_s

    def _begin(self, device: _Device, now_s: float) -> None:
        if step := device.loop.begin_step(None):
            runner = next(iter(step.plan.batch)).stream.runner
            assert isinstance(runner, SimulatedRunner)
            runner.is_after_idle = now_s - device.due_s > COLD_S
            device.step, device.runner = step, runner
            step.run()
            device.due_s = now_s + max(_LEAST_STEP_S, runner.take_spent_s())

    def _finish(self, device: _Device, now_s: float) -> None:
        step, runner, loop, device.step = device.step, device.runner, device.loop, None
        assert step
        assert runner
        plan = step.plan
        between_s = runner.between_steps_s(len(plan.batch), len(loop.scheduler.requests))
        if plan.spec.starts_early and loop.must_repeat(plan):  # the device works meanwhile
            between_s = max(0.0, between_s - (now_s - step.start_s))
        self._latest = loop.finish_step(step, device.between_s)
        device.due_s, device.between_s = now_s + between_s, between_s

    def advance(self, until_s: float, is_done: Callable[[], object]) -> bool:
        """Jump through the events up to that time. False if there is no time to jump to."""
        with self._step_lock:
            while True:
                next_s = self._handle_events()
                if is_done() or self._horizon_s >= until_s:
                    return True
                if min(next_s, until_s) == math.inf:
                    return False
                self._horizon_s = min(next_s, until_s)

    def step(self) -> StepRecord | None:
        """Jump to the end of the next step. None if no step is ready."""
        with self._step_lock:
            self._latest = None
            self.advance(math.inf, lambda: self._latest or self._is_idle())
            return self._latest

    def _is_idle(self) -> bool:
        return all(device.due_s <= self._horizon_s for device in self._devices)

    def _has_work(self) -> bool:
        now_s = self.clock()
        idle = (device.loop for device in self._devices if device.due_s <= now_s)
        has_chores = bool(self.table.orphans or self.table.deferred)
        return has_chores or any(loop.scheduler.has_work(now_s) for loop in idle)

    def run_until(self, is_done: Callable[[], object]) -> None:
        """Step in the calling thread, and sleep whenever there is no work."""
        while not is_done():
            if self.step() is None:
                with self.table.lock:
                    if not (is_done() or self._has_work()):
                        if any(device.loop.scheduler.waiting for device in self._devices):
                            self._horizon_s += IDLE_TEXT_S / 4
                        self.table.lock.wait(COLD_S)

    def start(self) -> None:
        self._offset_s = self._horizon_s - time.perf_counter()
        self.thread = threading.Thread(None, self._serve, "workbench-simulator", daemon=True)
        self.thread.start()

    def _serve(self) -> None:
        try:
            while self.table.is_running:
                with self.table.lock:
                    self._horizon_s = next_s = self._handle_events()
                    wait_s = next_s - time.perf_counter() - self._offset_s
                    if wait_s > 0 and self.table.is_running and not self.table.orphans:
                        is_crowded = len(self.table.requests) > _CROWD
                        least_s = _CROWD_SLEEP_S if is_crowded else _LEAST_SLEEP_S
                        self.table.lock.wait(max(wait_s, least_s) if next_s < math.inf else None)
                if wait_s < -_MOST_LAG_S:
                    self._offset_s += wait_s
                    time.sleep(_LEAST_SLEEP_S)  # or callers might never get the lock
        except BaseException as error:
            _log.exception("The simulation failed")
            self.table.fail(f"The engine stopped after {type(error).__name__}: {one_line(error)}.")
        finally:
            self.table.close()

    def close(self) -> None:
        self.table.close()
        if self.thread and self.thread is not threading.current_thread():
            self.thread.join()
