"""Copies a recorder's history to disk once a second, from a thread of its own."""

import logging
import math
import os
import sqlite3
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from workbench.engine.history import pruning
from workbench.engine.history.blocks import Block
from workbench.engine.history.recorder import KEPT_REQUESTS, Recorder
from workbench.engine.history.store import AROUND_S, FILE_NAME, Store, default_folder
from workbench.engine.timeline import Summary, Timeline
from workbench.errors import WorkbenchError, one_line
from workbench.files import as_path
from workbench.sizes import MIB, parse_amount

_log = logging.getLogger(__name__)
MAX_BYTES, _LEAST_BYTES = 256 * MIB, 4 * MIB
WRITE_S, RETRY_S, _TIDY_S = 1.0, 30.0, 60.0
_SETTLED_S, _UNREAD_S = 2.0, 600.0  # how long after its end a request may change
_REWRITE_SHARE = 0.05  # of a request's age, between two writes, so that a long one costs no more
_WAITING_BLOCKS = 120
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_starting = threading.Lock()


def check_size(given: object) -> int:
    if given is None:
        return MAX_BYTES
    size = parse_amount(given, "history size")
    if isinstance(size, float) or size < _LEAST_BYTES:
        raise WorkbenchError(f"Bad history size {given!r}. Give at least 4MiB, such as 1GiB.")
    return size


@contextmanager
def recording_to_disk(
    recorder: Recorder,
    folder: str | os.PathLike[str] | None = None,
    max_bytes: int | str | None = None,
    keeps_text: bool = False,
) -> Iterator[None]:
    """Trouble with the disk is logged, never raised. Servers of one engine share its writer."""
    place = default_folder() if folder is None else as_path(folder, "The history's folder")
    asked = place.absolute() / FILE_NAME, check_size(max_bytes), keeps_text
    with _starting:
        writer = recorder.writer if isinstance(recorder.writer, _Writer) else None
        writer = writer or _Writer(recorder, *asked)
        if writer.keeps_text != keeps_text or (folder is not None and writer.path != asked[0]):
            raise WorkbenchError(
                "Another server records this engine's history with other options. "
                "Give both the same, or close that one."
            )
        writer.users += 1
    try:
        yield
    finally:
        with _starting:
            writer.users -= 1
            if not writer.users:
                writer.close()


@dataclass(slots=True)
class _Watched:
    """A request whose row may still change."""

    timeline: Timeline
    version: object = None  # as it was last written
    written_s: float = -math.inf


class _Writer:
    def __init__(self, recorder: Recorder, path: Path, max_bytes: int, keeps_text: bool) -> None:
        self._recorder, self.path, self._max_bytes = recorder, path, max_bytes
        self.keeps_text, self.users, self.problem = keeps_text, 0, ""
        self._lock, self._is_closing = threading.Lock(), threading.Event()
        self._store: Store | None = None
        self._session, self._setup = 0, recorder.setup() or {}
        self._retry_s = self._tidy_s = self._keep_until_s = -math.inf
        self._watched: dict[int, _Watched] = {}
        self._unwritten: OrderedDict[int, tuple[Summary, Timeline]] = OrderedDict()
        self._blocks: deque[Block] = deque()
        self._new: deque[Timeline] = deque(maxlen=4 * KEPT_REQUESTS)
        recorder.set_writer(self)
        self._thread = threading.Thread(target=self._serve, name="workbench-history", daemon=True)
        self._thread.start()

    def add(self, new: Timeline | Block) -> None:
        """The engine's loop calls this, so it only queues."""
        if isinstance(new, Block):
            self._blocks.append(new)
        else:
            self._new.append(new)

    def close(self) -> None:
        self._recorder.set_writer(None)
        self._is_closing.set()
        if self._thread is not threading.current_thread():  # the garbage collector may call this
            self._thread.join(10)

    def _serve(self) -> None:
        self.flush()
        while not self._is_closing.wait(WRITE_S):
            self.flush(is_urgent=False)
        self.flush()
        with self._lock:
            self._close_store()

    def flush(self, is_urgent: bool = True) -> bool:
        """Write what has changed. False if the disk does not have it."""
        with self._lock:
            self._unwritten.update((s.serial, (s, t)) for s, t in self._take_changes(is_urgent))
            while self.problem and len(self._unwritten) > KEPT_REQUESTS:
                self._unwritten.popitem(last=False)
            while self.problem and len(self._blocks) > _WAITING_BLOCKS:
                self._blocks.popleft()
            if time.monotonic() < self._retry_s:
                return False
            try:
                self._write([*self._unwritten.values()])
            except (sqlite3.Error, OSError, WorkbenchError) as error:
                self._stop_for_now(error)
                return False
            if self.problem:
                _log.warning("The history is being written to disk again.")
            self.problem = ""
            return True

    def _take_changes(self, is_urgent: bool) -> list[tuple[Summary, Timeline]]:
        recorder, changed = self._recorder, []
        with recorder.table.lock:
            recorder.close_block()
            while self._new:
                timeline = self._new.popleft()
                self._watched[timeline.serial] = _Watched(timeline)
            now_s = recorder.table.clock()
            for serial, watched in list(self._watched.items()):
                t, is_due = watched.timeline, is_urgent or watched.timeline.reason is not None
                version = len(t.reads), t.reason, t.id, t.error, t.chars
                is_due = is_due or now_s - watched.written_s > _REWRITE_SHARE * (
                    now_s - t.submitted_s
                )
                if is_due and (t.reason is None or version != watched.version):
                    watched.version, watched.written_s = version, now_s
                    changed.append(t.copy())
                elif t.reason and now_s - t.until_s(now_s) > _settling_s(t):
                    del self._watched[serial]
        return [(each.summary(now_s, recorder.session), each) for each in changed]

    def _write(self, requests: list[tuple[Summary, Timeline]]) -> None:
        if self._store and not (requests or self._blocks or time.monotonic() >= self._tidy_s):
            return
        if self._store and not self.path.exists():  # the owner has deleted it
            self._close_store()
        store = self._store = self._store or Store.for_writing(self.path)
        now, now_s = self._recorder.now, self._recorder.table.clock()
        with store.connection:
            if time.monotonic() >= self._tidy_s:
                self._tidy_s = time.monotonic() + _TIDY_S
                self._tidy(store, now)
            store.add_requests(self._session, requests)
            troubled = [timeline for summary, timeline in requests if summary.trouble]
            if troubled:
                until_s = max(each.until_s(now_s) for each in troubled)
                store.keep_blocks(self._session, min(t.submitted_s for t in troubled), until_s)
                self._keep_until_s = max(self._keep_until_s, until_s + AROUND_S)
            for block in (blocks := self._blocks.copy()):
                store.add_block(self._session, block, now, block.end_s <= self._keep_until_s)
        self._unwritten.clear()  # only now, since a failed write is rolled back
        for _ in blocks:
            self._blocks.popleft()
        pruning.shrink(store.connection, self._max_bytes)

    def _tidy(self, store: Store, now: float) -> None:
        store.end_cut_off_requests()
        pruning.delete_expired(store.connection, now)
        self._setup = self._recorder.setup() or self._setup
        self._session = store.set_session(self._recorder.session, self._setup, now)

    def _close_store(self) -> None:
        if self._store:
            self._store.close()
        self._store, self._tidy_s = None, -math.inf

    def _stop_for_now(self, error: Exception) -> None:
        self._close_store()
        self._retry_s, note = time.monotonic() + RETRY_S, f"It is tried again every {RETRY_S:g} s"
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED and self._set_aside():
            self._retry_s, note = -math.inf, "That file has been renamed, and a new one is begun"
        if not self.problem:
            self.problem = (
                f"The history cannot be written to {str(self.path)!r}: {one_line(error)}. "
                f"Speech goes on. {note}."
            )
            _log.warning("%s", self.problem)

    def _set_aside(self) -> bool:
        try:
            self.path.rename(self.path.with_name(f"damaged-{int(time.time())}.sqlite"))
        except OSError:
            return False
        return True


def _settling_s(timeline: Timeline) -> float:
    return _SETTLED_S if timeline.is_all_read else _UNREAD_S
