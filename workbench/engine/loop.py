"""The loop: plan a step, run it, apply it. It sleeps until there is work, and never polls."""

import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from workbench.audio.chunk import AudioChunk
from workbench.engine.feed import TextFeed
from workbench.engine.job import Job
from workbench.engine.pauses import Pauses
from workbench.engine.steps import Outcome, Step
from workbench.engine.workers import Workers
from workbench.errors import WorkbenchError
from workbench.models.contract import Stream
from workbench.models.memory import HeapTrimmer
from workbench.models.threads import ThreadGovernor
from workbench.scheduler.records import FinishReason, Record, StepRecord
from workbench.scheduler.scheduler import Progress, Scheduler

_RECENT_IDS = 4096

clock = time.perf_counter


class AbortResult(Enum):
    DONE = auto()
    NOT_FOUND = auto()
    NO_OP = auto()  # it ended recently


@dataclass(eq=False)
class Lease:
    """An engine closes when nothing refers to it, so a request's handle does until it has ended."""

    engine: object


class Loop:
    """`lock` guards the scheduler and the jobs. Models run and text is cut outside it."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.lock = threading.Condition()
        self.thread: threading.Thread | None = None
        self.workers = Workers(partial(self._serve, elastic=True))
        self.trimmer = HeapTrimmer()
        self._governor: ThreadGovernor | None = None
        self._step_lock = threading.Lock()
        self.jobs: dict[str, Job] = {}
        self._by_serial: dict[int, Job] = {}
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._orphans: list[Job] = []
        self._leases = weakref.WeakValueDictionary[int, Lease]()
        self._on_close: list[Callable[[], None]] = []
        self._on_stop: list[Callable[[], None]] | None = None  # None unless its thread is serving
        self._closed = False

    @property
    def is_running(self) -> bool:
        return not self._closed

    def start(self) -> None:
        serve = partial(self._serve, elastic=False)
        self.thread = threading.Thread(target=serve, name="workbench-engine", daemon=True)
        self.workers.are_allowed = True
        self._governor = ThreadGovernor()
        self._on_stop = []
        self.thread.start()

    def close(self) -> None:
        with self.lock:
            self._closed = True
            for job in list(self.jobs.values()):
                self._end(job, "aborted")
            for callback in self._on_close:
                callback()
            self.lock.notify_all()

    def join(self) -> None:
        """After `close`, wait for the steps that are running."""
        self.workers.join()
        if self.thread and self.thread is not threading.current_thread():
            self.thread.join()

    def close_soon(self) -> None:
        """For the garbage collector, which may interrupt a thread that holds the lock."""
        self._closed = True
        with self.lock:
            self.lock.notify_all()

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
        with self.lock:
            self.scheduler.journal.listeners.append(listener)
            self._on_close.append(on_close)
        try:
            yield
        finally:
            with self.lock:
                self.scheduler.journal.listeners.remove(listener)
                self._on_close.remove(on_close)

    def lease(self, job: Job, engine: object) -> Lease:
        with self.lock:
            lease = self._leases[job.request.serial] = Lease(None if job.finish_reason else engine)
            return lease

    def check_room(self, request_id: str) -> None:
        if self._closed:
            raise WorkbenchError("The engine is closed. Create a new one.")
        if request_id in self.jobs:
            raise WorkbenchError(
                f"The request id {request_id!r} is in use. Choose another, or abort that request."
            )
        self.scheduler.check_room()

    def submit(
        self,
        request_id: str,
        stream: Stream,
        feed: TextFeed,
        *,
        speed: float,
        realtime: bool,
        submitted_s: float,
        worst_bytes: int,
    ) -> Job:
        with self.lock:
            self.check_room(request_id)
            runner = stream.runner
            request = self.scheduler.add(runner.spec, runner.costs, realtime, submitted_s)
            pauses = Pauses(runner.sample_rate, runner.spec.frame_s)
            job = Job(request_id, request, stream, feed, pauses, speed, worst_bytes)
            self.jobs[request_id] = self._by_serial[request.serial] = job
            self.text_arrived(job)
            return job

    def text_arrived(self, job: Job) -> None:
        with self.lock:
            if job.finish_reason is None and not job.request.in_flight:
                self.scheduler.update(job.request, job.backlog(), clock())
                self._end_if_done(job)
                if job.request.phase:
                    self.lock.notify_all()

    def read(self, job: Job) -> AudioChunk | None:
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

    def abort(self, request_id: str) -> AbortResult:
        with self.lock:
            if job := self.jobs.get(request_id):
                self._end(job, "aborted")
                return AbortResult.DONE
            return AbortResult.NO_OP if request_id in self._recent else AbortResult.NOT_FOUND

    def end(self, job: Job, error: WorkbenchError | None = None) -> None:
        """Abort this very job, or fail it with `error`. Its id may have been reused since."""
        with self.lock:
            self._end(job, "failed" if error else "aborted", error)

    def reader_vanished(self, job: Job) -> None:
        """The garbage collector calls this, at any point of any thread, so it only leaves word."""
        job.has_reader = False
        if job.finish_reason is None:
            self._orphans.append(job)
            with self.lock:
                self.lock.notify_all()

    def _serve(self, elastic: bool) -> None:
        try:
            while not self._closed:
                self.advance(lambda: self._closed, elastic)
        finally:  # after a fault of the loop's own, readers must not wait for ever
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
                    self.lock.wait()

    def block(self, job: Job, until: Callable[[], bool]) -> None:
        """Wait for news of a job, and do the stepping if no thread does. Ctrl-C aborts it."""
        try:
            while self.thread is None and not until():
                self.advance(until)
            job.changed.wait(until)
        except KeyboardInterrupt:
            self.end(job)
            raise

    def step(self, elastic: bool | None = None) -> StepRecord | None:
        with self._step_lock:  # batched models have a single stream of steps
            return self._step(elastic)

    def _step(self, elastic: bool | None) -> StepRecord | None:
        with self.lock:
            while self._orphans:
                self._end_if_done(self._orphans.pop())
            plan = self.scheduler.plan(clock(), elastic)
            if plan is None:
                return None
            jobs = [self._by_serial[request.serial] for request in plan.batch]
        if self._governor and threading.current_thread() is self.thread:
            self._governor.adjust()
        step, start_s = Step(plan, jobs), clock()
        outcomes: dict[Job, Outcome] = {}
        try:
            outcomes = step.run()
        finally:  # Ctrl-C can land here when the caller's thread does the stepping
            record = self._apply(step, outcomes, start_s)
        self.trimmer.after_step(record.end_s)
        return record

    def _apply(self, step: Step, outcomes: dict[Job, Outcome], start_s: float) -> StepRecord:
        plan, jobs = step.plan, step.jobs
        with self.lock:
            end_s, progress = clock(), {}
            for job in jobs:
                outcome = outcomes.get(job)
                if job not in outcomes:
                    self._end(job, "aborted")
                elif isinstance(outcome, WorkbenchError):
                    self._end(job, "failed", outcome)
                if job.finish_reason is not None:
                    job.stream.close()  # put off by `_end`, since the step was using it
                elif isinstance(outcome, AudioChunk) and len(outcome.samples):
                    job.chunks.append(outcome)
                    job.unread_bytes += outcome.samples.nbytes
                    progress[job.request] = Progress(job.backlog(), outcome.duration_s)
                else:
                    progress[job.request] = Progress(job.backlog())
            if step.shrunk_to:
                self.scheduler.shrink_batches(plan, step.shrunk_to, end_s)
            record = self.scheduler.apply(plan, progress, start_s, end_s, step.is_typical)
            for job in jobs:
                self._end_if_done(job)
                if job.chunks or not plan.spec.speaks:
                    job.changed.fire()
            self.lock.notify_all()
            return record

    def _end_if_done(self, job: Job) -> None:
        if job.text_ended and job.request.phase is None:
            self._end(
                job, "length" if job.stream.is_cut_short or job.stream.has_run_on else "finished"
            )
        elif not job.has_reader and (job.request.is_paused or not job.request.spec.speaks):
            self._end(job, "aborted")  # it would wait for ever, or write for nobody

    def _end(self, job: Job, reason: FinishReason, error: WorkbenchError | None = None) -> None:
        """The one way out, for a finish, an abort, a lost reader and a failure alike."""
        if job.finish_reason is not None:
            return
        self.scheduler.remove(job.request, reason, clock())
        del self.jobs[job.id], self._by_serial[job.request.serial]
        self._recent.pop(job.id, None)
        self._recent[job.id] = None
        if len(self._recent) > _RECENT_IDS:
            self._recent.popitem(last=False)
        if not job.request.in_flight:
            job.stream.close()
        if reason == "aborted":
            job.chunks.clear()
        job.error, job.finish_reason = error, reason
        if job.stop_text:
            job.stop_text()
        job.feed.room.fire()
        job.changed.fire()
        if job.source:
            self._end(job.source, "aborted")
        self.lock.notify_all()  # others may be waiting for its room
        if lease := self._leases.pop(job.request.serial, None):
            lease.engine = None
