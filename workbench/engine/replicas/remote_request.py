"""The front's side of a request that runs on a replica."""

from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.audio.chunk import AudioChunk
from workbench.clock import clock
from workbench.downloads import watched
from workbench.engine.delivery import ending_on_failure, start_voice_thread
from workbench.engine.replicas.client import ReplicaClient
from workbench.engine.replicas.messages import Call, Command, Update
from workbench.engine.request import MAX_WAITING_CHARS, Request, TextStatus
from workbench.engine.request_table import RequestTable
from workbench.scheduler.records import Arrival, Departure, FinishReason
from workbench.text.flush import Flush
from workbench.voicebank.baker import Baker, PackedVoice


class RemoteRequest(Request):
    """It is never scheduled here. What its caller does goes to the replica as commands.

    Its text is kept until it has output, in case it must move to another replica.
    """

    def __init__(
        self,
        table: RequestTable[Any],
        id: str,
        serial: int,
        submitted_s: float,
        call: Call,
        baker: Baker | None,
    ) -> None:
        super().__init__(table, id, serial, call.arguments.get("realtime", True), submitted_s)
        self.call = call
        self.replica: ReplicaClient | None = None
        self.is_open = False  # its replica has accepted it, and may be sent commands for it
        self.has_arrived = False  # in the records
        self.has_output = False
        self.waits_for_memory = False
        self.moves = 0
        self._pieces_of_text: list[tuple[str, bool]] = []
        self._pieces_sent = self._chars = self._chunks_read = 0
        self._status = TextStatus()
        self._played_s: float | None = None
        self._baker, self._context = baker, copy_context()
        self._voice: PackedVoice | None = None  # to be sent

    @property
    def status(self) -> TextStatus:
        return self._status

    @property
    def can_take_text(self) -> bool:
        return self._chars - self._status.segmented_chars < MAX_WAITING_CHARS

    def push(self, piece: str, *, last: bool = False) -> None:
        with self.table.lock:
            if (piece or last or isinstance(piece, Flush)) and not self.finish_reason:
                self._pieces_of_text.append((piece, last))
                self._chars += len(piece)
                self.notify_replica()

    def read(self) -> AudioChunk | None:
        with self.table.lock:
            if not self.chunks:
                return None
            if not self.finish_reason:
                self._chunks_read += 1
                self.notify_replica()
            if self.timeline:
                self.timeline.reads.append(clock())
            self.playback.read(self.chunks[0].duration_s, clock())
            return self.chunks.popleft()

    def report_played(self, played_s: float) -> None:
        with self.table.lock:
            super().report_played(played_s)
            if not self.finish_reason:
                self._played_s = played_s
                self.notify_replica()

    def _send_voice(self, baker: Baker, name: str) -> None:
        with ending_on_failure(self):
            voice = watched(lambda: baker.pack(baker.check_named(name)))
            with self.table.lock:
                self._voice = voice
                self.notify_replica()

    def lose_reader(self) -> None:
        self.has_reader = False
        if not self.finish_reason:
            self.notify_replica()

    def notify_replica(self) -> None:
        if (replica := self.replica) and self.is_open:
            ending = Command(self.serial, has_ended=True)
            replica.outbox.put(self.serial if self.ended_s is None else ending)

    def mark_open(self) -> None:
        self.is_open = True
        has_news = self._pieces_of_text or self._chunks_read or self._voice
        if has_news or self.finish_reason or not self.has_reader:
            self.notify_replica()

    def take_command(self) -> Command:
        text = self._pieces_of_text[self._pieces_sent :]
        command = Command(
            self.serial,
            text,
            self._chunks_read,
            self.has_reader,
            played_s=self._played_s,
            voice=self._voice,
        )
        self._played_s = self._voice = None
        if self.has_output:
            self._pieces_of_text.clear()
        self._pieces_sent, self._chunks_read = len(self._pieces_of_text), 0
        return command

    def apply(self, update: Update) -> None:
        # Ray lends arrays read-only, from a store that is small.
        self.chunks.extend(replace(c, samples=c.samples.copy()) for c in update.chunks)
        self.pieces.extend(update.pieces)
        self.tokens.extend(update.tokens)
        self.has_output |= bool(update.chunks or update.tokens)
        for chunk in update.chunks:
            self.playback.add(chunk.duration_s, clock())
        self.playback.underrun_s, self._status = update.underrun_s, update.status
        if update.finish_reason:
            self.is_open = False
            self.finish(update.finish_reason, update.error)
        else:
            if update.wanted_voice is not None and self._baker:
                work = partial(self._send_voice, self._baker, update.wanted_voice)
                with ending_on_failure(self):
                    start_voice_thread(partial(self._context.copy().run, work))
            self.text_wanted.notify()
            self.output_ready.notify()

    def record_arrival(self) -> None:
        """Only once, however often it moves."""
        if not self.has_arrived:
            self.has_arrived = True
            model, now_s = self.call.model, clock()
            arrival = Arrival(self.serial, self.submitted_s, model, self.realtime, now_s)
            self.table.journal.append(arrival)

    def leave_replica(self) -> None:
        if self.replica:
            self.replica.serials.discard(self.serial)
        self.replica, self.is_open, self._pieces_sent = None, False, 0

    def _release(self, reason: FinishReason, now_s: float) -> None:
        if self.replica:
            self.replica.serials.discard(self.serial)
        self._pieces_of_text.clear()
        self._baker = None
        self.notify_replica()
        if self.has_arrived:
            self.table.journal.append(Departure(self.serial, now_s, reason))
