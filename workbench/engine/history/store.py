"""The history's SQLite database. A change here changes its format."""

import json
import sqlite3
import zlib
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import psutil
from filelock import FileLock

from workbench.engine.history.blocks import Block
from workbench.engine.timeline import Summary, Timeline
from workbench.errors import WorkbenchError
from workbench.scheduler.records import FinishReason, Interruption
from workbench.voicebank.store import home

FORMAT = 1
FILE_NAME = "history.sqlite"
AROUND_S = 30.0  # steps this near a request that had trouble are kept with it
_CUT_OFF = "The server's process ended while it ran."
_LOCK_S = 5.0  # as long as SQLite waits for its own locks
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sessions (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, pid INTEGER, process_began REAL,
    setup TEXT, seen REAL DEFAULT 0, longest_s REAL DEFAULT 0);
CREATE TABLE IF NOT EXISTS requests (
    id TEXT, serial INTEGER, at REAL, model TEXT, voice TEXT, priority INTEGER, tags TEXT,
    chars INTEGER, first_audio_s REAL, underrun_s REAL, audio_s REAL, outcome TEXT, error TEXT,
    trouble TEXT, wait_s REAL, until REAL, has_listener INTEGER, session INTEGER,
    text TEXT, details TEXT, times BLOB, UNIQUE (session, serial));
CREATE INDEX IF NOT EXISTS requests_by_time ON requests (at);
CREATE INDEX IF NOT EXISTS requests_by_id ON requests (id);
CREATE INDEX IF NOT EXISTS running_requests ON requests (session) WHERE outcome = 'running';
CREATE TABLE IF NOT EXISTS blocks (
    session INTEGER, start_s REAL, end_s REAL, at REAL, is_kept INTEGER, num_bytes INTEGER,
    data BLOB);
CREATE INDEX IF NOT EXISTS blocks_by_end ON blocks (session, end_s);
CREATE INDEX IF NOT EXISTS blocks_by_age ON blocks (is_kept, at, num_bytes);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_SUMMARY = [each.name for each in fields(Summary)]
_REASONS: dict[str, FinishReason] = {
    "finished": "finished",
    "hung up": "aborted",
    "failed": "failed",
}
_COLUMNS = ", ".join(_SUMMARY)


def default_folder() -> Path:
    return home() / "history"


@dataclass(frozen=True, slots=True)
class Session:
    """One start of one engine."""

    number: int
    name: str
    setup: dict[str, Any]
    seen: float  # when it last wrote, in seconds since 1970
    longest_s: float  # of its requests
    is_alive: bool


class Store:
    """One connection, for one thread at a time. Several processes may share the file."""

    def __init__(self, connection: sqlite3.Connection, zlib_level: int = 1) -> None:
        self.connection, self._zlib_level = connection, zlib_level

    @classmethod
    def in_memory(cls) -> Self:
        (connection := sqlite3.connect(":memory:")).executescript(_SCHEMA)
        return cls(connection, zlib_level=0)

    @classmethod
    def for_writing(cls, path: Path) -> Self:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)
        # SQLite fails at once, and does not wait, if two connections switch to WAL together.
        with (
            FileLock(path.with_suffix(".lock"), _LOCK_S, mode=0o600),
            _checked(sqlite3.connect(path, check_same_thread=False), path) as connection,
        ):
            connection.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 128;"
                f"PRAGMA journal_size_limit = 524288; {_SCHEMA}"
            )
        return cls(connection)

    @classmethod
    def for_reading(cls, path: Path) -> Self:
        address = f"{path.absolute().as_uri()}?mode=ro"
        with _checked(sqlite3.connect(address, uri=True), path) as connection:
            return cls(connection)

    def close(self) -> None:
        self.connection.close()

    # Writing. The caller commits.

    def set_session(self, name: str, setup: dict[str, Any], now: float) -> int:
        """Add this process's session or update it, and give its number."""
        process = psutil.Process()
        rows = self.connection.execute(
            "INSERT INTO sessions (name, pid, process_began, setup, seen) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (name) DO UPDATE SET setup = excluded.setup, seen = excluded.seen "
            "RETURNING number",
            (name, process.pid, process.create_time(), json.dumps(setup), now),
        ).fetchall()
        return int(rows[0][0])

    def add_requests(self, session: int, requests: Sequence[tuple[Summary, Timeline]]) -> None:
        marks = ", ".join("?" * (len(_SUMMARY) + 3))
        rows = (_request_row(session, *request) for request in requests)
        self.connection.executemany(f"INSERT OR REPLACE INTO requests VALUES ({marks})", rows)
        longest_s = max((each.until - each.at for each, _ in requests), default=0)
        latest = max((each.until for each, _ in requests), default=0)
        self.connection.execute(
            "UPDATE sessions SET seen = max(seen, ?), longest_s = max(longest_s, ?) "
            "WHERE number = ?",
            (latest, longest_s, session),
        )

    def add_block(self, session: int, block: Block, at: float, is_kept: bool = False) -> None:
        interruptions = [*map(asdict, block.interruptions)]
        head = {"kinds": [*block.kinds], "states": block.states, "interruptions": interruptions}
        data = json.dumps(head).encode() + b"\n" + np.array(block.numbers, "<f8").tobytes()
        row = session, block.start_s, block.end_s, at, is_kept, block.num_bytes
        self.connection.execute(
            "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*row, zlib.compress(data, self._zlib_level)),
        )

    def keep_blocks(self, session: int, since_s: float, until_s: float) -> None:
        self.connection.execute(
            "UPDATE blocks SET is_kept = 1 "
            "WHERE session = ? AND end_s >= ? AND start_s <= ? AND NOT is_kept",
            (session, since_s - AROUND_S, until_s + AROUND_S),
        )

    def end_cut_off_requests(self) -> None:
        """Requests that were running when their process was killed have failed."""
        for session in (each for each in self.sessions().values() if not each.is_alive):
            chosen = "session = ? AND outcome = 'running'"
            for _, each in self.timelines(chosen, [session.number], {session.number: session}):
                self.keep_blocks(session.number, each.submitted_s, each.until_s(0))
            self.connection.execute(
                "UPDATE requests SET outcome = 'failed', trouble = 'failed', error = ? "
                f"WHERE {chosen}",
                (_CUT_OFF, session.number),
            )

    # Reading.

    def sessions(self) -> dict[int, Session]:
        rows = self.connection.execute("SELECT * FROM sessions")
        return {
            number: Session(number, name, json.loads(setup), seen, longest_s, _is_alive(pid, began))
            for number, name, pid, began, setup, seen, longest_s in rows
        }

    def summaries(
        self, where: str, values: Sequence[object], sessions: dict[int, Session]
    ) -> list[Summary]:
        """`where` is our own SQL, with its order and limit. All that users give is in `values`."""
        rows = self.connection.execute(f"SELECT {_COLUMNS} FROM requests WHERE {where}", values)
        return [_summary(row, sessions) for row in rows]

    def timelines(
        self, where: str, values: Sequence[object], sessions: dict[int, Session]
    ) -> list[tuple[Summary, Timeline]]:
        query, found = f"SELECT {_COLUMNS}, text, details, times FROM requests WHERE {where}", []
        for *row, text, details, times in self.connection.execute(query, values):
            summary = _summary(row, sessions)
            found.append((summary, _timeline(summary, text, details, times)))
        return found

    def block_sizes(
        self, session: int, since_s: float, until_s: float
    ) -> list[tuple[int, float, float, bool, int]]:
        """Each block's row, start and end, whether it is kept, and its size unpacked."""
        return self.connection.execute(
            "SELECT rowid, start_s, end_s, is_kept, num_bytes FROM blocks "
            "WHERE session = ? AND end_s >= ? AND start_s <= ?",
            (session, since_s, until_s),
        ).fetchall()

    def blocks(self, rows: Collection[int]) -> list[Block]:
        found = self.connection.execute(
            "SELECT start_s, end_s, data FROM blocks "
            "WHERE rowid IN (SELECT value FROM json_each(?)) ORDER BY end_s",
            [json.dumps([*rows])],
        )
        return [_block(*row) for row in found]


@contextmanager
def _checked(connection: sqlite3.Connection, path: Path) -> Iterator[sqlite3.Connection]:
    try:
        if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise WorkbenchError(
                f"{str(path)!r} has a later format than {FORMAT}. Upgrade TTS Workbench."
            )
        yield connection
    except BaseException:
        connection.close()
        raise


def _is_alive(pid: int, began: float) -> bool:
    try:
        process = psutil.Process(pid)
        return abs(process.create_time() - began) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def storable(value: object) -> object:
    """SQLite takes only UTF-8, and a caller's str may hold half of a surrogate pair."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _request_row(session: int, summary: Summary, timeline: Timeline) -> list[object]:
    """`times` has its chunks' lengths, then the times of its chunks, reads and waits, in
    seconds from its arrival."""
    t, at_s = timeline, timeline.submitted_s
    own = {"tags": json.dumps(dict(summary.tags)), "session": session}
    row = [own[name] if name in own else getattr(summary, name) for name in _SUMMARY]
    waits = [
        2 * int(kind) + int(is_on) for kind, is_on in zip(t.waits[::3], t.waits[2::3], strict=True)
    ]
    seconds = (at_s, t.epoch_s, t.queued_s - at_s, t.text_s, summary.until - summary.at)
    flags = (t.realtime, t.speaks, t.notes_reads)
    details = [*(round(each, 6) for each in seconds), *map(int, flags), len(t.made) // 2, waits]
    since = np.array(t.made[::2] + t.reads + t.waits[1::3]) - at_s
    times = np.concatenate([t.made[1::2], since]).astype("<f4").tobytes()
    text = None if t.text is None else "".join(t.text)
    return [*map(storable, [*row, text]), json.dumps(details, separators=(",", ":")), times]


def _summary(row: Iterable[Any], sessions: dict[int, Session]) -> Summary:
    found = dict(zip(_SUMMARY, row, strict=True))
    session = sessions[found["session"]]
    found |= {"tags": json.loads(found["tags"]), "session": session.name}
    if found["outcome"] == "running" and not session.is_alive:
        found |= {"outcome": "failed", "trouble": "failed", "error": _CUT_OFF}
    found["has_listener"] = bool(found["has_listener"])
    return Summary(**found)


def _timeline(summary: Summary, text: str | None, details: str, times: bytes) -> Timeline:
    at_s, epoch_s, queued_s, text_s, age_s, *flags, chunks, waits = json.loads(details)
    numbers = np.frombuffer(times, "<f4").astype(float)
    lengths, moments = numbers[:chunks].round(6).tolist(), (numbers[chunks:] + at_s).tolist()
    t = Timeline(summary.serial, summary.model, at_s, at_s + queued_s, epoch_s)
    t.realtime, t.speaks, t.notes_reads = map(bool, flags)
    t.id, t.voice, t.priority, t.tags = summary.id, summary.voice, summary.priority, summary.tags
    t.chars, t.text_s, t.text = summary.chars, text_s, None if text is None else [text]
    t.ended_s, t.error = at_s + age_s, summary.error  # of a running one: when it was written
    t.reason = _REASONS.get(summary.outcome)
    waits_at = len(moments) - len(waits)
    t.made.extend(each for pair in zip(moments, lengths, strict=False) for each in pair)
    t.reads.extend(moments[chunks:waits_at])
    for code, wait_s in zip(waits, moments[waits_at:], strict=True):
        t.waits.extend((code // 2, wait_s, code % 2))
    return t


def _block(start_s: float, end_s: float, data: bytes) -> Block:
    written, _, numbers = zlib.decompress(data).partition(b"\n")
    head = json.loads(written)
    return Block(
        start_s,
        end_s,
        {tuple(kind): number for number, kind in enumerate(head["kinds"])},
        array("d", np.frombuffer(numbers, "<f8").tolist()),
        head["states"],
        [Interruption(**each) for each in head["interruptions"]],
    )
