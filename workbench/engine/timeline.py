"""What the recorder keeps of one request. Times are by the engine's clock."""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from workbench.defaults import TARGET_S
from workbench.errors import FaultError, QueueFullError, WorkbenchError
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.records import FinishReason, MemoryWait, TextWait

Outcome = Literal["finished", "hung up", "failed", "running"]
Trouble = Literal["", "late", "stuttered", "failed"]
_WAITS = (MemoryWait, TextWait)


def _numbers() -> "array[float]":
    return array("d")


@dataclass(frozen=True, slots=True)
class Summary:
    """One request, as its listener met it."""

    id: str
    serial: int
    at: float  # when it arrived, in seconds since 1970
    model: str
    voice: str
    priority: int
    tags: Mapping[str, str]
    chars: int
    first_audio_s: float | None
    underrun_s: float
    audio_s: float
    outcome: Outcome
    error: str
    trouble: Trouble
    wait_s: float  # all that its listener waited, and 0 if it has no listener
    until: float  # when it ended, or the present
    has_listener: bool
    session: str  # names one start of one engine

    def view(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(slots=True, eq=False)
class Timeline:
    """The request table's lock guards it. Its numbers are in arrays, which the collector skips."""

    serial: int  # below zero for a request that was refused
    model: str
    submitted_s: float
    queued_s: float
    epoch_s: float  # the time since 1970 at which the engine's clock read 0
    realtime: bool = True
    speaks: bool = True
    id: str = ""
    voice: str = ""
    priority: int = 0
    tags: Mapping[str, str] = field(default_factory=dict)
    chars: int = 0
    text_s: float = 0.0  # from its arrival to its latest piece of text
    text: list[str] | None = None  # None unless the owner has asked for text
    ended_s: float | None = None
    reason: FinishReason | None = None
    error: str = ""
    notes_reads: bool = False  # false if it runs in a process that we do not read from
    made: "array[float]" = field(default_factory=_numbers)  # each chunk's time, and its length
    reads: "array[float]" = field(default_factory=_numbers)  # when each chunk was taken
    waits: "array[float]" = field(default_factory=_numbers)  # kind, time, and whether it begins

    def copy(self) -> "Timeline":
        text = self.text and self.text.copy()
        return replace(self, text=text, made=self.made[:], reads=self.reads[:], waits=self.waits[:])

    def add_text(self, piece: str, now_s: float) -> None:
        self.chars += len(piece)
        self.text_s = now_s - self.submitted_s
        if self.text is not None:
            self.text.append(piece)

    def add_wait(self, wait: MemoryWait | TextWait) -> None:
        self.waits.extend((_WAITS.index(type(wait)), wait.at_s, wait.is_waiting))

    def wait_records(self) -> Iterator[MemoryWait | TextWait]:
        for kind, at_s, is_waiting in zip(*[iter(self.waits)] * 3, strict=True):
            yield _WAITS[int(kind)](self.serial, at_s, bool(is_waiting))

    def set_error(self, error: WorkbenchError) -> None:
        """A message may quote the text, so only its kind is kept unless text is."""
        if self.text is not None or isinstance(error, QueueFullError):
            self.error = str(error)
        elif str(error).startswith("Memory ran out"):
            self.error = "Memory ran out."
        elif isinstance(error, FaultError):
            self.error = "The model or the machine failed. The log has the cause."
        else:
            self.error = "It was refused, or its text was bad. Its caller was told why."

    @property
    def is_all_read(self) -> bool:
        return not self.notes_reads or self.reason == "aborted" or self._unread == 0

    @property
    def _unread(self) -> int:
        return len(self.made) // 2 - len(self.reads)

    @property
    def has_listener(self) -> bool:
        return self.realtime and self.speaks

    @property
    def outcome(self) -> Outcome:
        if self.reason is None:
            return "running"
        if self.reason == "aborted":
            return "hung up"
        return "failed" if self.reason == "failed" else "finished"

    def chunks(self) -> list[tuple[float, float]]:
        """When the caller took each chunk, and its length. One that nobody took counts from when
        it was made, unless an abort dropped it."""
        taken = list(zip(self.reads, self.made[1::2], strict=False))
        if self.notes_reads and self.reason == "aborted":
            return taken
        latest_s, rest = self.reads[-1] if self.reads else 0.0, self.made[2 * len(taken) :]
        pairs = zip(rest[::2], rest[1::2], strict=True)
        return taken + [(max(latest_s, at_s), audio_s) for at_s, audio_s in pairs]

    def until_s(self, now_s: float) -> float:
        return max([now_s if self.ended_s is None else self.ended_s, *self.reads[-1:]])

    def summary(self, now_s: float, session: str) -> Summary:
        chunks, until_s = self.chunks(), self.until_s(now_s)
        start_s = (chunks[0][0] if chunks else until_s) - self.submitted_s
        underrun_s, dry_at_s = 0.0, chunks[0][0] if chunks else until_s
        for at_s, audio_s in chunks if self.outcome == "finished" else [*chunks, (until_s, 0.0)]:
            underrun_s += max(0.0, at_s - dry_at_s)
            dry_at_s = max(dry_at_s, at_s) + audio_s
        trouble: Trouble = ""
        has_given_up = self.outcome == "hung up" and not chunks and start_s > TARGET_S
        if self.outcome == "failed" or (self.has_listener and has_given_up):
            trouble = "failed"
        elif self.has_listener and underrun_s > SMOOTH_UNDERRUN_S:
            trouble = "stuttered"
        elif self.has_listener and start_s > TARGET_S:
            trouble = "late"
        return Summary(
            id=self.id,
            serial=self.serial,
            at=self.epoch_s + self.submitted_s,
            model=self.model,
            voice=self.voice,
            priority=self.priority,
            tags=self.tags,
            chars=self.chars,
            first_audio_s=start_s if chunks else None,
            underrun_s=underrun_s if self.has_listener else 0.0,
            audio_s=sum(audio_s for _, audio_s in chunks),
            outcome=self.outcome,
            error=self.error,
            trouble=trouble,
            wait_s=start_s + underrun_s if self.has_listener else 0.0,
            until=self.epoch_s + until_s,
            has_listener=self.has_listener,
            session=session,
        )
