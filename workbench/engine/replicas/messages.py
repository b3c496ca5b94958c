"""What passes between the front, where the callers are, and a replica."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from workbench.audio.chunk import AudioChunk
from workbench.engine.request import TextStatus
from workbench.engine.snapshot import Snapshot
from workbench.errors import FaultError, WorkbenchError
from workbench.models.contract import Placement
from workbench.models.options import SpeechOptions
from workbench.scheduler.records import FinishReason, Record
from workbench.voicebank.baker import PackedVoice


class ReplicaLostError(FaultError):
    """Its message gives the cause as a clause, such as "its process ended"."""


@dataclass(frozen=True, slots=True)
class Started:
    placement: Placement
    snapshot: Snapshot


@dataclass(frozen=True, slots=True)
class PickledPolicy:
    version: int  # calls can overtake one another, and a replica keeps the highest
    name: str
    function: bytes | None  # None for a built-in one


@dataclass(frozen=True, slots=True)
class Call:
    """A call of `EngineCore.speak` or `ask`."""

    method: Literal["speak", "ask"]
    model: str
    options: SpeechOptions
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Opened:
    sample_rate: int
    language: str
    times_words_late: bool


@dataclass(frozen=True, slots=True)
class Command:
    """What one request's caller has done since the last message."""

    serial: int
    text: Sequence[tuple[str, bool]] = ()  # each piece, and whether it is the last
    chunks_read: int = 0
    has_reader: bool = True
    has_ended: bool = False
    played_s: float | None = None
    voice: PackedVoice | None = None  # the answer to `Update.wanted_voice`


@dataclass(frozen=True, slots=True)
class Update:
    """What one request has gained since the last message."""

    serial: int
    chunks: list[AudioChunk]
    pieces: list[str]
    tokens: list[int]
    status: TextStatus
    underrun_s: float
    finish_reason: FinishReason | None
    error: WorkbenchError | None
    wanted_voice: str | None = None  # its text names this, and the voices are at the front


@dataclass(frozen=True, slots=True)
class Outputs:
    sent_s: float  # by the replica's clock, as are its records
    records: list[Record]
    updates: list[Update]
    snapshot: Snapshot | None
    policy_version: int
    policy_error: str | None
