"""One request as its caller's handle sees it, whether it runs here or on a replica."""

import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from workbench.audio.chunk import AudioChunk
from workbench.engine.signals import Signal
from workbench.errors import WorkbenchError
from workbench.models.contract import Usage
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.records import FinishReason

MAX_WAITING_CHARS = 16_384  # above this, an iterator is not asked for more


@dataclass(frozen=True, slots=True)
class Metrics:
    first_audio_s: float | None  # from submission to the first chunk
    total_s: float | None  # from submission to the end
    audio_s: float
    underrun_s: float

    @property
    def smooth(self) -> bool:
        return self.underrun_s <= SMOOTH_UNDERRUN_S


@dataclass(frozen=True, slots=True)
class Status:
    cut_chars: int = 0  # of its text, handed to the segmenter
    committed_chars: int = 0
    warnings: tuple[str, ...] = ()
    usage: Usage | None = None


@dataclass(eq=False)
class Lease:
    """An engine closes when nothing refers to it, so a request's handle does until it has ended."""

    engine: object


class Job(ABC):
    sample_rate: int
    language: str

    def __init__(self, request_id: str, serial: int, roster: object, room: Signal) -> None:
        self.id, self.serial, self.roster = request_id, serial, roster
        self.room = room  # more text may be wanted
        self.changed = Signal()  # a chunk or a piece came, or the job ended
        self.chunks: deque[AudioChunk] = deque()  # unread
        self.pieces: list[str] = []  # what a language model has written
        self.tokens: list[int] = []
        self.finish_reason: FinishReason | None = None
        self.error: WorkbenchError | None = None
        self.has_reader = True
        self.stop_text: Callable[[], object] | None = None  # cancels the reading of its text
        self.source: Job | None = None  # the language model's request that writes its text
        self._lease: weakref.ref[Lease] | None = None

    @property
    @abstractmethod
    def status(self) -> Status: ...

    @property
    @abstractmethod
    def metrics(self) -> Metrics: ...

    @property
    @abstractmethod
    def has_room(self) -> bool:
        """Whether its iterator should be asked for more text."""

    @abstractmethod
    def push(self, piece: str, *, last: bool = False) -> None: ...

    @abstractmethod
    def read(self) -> AudioChunk | None:
        """The next chunk, if one is ready."""

    @abstractmethod
    def end(self, error: WorkbenchError | None = None) -> None:
        """Abort this very job, or fail it with `error`. Its id may have been reused since."""

    def watch_reader(self, reader: object) -> None:
        """The hook holds the job weakly, since a raised error's traceback holds the reader."""
        own = weakref.ref(self)
        weakref.finalize(reader, lambda: (job := own()) and job.reader_vanished()).atexit = False

    @abstractmethod
    def reader_vanished(self) -> None:
        """The garbage collector calls this, at any point of any thread, so it only leaves word."""

    def block(self, until: Callable[[], bool]) -> None:
        """Wait for news. Ctrl-C aborts the job."""
        try:
            self._wait(until)
        except KeyboardInterrupt:
            self.end()
            raise

    def _wait(self, until: Callable[[], bool]) -> None:
        self.changed.wait(until)

    def lease(self, engine: object) -> Lease:
        self._lease = weakref.ref(lease := Lease(engine))
        if self.finish_reason:
            lease.engine = None
        return lease

    def settle(self, reason: FinishReason, error: WorkbenchError | None) -> None:
        """Tell everyone who waits on it. Its roster calls this once."""
        if reason == "aborted":
            self.chunks.clear()
        self.error, self.finish_reason = error, reason
        if self.stop_text:
            self.stop_text()
        self.room.fire()
        self.changed.fire()
        if self.source:
            self.source.end()
        if lease := self._lease and self._lease():
            lease.engine = None
