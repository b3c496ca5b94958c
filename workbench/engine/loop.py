"""The loop: plan a step, run it, apply it. It sleeps until there is work."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from workbench.audio.chunk import AudioChunk
from workbench.clock import clock
from workbench.engine.failures import as_failure
from workbench.engine.feed import TextFeed
from workbench.engine.local_job import LocalJob
from workbench.engine.orders import Order
from workbench.engine.roster import Roster
from workbench.engine.steps import Outcome, Step
from workbench.engine.workers import Workers
from workbench.errors import WorkbenchError, one_line
from workbench.models.contract import Stream
from workbench.models.runtime.memory import HeapTrimmer
from workbench.models.runtime.threads import ThreadGovernor
from workbench.scheduler.records import FinishReason, Journal, Record, StepRecord
from workbench.scheduler.scheduler import Progress, Scheduler
from workbench.scheduler.work import IDLE_TEXT_S, Backlog

_log = logging.getLogger(__name__)


class Loop(Roster[LocalJob]):
    """`lock` guards the scheduler and the jobs. Models run and text is cut outside it."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self.scheduler = scheduler
        self.thread: threading.Thread | None = None
        self.workers = Workers(partial(self._serve, elastic=True))
        self.trimmer = HeapTrimmer()
        self._governor: ThreadGovernor | None = None
        self._logged_errors: set[type[Exception]] = set()
        self._step_lock = threading.Lock()
        self._orphans: list[LocalJob] = []
        self._on_stop: list[Callable[[], None]] | None = None  # None unless its thread is serving

    @property
    def journal(self) -> Journal:
        return self.scheduler.journal

    def next_serial(self) -> int:
        return next(self.scheduler.serials)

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

    def join(self) -> None:
        """After `close`, wait for the steps that are running."""
        self.workers.join()
        if self.thread and self.thread is not threading.current_thread():
            self.thread.join()

    def when_stopped(self, callback: Callable[[], None]) -> None:
        """Call it once no step of a closed loop is running, and do not wait for that."""
        with self.lock:
            if self._on_stop is not None:
                self._on_stop.append(callback)
                return
        callback()

    @contextmanager
    def listening(
        self, listener: Callable[[Record], None], on_close: Callable[[], None]
    ) -> Iterator[None]:
        def listen(record: Record) -> None:
            self._run_housekeeping(partial(listener, record))

        with super().listening(listen, on_close):
            yield

    def check_room(self, request_id: str) -> None:
        super().check_room(request_id)
        self.scheduler.check_room()

    def submit(
        self, order: Order, stream: Stream, feed: TextFeed, speed: float, worst_bytes: int
    ) -> LocalJob:
        with self.lock:
            self.check_room(order.id)
            runner = stream.runner
            request = self.scheduler.add(
                runner.spec, runner.costs, order.realtime, order.submitted_s, order.serial
            )
            job = LocalJob(self, order.id, request, stream, feed, speed, worst_bytes)
            self.enrol(job)
            self.text_arrived(job)
            return job

    def text_arrived(self, job: LocalJob) -> None:
        with self.lock:
            if not job.request.in_flight and (backlog := self._backlog(job)):
                self.scheduler.update(job.request, backlog, clock())
                self._end_if_done(job)
                if job.request.phase:
                    self.lock.notify_all()

    def read(self, job: LocalJob) -> AudioChunk | None:
        """The next chunk, if one is ready."""
        with self.lock:
            if not job.chunks:
                return None
            chunk = job.chunks.popleft()
            job.unread_bytes -= chunk.samples.nbytes
            if job.request.is_paused or self.scheduler.waiting:
                self.lock.notify_all()
            self.scheduler.read(job.request, chunk.duration_s, chunk.samples.nbytes, clock())
            return chunk

    def adopt_orphan(self, job: LocalJob) -> None:
        self._orphans.append(job)
        with self.lock:
            self.lock.notify_all()

    def _serve(self, elastic: bool) -> None:
        try:
            while not self._closed:
                self.advance(lambda: self._closed, elastic)
        except BaseException as error:
            _log.exception("The engine's loop failed")
            self.fail(f"The engine stopped after {type(error).__name__}: {one_line(error)}.")
        finally:
            self.close()
            if not elastic:
                self._stop()

    def _stop(self) -> None:
        if self._governor:
            self._governor.restore()
        self.workers.join()
        with self.lock:
            callbacks, self._on_stop = self._on_stop or [], None
        for callback in callbacks:
            callback()

    def advance(self, until: Callable[[], object], elastic: bool | None = None) -> None:
        """Run a step. If there is none, sleep until there may be one, or `until` holds."""
        if (self._step(True) if elastic else self.step(elastic)) is None:
            with self.lock:
                if not (until() or self._orphans or self.scheduler.has_work(clock(), elastic)):
                    # Those who wait for a pool get it when its holders' text has been idle.
                    self.lock.wait(IDLE_TEXT_S / 4 if self.scheduler.waiting else None)

    def step(self, elastic: bool | None = None) -> StepRecord | None:
        with self._step_lock:  # batched models have a single stream of steps
            return self._step(elastic)

    def _step(self, elastic: bool | None) -> StepRecord | None:
        with self.lock:
            while self._orphans:
                self._end_if_done(self._orphans.pop())
            if self._closed:
                return None
            for request in self.scheduler.idle_pool_holders(clock()):
                job = self.by_serial[request.serial]
                job.must_flush = True
                self.text_arrived(job)
            plan = self.scheduler.plan(clock(), elastic)
            if plan is None:
                return None
            jobs = [self.by_serial[request.serial] for request in plan.batch]
        if self._governor and threading.current_thread() is self.thread:
            self._run_housekeeping(self._governor.adjust)
        step, start_s = Step(plan, jobs), clock()
        outcomes: dict[LocalJob, Outcome] = {}
        try:
            outcomes = step.run()
        finally:  # Ctrl-C can land here when the caller's thread does the stepping
            record = self._apply(step, outcomes, start_s)
        self._run_housekeeping(partial(self.trimmer.after_step, record.end_s))
        return record

    def _run_housekeeping(self, task: Callable[[], None]) -> None:
        """Speech goes on if it fails, as reading /proc does when file handles run out."""
        try:
            task()
        except Exception as error:
            if type(error) not in self._logged_errors:
                self._logged_errors.add(type(error))
                _log.warning("The engine's housekeeping was skipped: %s.", one_line(error))

    def _apply(self, step: Step, outcomes: dict[LocalJob, Outcome], start_s: float) -> StepRecord:
        plan, jobs = step.plan, step.jobs
        with self.lock:
            end_s, progress = clock(), {}
            for job in jobs:
                outcome = outcomes.get(job)
                if job not in outcomes:
                    self.end(job, "aborted")
                elif isinstance(outcome, WorkbenchError):
                    self.end(job, "failed", outcome)
                elif isinstance(outcome, AudioChunk) and len(outcome.samples):
                    job.keep(outcome)
                if backlog := self._backlog(job):
                    audio_s = outcome.duration_s if isinstance(outcome, AudioChunk) else 0.0
                    progress[job.request] = Progress(backlog, audio_s)
                else:
                    job.stream.close()  # put off by `end`, since the step was using it
            if step.shrunk_to:
                self.scheduler.shrink_batches(plan, step.shrunk_to, end_s)
            record = self.scheduler.apply(plan, progress, start_s, end_s, step.is_typical)
            for job in jobs:
                self._end_if_done(job)
                if job.chunks or not plan.spec.speaks:
                    job.changed.fire()
            self.lock.notify_all()
            return record

    def _backlog(self, job: LocalJob) -> Backlog | None:
        """None if it has ended. A model's code runs here too, and may fail it."""
        try:
            return None if job.finish_reason else job.backlog()
        except Exception as error:
            job.end(as_failure(error, "the text front end"))
            return None

    def _end_if_done(self, job: LocalJob) -> None:
        if job.text_ended and job.request.phase is None:
            self.end(
                job, "length" if job.stream.is_cut_short or job.stream.has_run_on else "finished"
            )
        elif not job.has_reader and (job.request.is_paused or not job.request.spec.speaks):
            self.end(job, "aborted")  # it would wait for ever, or write for nobody

    def _release(self, job: LocalJob, reason: FinishReason) -> None:
        self.scheduler.remove(job.request, reason, clock())
        if not job.request.in_flight:
            job.stream.close()
        self.lock.notify_all()  # others may be waiting for its room
