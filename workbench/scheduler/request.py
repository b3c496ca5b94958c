"""The part of a request that the scheduler reads and writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from workbench.scheduler.playback import Playback
from workbench.scheduler.work import (
    IDLE_TEXT_S,
    MAX_UNREAD_S,
    Backlog,
    Phase,
    RunnerSpec,
)


@dataclass(eq=False, repr=False)
class RequestState:
    """The base of the engine's `Request`, with nothing that needs torch or a thread."""

    serial: int  # order of arrival; records carry this, never the caller's id or text
    realtime: bool
    submitted_s: float
    priority: int = 0  # a higher one starts first
    tags: Mapping[str, str] = field(default_factory=dict)
    queued_s: float = 0.0
    spec: RunnerSpec = field(init=False)  # from `Scheduler.add`
    backlog: Backlog = field(default_factory=Backlog)
    playback: Playback = field(default_factory=Playback)
    stretch: float = 1.0  # how many seconds of the model's audio make one of its own
    rate_ratio: float = 1.0  # its sample rate over the model's

    # Its next step. With no phase it waits for text.
    phase: Phase | None = None
    units: int = 0
    chunk_frames: int = 0  # the size of its next chunk
    chunk_cost_s: float = 0.0  # of all the steps up to that chunk
    chunk_load_s: float = 0.0  # its own part of that, since others share those steps

    claimed_bytes: int = 0  # set aside for its segment
    kv_reserved: int = 0  # tokens set aside in its runner's KV pool
    in_flight: bool = False
    waits_for_text: bool = False
    is_admitted: bool = False  # it has taken a step
    worked_s: float = 0.0  # when the model last ran for it
    turn: int = 0  # grows each time that it goes to the back of the line

    @property
    def frame_s(self) -> float:
        """How long one of its model's frames plays."""
        return self.spec.frame_s / self.stretch

    @property
    def is_playing(self) -> bool:
        return self.playback.started_s is not None

    @property
    def is_paused(self) -> bool:
        return self.playback.unread_s >= MAX_UNREAD_S

    @property
    def missing_bytes(self) -> int:
        return self.backlog.needed_bytes - self.claimed_bytes

    @property
    def missing_kv_tokens(self) -> int:
        return self.backlog.kv_needed - self.kv_reserved

    def is_text_idle(self, now_s: float) -> bool:
        return self.phase is None and now_s - self.worked_s >= IDLE_TEXT_S

    def dry_s(self, now_s: float) -> float:
        """How long its player has been waiting for a chunk that is late."""
        is_late = self.is_playing and self.phase is not None and self.has_listener(now_s)
        return max(0.0, now_s - self.playback.dry_at_s) if is_late else 0.0

    def has_listener(self, now_s: float) -> bool:
        return self.realtime and self.spec.speaks and not self.playback.reader_stalled(now_s)
