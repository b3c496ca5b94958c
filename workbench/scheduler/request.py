"""A request, as the scheduler sees it."""

from dataclasses import dataclass, field

from workbench.scheduler.playback import Playback
from workbench.scheduler.work import (
    IDLE_TEXT_S,
    MAX_UNREAD_S,
    SHORT_TEXT_S,
    Backlog,
    Phase,
    RunnerSpec,
)


@dataclass(slots=True, eq=False)
class Request:
    serial: int  # order of arrival; records carry this, never the caller's id or text
    spec: RunnerSpec
    realtime: bool
    submitted_s: float
    ended_s: float | None = None
    backlog: Backlog = field(default_factory=Backlog)
    playback: Playback = field(default_factory=Playback)

    # Its next step. With no phase it waits for text.
    phase: Phase | None = None
    units: int = 0
    chunk_frames: int = 0  # the size of its next chunk
    chunk_cost_s: float = 0.0  # of all the steps up to that chunk
    chunk_load_s: float = 0.0  # of the machine's time, since others share those steps

    claimed_bytes: int = 0
    kv_reserved: int = 0
    in_flight: bool = False
    admitted: bool = False  # it has taken a step
    worked_s: float = 0.0  # when the model last ran for it
    turn: int = 0  # grows each time that it goes to the back of the line

    @property
    def playing(self) -> bool:
        return self.playback.started_s is not None

    @property
    def is_paused(self) -> bool:
        return self.playback.unread_s >= MAX_UNREAD_S

    @property
    def bytes_lacking(self) -> int:
        return self.backlog.needed_bytes - self.claimed_bytes

    @property
    def kv_lacking(self) -> int:
        return self.backlog.kv_needed - self.kv_reserved

    @property
    def is_long(self) -> bool:
        return self.backlog.remaining_s > SHORT_TEXT_S

    def is_text_idle(self, now_s: float) -> bool:
        return self.phase is None and now_s - self.worked_s >= IDLE_TEXT_S

    def dry_s(self, now_s: float) -> float:
        """How long its player has been waiting for a chunk that is late."""
        is_owed = self.playing and self.phase is not None and self.has_listener(now_s)
        return max(0.0, now_s - self.playback.dry_at_s) if is_owed else 0.0

    def has_listener(self, now_s: float) -> bool:
        return self.realtime and self.spec.speaks and not self.playback.reader_stalled(now_s)
