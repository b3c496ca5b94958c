"""The loop: plan a step, run it, apply it and record it. It sleeps until there is work."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from workbench.audio.chunk import AudioChunk
from workbench.engine.elastic_workers import ElasticWorkers
from workbench.engine.model_step import ModelStep
from workbench.engine.request import Request
from workbench.engine.request_table import RequestTable
from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.models.runtime.devices import fatal_gpu_error
from workbench.models.runtime.memory import HeapTrimmer
from workbench.models.runtime.threads import ThreadGovernor
from workbench.scheduler.records import Journal, StepRecord
from workbench.scheduler.scheduler import Progress, Scheduler, StepPlan
from workbench.scheduler.work import IDLE_TEXT_S

_log = logging.getLogger(__name__)


class Loop:
    """`table.lock` guards the scheduler and the requests. Models run outside it."""

    def __init__(
        self,
        max_requests: int,
        device: str,
        table: RequestTable[Request] | None = None,
        replica: int | None = None,
    ) -> None:
        """Simulated replicas share one `table`, and each has its number."""
        self._device, self._replica = device, replica
        self.table = table or RequestTable[Request](Journal())
        self.scheduler = Scheduler[Request](max_requests, self.table.journal)
        self._clock = self.table.clock
        self.thread: threading.Thread | None = None
        self.workers = ElasticWorkers(partial(self._serve, elastic=True))
        self.trimmer = HeapTrimmer()
        self._governor: ThreadGovernor | None = None
        self._step_lock = threading.Lock()
        self._applying_s = 0.0  # what the latest step took to apply and record
        self._on_stop: list[Callable[[], None]] | None = None  # None unless its thread is serving

    def step(self, elastic: bool | None = None) -> StepRecord | None:
        """Run one step of the elastic models, of the others, or of any. None if none is ready."""
        with nullcontext() if elastic else self._step_lock:  # only elastic steps overlap
            began_s = self._clock()
            if (step := self.begin_step(elastic)) is None:
                return None
            loop_s = step.start_s - began_s + self._applying_s
            try:
                self._prepare_thread(step)
                step.run()
                if step.plan.spec.starts_early and self.must_repeat(step.plan):
                    step.start_next()  # the device works while this step is applied
            finally:  # Ctrl-C can land in `run` when the caller's thread does the stepping
                record = self.finish_step(step, loop_s)
                self._applying_s = self._clock() - record.end_s
            self.table.run_housekeeping(partial(self.trimmer.after_step, record.end_s))
            return record

    def finish_step(self, step: ModelStep, loop_s: float) -> StepRecord:
        """Apply and record a step that has run. `loop_s` is what the loop itself took before it."""
        with self.table.lock:
            record = self._apply(step, loop_s)
            if self._replica is not None:
                record = replace(record, replica=self._replica)
            self.table.journal.append(record)
            self._wake_readers(step.plan)
        return record

    def check_gpu(self, error: Exception | None = None) -> None:
        """If the GPU has failed for good, stop the engine, tell every reader why, and raise."""
        if cause := fatal_gpu_error(self._device, error):
            if not self.table.failure:
                _log.error("The engine's GPU failed", exc_info=error)
            self.table.fail(
                f"The engine stopped because its GPU failed: {cause}. "
                "CUDA cannot recover from that, so restart the process."
            )
            raise FaultError(self.table.failure) from None

    def begin_step(self, elastic: bool | None) -> ModelStep | None:
        """Plan a step, which the caller must then run and finish."""
        while self.table.deferred:
            self.table.deferred.pop(0)()
        with self.table.lock:
            while self.table.orphans:
                self.table.orphans.pop().finish_if_done()
            if not self.table.is_running:
                return None
            for request in self.scheduler.idle_pool_holders(self._clock()):
                request.must_flush = True
                request.refresh()
            plan = self.scheduler.plan(self._clock(), elastic)
        if plan and self._governor and threading.current_thread() is self.thread:
            self.table.run_housekeeping(self._governor.adjust)
        return ModelStep(plan, self._clock(), self.check_gpu) if plan else None

    def _prepare_thread(self, step: ModelStep) -> None:
        runner = next(iter(step.plan.batch)).stream.runner
        if runner.has_stepped:
            return
        with self.table.lock:
            runner.has_stepped = True
            is_alone = all(r.spec is runner.spec for r in self.table.requests.values())
        if is_alone:  # or listeners in mid-speech would wait for it
            self.table.run_housekeeping(runner.prepare_thread)
            step.start_s = self._clock()

    def must_repeat(self, plan: StepPlan[Request]) -> bool:
        with self.table.lock:
            return self.scheduler.must_repeat(plan)

    def _apply(self, step: ModelStep, loop_s: float) -> StepRecord:
        end_s, progress = self._clock(), {}
        for request in step.plan.batch:
            output = step.outputs.get(request)
            if request not in step.outputs:  # the step was interrupted
                request.end()
            elif isinstance(output, WorkbenchError):
                request.end(output)
            elif output is not None:
                request.add_chunk(output)
            if backlog := request.measure_backlog():
                audio_s = output.duration_s if isinstance(output, AudioChunk) else 0.0
                progress[request] = Progress(backlog, audio_s, request in step.pauses)
            else:
                request.close_stream()  # `end` left it open, since the step was using it
        if step.shrunk_to:
            self.scheduler.shrink_batches(step.plan, step.shrunk_to, end_s)
        return self.scheduler.apply(
            step.plan, progress, step.start_s, end_s, step.is_typical, loop_s
        )

    def _wake_readers(self, plan: StepPlan[Request]) -> None:
        for request in plan.batch:
            request.finish_if_done()
            if request.chunks or not plan.spec.speaks:
                request.output_ready.notify()
        self.table.lock.notify_all()

    def run_until(self, is_done: Callable[[], object], elastic: bool | None = None) -> None:
        """Step in the calling thread, and sleep whenever there is no work."""
        table, scheduler = self.table, self.scheduler
        while not is_done():
            if self.step(elastic) is None:
                with table.lock:
                    has_chores = table.orphans or table.deferred
                    if not (is_done() or has_chores or scheduler.has_work(self._clock(), elastic)):
                        # A KV pool is freed once its holders' text has been idle, so check again.
                        table.lock.wait(IDLE_TEXT_S / 4 if scheduler.waiting else None)

    @property
    def is_stepping(self) -> bool:
        return self._step_lock.locked()

    def start(self) -> None:
        serve = partial(self._serve, elastic=False)
        self.thread = threading.Thread(target=serve, name="workbench-engine", daemon=True)
        self.workers.are_allowed = True
        self._governor = ThreadGovernor()
        self._on_stop = []
        self.thread.start()

    def close(self) -> None:
        """Abort every request, and wait for the steps that are running."""
        self.table.close()
        self.workers.join()
        if self.thread and self.thread is not threading.current_thread():
            self.thread.join()

    def close_soon(self) -> None:
        """For the garbage collector, which may interrupt a thread that holds the lock."""
        self.table.is_running = False
        with self.table.lock:
            self.table.lock.notify_all()

    def when_stopped(self, callback: Callable[[], None]) -> None:
        """Call it once no step of a closed loop is running, and do not wait for that."""
        with self.table.lock:
            if self._on_stop is not None:
                self._on_stop.append(callback)
                return
        callback()

    def _serve(self, elastic: bool) -> None:
        try:
            self.run_until(lambda: not self.table.is_running, elastic)
        except BaseException as error:
            _log.exception("The engine's loop failed")
            self.table.fail(f"The engine stopped after {type(error).__name__}: {one_line(error)}.")
        finally:
            self.table.close()
            if not elastic:
                self._stop()

    def _stop(self) -> None:
        if self._governor:
            self._governor.restore()
        self.workers.join()
        with self.table.lock:
            callbacks, self._on_stop = self._on_stop or [], None
        for callback in callbacks:
            callback()
