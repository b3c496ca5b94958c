"""Finds requests and windows in a history, whether that is in an engine's memory or on disk."""

import json
import os
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from workbench.engine.history.recorder import KEPT_STEP_BYTES, Recorder
from workbench.engine.history.store import (
    AROUND_S,
    FILE_NAME,
    Session,
    Store,
    default_folder,
    storable,
)
from workbench.engine.timeline import Summary, Timeline
from workbench.errors import WorkbenchError, one_line
from workbench.files import as_path
from workbench.lab.archive import MAX_RUNS
from workbench.lab.history.overview import OVERVIEW_COLUMNS, to_buckets
from workbench.lab.history.runs import to_run
from workbench.lab.history.times import When, to_window
from workbench.lab.results import HistoryResult
from workbench.lab.why.explanation import Explanation, explain

if TYPE_CHECKING:
    from workbench.engine.engine import Engine

MOST_REQUESTS, _MOST_FOUND, _MOST_BUCKETS = 50_000, 1000, 2000
_MOST_STEP_BYTES = 1.5 * KEPT_STEP_BYTES
_NEAR_S = 5.0  # enough to know how long steps usually take
_HAS_TAG = "EXISTS (SELECT 1 FROM json_each(tags) WHERE ? IN (key, key || '=' || value))"
_WORST_FIRST = "trouble = '', trouble != 'failed', wait_s DESC"


@dataclass(frozen=True, slots=True)
class _Window:
    """An open store, and the part of it that was asked for."""

    store: Store
    sessions: dict[int, Session]
    since: float
    until: float

    def where(self) -> tuple[str, list[object]]:
        """The requests that were there at some time in it."""
        longest_s = max((each.longest_s for each in self.sessions.values()), default=0.0)
        clause = (
            "at BETWEEN ? AND ? AND until >= ? AND +session IN (SELECT value FROM json_each(?))"
        )
        return clause, [
            self.since - longest_s,
            self.until,
            self.since,
            json.dumps([*self.sessions]),
        ]


class History:
    """Each call reads afresh, and blocks. Any thread may call."""

    def __init__(self, source: Recorder | Path) -> None:
        self._source = source

    @classmethod
    def of(cls, engine: "Engine") -> Self:
        """With the engine's own requests come those of earlier servers, if it records to disk."""
        return cls(engine.recorder)

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None) -> Self:
        """All that servers have recorded in a folder."""
        place = default_folder() if folder is None else as_path(folder, "The history's folder")
        path = place if os.path.isfile(place) else place / FILE_NAME
        if not os.path.isfile(path):
            raise WorkbenchError(
                f"No history has been recorded in {str(place)!r}. A server writes one as it "
                "speaks. Give the folder that the server has, or a .wbrun file."
            )
        return cls(path)

    @property
    def now(self) -> float:
        return self._source.now if isinstance(self._source, Recorder) else time.time()

    @contextmanager
    def _reading(
        self, since: When, until: When, *, in_memory: bool = False, has_steps: bool = False
    ) -> Iterator[_Window]:
        start, end = to_window(since, until, self.now)
        source = self._source
        writer = source.writer if isinstance(source, Recorder) and not in_memory else None
        place = writer.path if writer and writer.flush() else source
        try:
            if isinstance(place, Path):
                store = Store.for_reading(place)
            else:
                store = _copy_to_store(place, start, end, has_steps)
            with closing(store):
                store.connection.execute("BEGIN")  # so that all its reads agree
                yield _Window(store, self._own(store.sessions()), start, end)
        except (sqlite3.Error, zlib.error) as error:
            raise WorkbenchError(
                f"The history in {str(place)!r} cannot be read: {one_line(error)}."
            ) from None

    def _own(self, sessions: dict[int, Session]) -> dict[int, Session]:
        """Without other servers that are running in the same folder beside this engine."""
        if not isinstance(recorder := self._source, Recorder):
            return sessions
        return {
            number: each
            for number, each in sessions.items()
            if each.name == recorder.session or each.seen <= recorder.began or not each.is_alive
        }

    def find(
        self,
        request_id: str | None = None,
        serial: int | None = None,
        tag: str | None = None,
        since: When = None,
        until: When = None,
        worst: bool = False,
        limit: int = 50,
    ) -> list[Summary]:
        """The newest first, or the worst. `serial` is this engine's, and `tag` is `name=value` or
        a name."""
        recorder = self._source if isinstance(self._source, Recorder) else None
        if serial is not None and recorder and (found := recorder.summary(serial)):
            return [found]
        with self._reading(since, until) as window:
            where, values = window.where()
            if request_id is not None:
                where, values = f"id = ? AND +{where}", [storable(request_id), *values]
            if serial is not None:
                where += (
                    " AND serial = ? AND session = (SELECT number FROM sessions WHERE name = ?)"
                )
                values += [serial, recorder and recorder.session]
            if tag is not None:
                where += f" AND {_HAS_TAG}"
                values.append(storable(tag.strip()))
            where += f" ORDER BY {_WORST_FIRST if worst else 'at DESC'} LIMIT ?"
            values.append(min(max(0, limit), _MOST_FOUND))
            return window.store.summaries(where, values, window.sessions)

    def overview(self, since: When, until: When = None, buckets: int = 120) -> dict[str, Any]:
        """Load, first audio and trouble, in equal parts of a window."""
        with self._reading(since or "1h", until or self.now) as window:
            where, values = window.where()
            query = f"SELECT {OVERVIEW_COLUMNS} FROM requests WHERE at >= ? AND {where}"
            rows = window.store.connection.execute(query, [window.since, *values]).fetchall()
        seen = (window.sessions[number].setup for number in {row[0] for row in rows})
        bases = {(each["simulated"] or {}).get("basis", "measured") for each in seen}
        writer = self._source.writer if isinstance(self._source, Recorder) else None
        return to_buckets(rows, window.since, window.until, min(max(1, buckets), _MOST_BUCKETS)) | {
            "basis": " and ".join(sorted(bases)) or "measured",
            "problem": writer.problem if writer else "",
        }

    def result(self, since: When = None, until: When = None) -> HistoryResult:
        """With no `since`, an engine gives what it has in memory."""
        with self._reading(since, until, in_memory=since is None, has_steps=True) as window:
            return _to_result(window)

    def near(self, since: float, until: float, margin_s: float) -> HistoryResult:
        """A window with a margin on each side, whose steps are the first to be left out."""
        with self._reading(since - margin_s, until + margin_s, has_steps=True) as window:
            return _to_result(window, margin_s)

    def around(self, summary: Summary, margin_s: float = AROUND_S) -> HistoryResult:
        """The request's own server, from half a minute before it until half a minute after."""
        since, until = summary.at - margin_s, summary.until + margin_s
        recorder = self._source if isinstance(self._source, Recorder) else None
        is_recent = bool(
            recorder and recorder.session == summary.session and recorder.forgot_until < since
        )
        with self._reading(since, until, in_memory=is_recent, has_steps=True) as window:
            own = {n: each for n, each in window.sessions.items() if each.name == summary.session}
            return _to_result(_Window(window.store, own, since, until), margin_s)

    def explain(self, summary: Summary, names_others: bool = True) -> Explanation:
        """Without `names_others`, it does not say whose steps the request waited for."""
        for run in self.around(summary, _NEAR_S).runs:
            for request in run.everyone:
                if request.serial == summary.serial:
                    return explain(run, request, names_others)
        raise WorkbenchError(f"The request {summary.id[:256]!r} is no longer in the history.")


def _copy_to_store(recorder: Recorder, since: float, until: float, has_steps: bool) -> Store:
    """So that one set of queries serves memory and disk."""
    store, timelines, now_s = Store.in_memory(), recorder.timelines(), recorder.table.clock()
    chosen = [
        t
        for t in timelines
        if t.submitted_s <= until - t.epoch_s and t.until_s(now_s) >= since - t.epoch_s
    ]
    with store.connection:
        session = store.set_session(recorder.session, recorder.setup() or {}, recorder.now)
        store.add_requests(session, [(t.summary(now_s, recorder.session), t) for t in chosen])
        if chosen and has_steps:
            start_s = min(t.submitted_s for t in chosen)
            end_s = max(t.until_s(now_s) for t in chosen)
            for block in recorder.blocks():
                if block.end_s >= start_s and block.start_s <= end_s:
                    store.add_block(session, block, recorder.now)
    return store


def _to_result(window: _Window, margin_s: float = 0.0) -> HistoryResult:
    """A run for each start of an engine, and for each time that the machine's clock jumped."""
    store, (where, values) = window.store, window.where()
    where += f" ORDER BY at DESC, abs(serial) DESC LIMIT {MOST_REQUESTS + 1}"
    found = store.timelines(where, values, window.sessions)
    groups: dict[tuple[str, float], list[Timeline]] = defaultdict(list)
    for summary, timeline in reversed(found[:MOST_REQUESTS]):
        groups[summary.session, timeline.epoch_s].append(timeline)
    sessions = {each.name: each for each in window.sessions.values()}
    runs, room_bytes = [], _MOST_STEP_BYTES
    for (name, epoch_s), timelines in list(groups.items())[: -MAX_RUNS - 1 : -1]:
        since_s, until_s = timelines[0].submitted_s, max(t.until_s(0.0) for t in timelines)
        first_s, last_s = window.since + margin_s - epoch_s, window.until - margin_s - epoch_s
        ranked = sorted(
            (-max(0.0, a - last_s, first_s - b), is_kept, b, row, size)
            for row, a, b, is_kept, size in store.block_sizes(
                sessions[name].number, since_s, until_s
            )
        )
        rows = []
        for *_, row, size in reversed(ranked):  # the nearest, those near trouble, the newest
            if (room_bytes := room_bytes - size) >= 0:
                rows.append(row)
        runs.append(to_run(sessions[name].setup, timelines, store.blocks(rows)))
    if len(found) <= MOST_REQUESTS and len(groups) <= MAX_RUNS:
        return HistoryResult(runs[::-1])
    count = sum(len(run.everyone) for run in runs)
    problem = f"It has only the latest {count:,} requests. Ask for a shorter window."
    return HistoryResult(runs[::-1], problem=problem)
