"""The front's side of a request that runs on a replica."""

from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.audio.chunk import AudioChunk
from workbench.engine.clock import clock
from workbench.engine.job import MAX_WAITING_CHARS, Job, Metrics, Status
from workbench.engine.orders import AnswerOrder, SpeechOrder
from workbench.engine.replicas.messages import Command, Update
from workbench.engine.signals import Signal
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.engine.replicas.fleet import Fleet
    from workbench.engine.replicas.link import Link


class RemoteJob(Job):
    """The fleet's lock guards it. Its text is kept until it has output, in case it must move."""

    def __init__(self, fleet: "Fleet", order: SpeechOrder | AnswerOrder) -> None:
        super().__init__(order.id, order.serial, fleet, Signal())
        self._fleet, self.order = fleet, order
        self.link: Link | None = None
        self.is_open = False  # its replica has taken it, and may be told of it
        self.has_arrived = False  # in the records
        self.has_output = False
        self.waits_for_memory = False
        self.moves = 0
        self.ended_s: float | None = None
        self._text: list[tuple[str, bool]] = []
        self._pieces_sent = self._chars = self._chunks_read = 0
        self._status, self._metrics = Status(), Metrics(None, None, 0.0, 0.0)

    @property
    def status(self) -> Status:
        return self._status

    @property
    def metrics(self) -> Metrics:
        if self.ended_s is None:
            return self._metrics
        return replace(self._metrics, total_s=self.ended_s - self.order.submitted_s)

    @property
    def has_room(self) -> bool:
        return self._chars - self._status.cut_chars < MAX_WAITING_CHARS

    def push(self, piece: str, *, last: bool = False) -> None:
        with self._fleet.lock:
            if (piece or last) and not self.finish_reason:
                self._text.append((piece, last))
                self._chars += len(piece)
                self.tell_replica()

    def read(self) -> AudioChunk | None:
        with self._fleet.lock:
            if not self.chunks:
                return None
            if not self.finish_reason:
                self._chunks_read += 1
                self.tell_replica()
            return self.chunks.popleft()

    def end(self, error: WorkbenchError | None = None) -> None:
        self._fleet.end(self, "failed" if error else "aborted", error)

    def reader_vanished(self) -> None:
        self.has_reader = False
        if not self.finish_reason:
            self.tell_replica()

    def tell_replica(self) -> None:
        if (link := self.link) and self.is_open:
            link.outbox.put(self)

    @property
    def has_more_to_tell(self) -> bool:
        return bool(self._text or self._chunks_read or self.finish_reason or not self.has_reader)

    def take_command(self) -> Command:
        text, has_ended = self._text[self._pieces_sent :], self.finish_reason is not None
        command = Command(self.serial, text, self._chunks_read, self.has_reader, has_ended)
        if self.has_output or has_ended:
            self._text.clear()
        self._pieces_sent, self._chunks_read = len(self._text), 0
        return command

    def apply(self, update: Update) -> None:
        # Ray lends arrays read-only, from a store that is small.
        self.chunks.extend(replace(c, samples=c.samples.copy()) for c in update.chunks)
        self.pieces.extend(update.pieces)
        self.tokens.extend(update.tokens)
        self.has_output |= bool(update.chunks or update.tokens)
        first_s = self._metrics.first_audio_s
        if first_s is None and update.chunks:
            first_s = clock() - self.order.submitted_s
        audio_s = self._metrics.audio_s + sum(chunk.duration_s for chunk in update.chunks)
        self._status = update.status
        self._metrics = Metrics(first_s, None, audio_s, update.underrun_s)
        if update.finish_reason:
            self.is_open = False
            self._fleet.end(self, update.finish_reason, update.error)
        else:
            self.room.fire()
            self.changed.fire()

    def start_again(self) -> None:
        self.link, self.is_open, self._pieces_sent = None, False, 0
