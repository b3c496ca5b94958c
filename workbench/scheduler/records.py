"""What happened, as plain data. Every graph and benchmark reads these, and nothing else."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Literal

from workbench.scheduler.work import Phase

FinishReason = Literal["finished", "length", "aborted", "failed"]


@dataclass(frozen=True, slots=True)
class Arrival:
    serial: int
    at_s: float
    model: str
    realtime: bool
    queued_s: float = 0.0  # when its model and voice were ready, and it joined the queue


@dataclass(frozen=True, slots=True)
class StepRow:
    """One request's part in a step."""

    serial: int
    units: int
    audio_s: float  # the chunk that it gained, if any
    underrun_s: float  # the silence before that chunk
    dry_at_s: float  # when that chunk will have played


@dataclass(frozen=True, slots=True)
class StepRecord:
    model: str
    phase: Phase
    policy: str
    reason: str  # in the policy's own words
    start_s: float
    end_s: float
    rows: tuple[StepRow, ...]
    queue_depths: Mapping[Phase, int]  # of that model, when the step was chosen
    replica: int | None = None  # which ran it, from 0
    is_at_capacity: bool = False  # the listeners who had work needed more than the machine has


@dataclass(frozen=True, slots=True)
class Departure:
    serial: int
    at_s: float
    reason: FinishReason


@dataclass(frozen=True, slots=True)
class MemoryWait:
    """A request has begun to wait for memory, or has ceased to."""

    serial: int
    at_s: float
    is_waiting: bool


@dataclass(frozen=True, slots=True)
class TextWait:
    """A request has run out of text to work on, or has been given more."""

    serial: int
    at_s: float
    is_waiting: bool


@dataclass(frozen=True, slots=True)
class Interruption:
    """A model or a voice was being loaded or baked, or the process did not run."""

    cause: Literal["loading", "not_running"]
    start_s: float
    end_s: float
    replica: int | None = None


Record = Arrival | StepRecord | MemoryWait | TextWait | Interruption | Departure


def renumbered(record: Record, serial: int) -> Record:
    """The record of a request that ran alone, under another serial number."""
    if isinstance(record, StepRecord):
        return replace(record, rows=tuple(replace(row, serial=serial) for row in record.rows))
    return record if isinstance(record, Interruption) else replace(record, serial=serial)


class Journal:
    """The latest records. Each reader keeps its own cursor, so a slow one delays nobody."""

    def __init__(self, capacity: int = 8192) -> None:
        self._records: deque[Record] = deque(maxlen=capacity)
        self.listeners: list[Callable[[Record], None]] = []  # each is called with every record
        self.clear()

    def clear(self) -> None:
        self._records.clear()
        self._written, self._serials = 0, count(1)

    def next_serial(self) -> int:
        return next(self._serials)

    def append(self, record: Record) -> None:
        self._records.append(record)
        self._written += 1
        for listener in self.listeners:
            listener(record)

    def since(self, cursor: int) -> tuple[list[Record], int]:
        """The records after `cursor` that are still kept, and the next cursor. Start at 0."""
        newest_first = list(islice(reversed(self._records), self._written - cursor))
        return newest_first[::-1], self._written
