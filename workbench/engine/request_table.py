"""An engine's unfinished requests, the lock that guards them, and whether the engine runs."""

import logging
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeVar

from workbench.clock import Clock, clock
from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.scheduler.playback import Playback
from workbench.scheduler.records import FinishReason, Interruption, Journal, Record

_log = logging.getLogger(__name__)
_REPORT_S = 1.0  # long enough for every live view to have taken a frame
_RECENT_IDS = 4096
_LEAST_LOAD_S = 0.005


class AbortResult(Enum):
    DONE = auto()
    NOT_FOUND = auto()
    NO_OP = auto()  # it ended recently


class _Request(Protocol):
    id: str

    def end(self) -> None: ...
    def tell_readers(self, reason: FinishReason, error: WorkbenchError | None) -> None: ...
    def forget_threads(self) -> None: ...


_R = TypeVar("_R", bound=_Request)


class RequestTable(Generic[_R]):
    def __init__(self, journal: Journal, clock: Clock = clock) -> None:
        self.lock = threading.Condition()
        self.journal, self.clock = journal, clock
        self.requests: dict[str, _R] = {}
        self.orphans: list[_R] = []  # requests whose readers have just been garbage collected
        self.deferred: list[Callable[[], None]] = []  # for whoever steps an engine with no thread
        self.is_running = True
        self.failure: str | None = None  # why it stopped, if nobody closed it
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._reported: OrderedDict[int, tuple[float, Playback]] = OrderedDict()  # oldest first
        self._on_close: list[Callable[[], None]] = []
        self._logged_errors: set[type[Exception]] = set()
        _tables.add(self)

    def check_not_failed(self) -> None:
        if self.failure:
            raise FaultError(self.failure)

    def check_can_add(self, request_id: str) -> None:
        self.check_not_failed()
        if not self.is_running:
            raise WorkbenchError("The engine is closed. Create a new one.")
        if request_id in self.requests:
            raise WorkbenchError(
                f"The request id {request_id!r} is in use. Choose another, or abort that request."
            )

    def add(self, request: _R) -> None:
        self.requests[request.id] = request

    def remove(self, request: _R) -> None:
        del self.requests[request.id]
        self._recent.pop(request.id, None)
        self._recent[request.id] = None
        if len(self._recent) > _RECENT_IDS:
            self._recent.popitem(last=False)

    def note_report(self, serial: int, playback: Playback) -> None:
        """That request's player has just given its position."""
        self._reported.pop(serial, None)
        self._reported[serial] = (now_s := self.clock()), playback
        while next(iter(self._reported.values()))[0] < now_s - _REPORT_S:
            self._reported.popitem(last=False)

    def reported_dry_at_s(self) -> dict[int, float]:
        """When each player that has lately given its position will run dry, by serial."""
        with self.lock:
            since_s, reports = self.clock() - _REPORT_S, self._reported.items()
            return {serial: own.dry_at_s for serial, (at_s, own) in reports if at_s >= since_s}

    def abort(self, request_id: str) -> AbortResult:
        with self.lock:
            if request := self.requests.get(request_id):
                request.end()
                return AbortResult.DONE
            return AbortResult.NO_OP if request_id in self._recent else AbortResult.NOT_FOUND

    def close(self) -> None:
        with self.lock:
            self.is_running = False
            for request in list(self.requests.values()):
                request.end()
            for callback in self._on_close:
                callback()
            self.lock.notify_all()

    def fail(self, failure: str) -> None:
        """Stop after a fault. The state may be corrupt, so it only tells the readers."""
        with self.lock:
            self.is_running, self.failure = False, self.failure or failure
            requests = list(self.requests.values())
            self.requests.clear()
            for request in requests:
                request.tell_readers("failed", FaultError(self.failure))
            self.lock.notify_all()

    def fail_in_fork(self) -> None:
        """The child has none of the engine's threads, and one of them may have held any lock."""
        self.lock = threading.Condition()
        for request in self.requests.values():
            request.forget_threads()
        self.fail(
            "This engine was created before the process forked, and its threads did not come "
            "along. Create the Engine in the child, or start processes with the `spawn` method."
        )

    def listen(
        self, listener: Callable[[Record], None], on_close: Callable[[], None]
    ) -> Callable[[Record], None]:
        """Gives the function that it has added to the journal's listeners."""

        def listen(record: Record) -> None:
            self.run_housekeeping(lambda: listener(record))

        with self.lock:
            self.journal.listeners.append(listen)
            self._on_close.append(on_close)
        return listen

    @contextmanager
    def listening(
        self, listener: Callable[[Record], None], on_close: Callable[[], None]
    ) -> Iterator[None]:
        listen = self.listen(listener, on_close)
        try:
            yield
        finally:
            with self.lock:
                self.journal.listeners.remove(listen)
                self._on_close.remove(on_close)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Record the block as a load or a bake."""
        start_s = self.clock()
        try:
            yield
        finally:
            with self.lock:
                if (end_s := self.clock()) - start_s >= _LEAST_LOAD_S:
                    self.journal.append(Interruption("loading", start_s, end_s))

    def run_housekeeping(self, task: Callable[[], None]) -> None:
        """Speech goes on if the task fails, as reading /proc does when file handles run out."""
        try:
            task()
        except Exception as error:
            if type(error) not in self._logged_errors:
                self._logged_errors.add(type(error))
                _log.warning("The engine's housekeeping was skipped: %s.", one_line(error))


_tables: weakref.WeakSet[RequestTable[Any]] = weakref.WeakSet()


def _fail_all_in_fork() -> None:
    for table in list(_tables):
        table.fail_in_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_fail_all_in_fork)
