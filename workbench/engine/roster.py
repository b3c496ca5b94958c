"""An engine's unfinished requests, and those who listen to their records."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from workbench.engine.job import Job
from workbench.engine.signals import Signal
from workbench.errors import FaultError, WorkbenchError
from workbench.scheduler.records import FinishReason, Journal, Record

_RECENT_IDS = 4096

JobT = TypeVar("JobT", bound=Job)


class AbortResult(Enum):
    DONE = auto()
    NOT_FOUND = auto()
    NO_OP = auto()  # it ended recently


class Roster(ABC, Generic[JobT]):
    def __init__(self) -> None:
        self.lock = threading.Condition()
        self.jobs: dict[str, JobT] = {}
        self.by_serial: dict[int, JobT] = {}
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._on_close: list[Callable[[], None]] = []
        self._closed = False
        self.failure: str | None = None  # why it stopped, if nobody closed it
        _rosters.add(self)

    @property
    @abstractmethod
    def journal(self) -> Journal: ...

    @abstractmethod
    def next_serial(self) -> int: ...

    @abstractmethod
    def _release(self, job: JobT, reason: FinishReason) -> None:
        """Give back all that it holds, and record its departure."""

    @property
    def is_running(self) -> bool:
        return not self._closed

    def close(self) -> None:
        with self.lock:
            self._closed = True
            for job in list(self.jobs.values()):
                self.end(job, "aborted")
            for callback in self._on_close:
                callback()
            self.lock.notify_all()

    def fail(self, failure: str) -> None:
        """Stop after a fault. The state may be corrupt, so requests are told, but not released."""
        with self.lock:
            self._closed, self.failure = True, self.failure or failure
            jobs = list(self.jobs.values())
            self.jobs.clear()
            for job in jobs:
                job.settle("failed", FaultError(self.failure))
            self.lock.notify_all()

    def fail_in_fork(self) -> None:
        """The child has none of the engine's threads, and one of them may have held any lock."""
        self.lock = threading.Condition()
        for job in self.jobs.values():
            job.changed, job.room, job.stop_text, job.source = Signal(), Signal(), None, None
        self.fail(
            "This engine was created before the process forked, and its threads did not come "
            "along. Create the Engine in the child, or start processes with the `spawn` method."
        )

    def check_not_failed(self) -> None:
        if self.failure:
            raise FaultError(self.failure)

    def close_soon(self) -> None:
        """For the garbage collector, which may interrupt a thread that holds the lock."""
        self._closed = True
        with self.lock:
            self.lock.notify_all()

    @contextmanager
    def listening(
        self, listener: Callable[[Record], None], on_close: Callable[[], None]
    ) -> Iterator[None]:
        with self.lock:
            self.journal.listeners.append(listener)
            self._on_close.append(on_close)
        try:
            yield
        finally:
            with self.lock:
                self.journal.listeners.remove(listener)
                self._on_close.remove(on_close)

    def check_room(self, request_id: str) -> None:
        self.check_not_failed()
        if self._closed:
            raise WorkbenchError("The engine is closed. Create a new one.")
        if request_id in self.jobs:
            raise WorkbenchError(
                f"The request id {request_id!r} is in use. Choose another, or abort that request."
            )

    def enrol(self, job: JobT) -> None:
        self.jobs[job.id] = self.by_serial[job.serial] = job

    def strike(self, job: JobT) -> None:
        del self.jobs[job.id], self.by_serial[job.serial]

    def abort(self, request_id: str) -> AbortResult:
        with self.lock:
            if job := self.jobs.get(request_id):
                self.end(job, "aborted")
                return AbortResult.DONE
            return AbortResult.NO_OP if request_id in self._recent else AbortResult.NOT_FOUND

    def end(self, job: JobT, reason: FinishReason, error: WorkbenchError | None = None) -> None:
        """The one way out, for a finish, an abort, a lost reader and a failure alike."""
        with self.lock:
            if job.finish_reason is not None:
                return
            self.strike(job)
            self._recent.pop(job.id, None)
            self._recent[job.id] = None
            if len(self._recent) > _RECENT_IDS:
                self._recent.popitem(last=False)
            self._release(job, reason)
            job.settle(reason, error)


_rosters: weakref.WeakSet[Roster[Any]] = weakref.WeakSet()


def _fail_all_in_fork() -> None:
    for roster in list(_rosters):
        roster.fail_in_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_fail_all_in_fork)
