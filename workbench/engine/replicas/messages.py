"""What passes between the front, where the callers are, and a replica."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.audio.chunk import AudioChunk
from workbench.engine.job import Status
from workbench.engine.snapshot import Snapshot
from workbench.errors import WorkbenchError
from workbench.models.contract import Placement
from workbench.scheduler.records import FinishReason, Record


@dataclass(frozen=True, slots=True)
class Started:
    placement: Placement
    snapshot: Snapshot


@dataclass(frozen=True, slots=True)
class Opened:
    sample_rate: int
    language: str


@dataclass(frozen=True, slots=True)
class Command:
    """What one request's caller has done since the last."""

    serial: int
    text: Sequence[tuple[str, bool]] = ()  # each piece, and whether it is the last
    chunks_read: int = 0
    has_reader: bool = True
    has_ended: bool = False


@dataclass(frozen=True, slots=True)
class Update:
    """What one request has gained since the last."""

    serial: int
    chunks: list[AudioChunk]
    pieces: list[str]
    tokens: list[int]
    status: Status
    underrun_s: float
    finish_reason: FinishReason | None
    error: WorkbenchError | None


@dataclass(frozen=True, slots=True)
class News:
    sent_s: float  # by the replica's clock, as are its records
    records: list[Record]
    updates: list[Update]
    snapshot: Snapshot | None
