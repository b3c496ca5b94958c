"""Everything that the loop holds for one request."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from workbench.audio.chunk import AudioChunk
from workbench.engine.feed import TextFeed
from workbench.engine.job import MAX_WAITING_CHARS, Job, Metrics, Status
from workbench.engine.pauses import Pauses
from workbench.errors import WorkbenchError
from workbench.models.contract import Stream
from workbench.scheduler.request import Request
from workbench.scheduler.work import CHARS_PER_S, Backlog, Phase
from workbench.text.segments import Segment

if TYPE_CHECKING:
    from workbench.engine.loop import Loop


class LocalJob(Job):
    def __init__(
        self,
        loop: "Loop",
        request_id: str,
        request: Request,
        stream: Stream,
        feed: TextFeed,
        speed: float,
        worst_bytes: int,
    ) -> None:
        super().__init__(request_id, request.serial, loop, feed.room)
        self._loop, self.request, self.stream, self.feed = loop, request, stream, feed
        self.sample_rate = stream.runner.sample_rate
        self.language = stream.text_rules.language if request.spec.speaks else ""
        self.pauses = Pauses(self.sample_rate, request.spec.frame_s)
        self.speed = speed
        self.worst_bytes = worst_bytes  # the most that any of its segments could need
        self.unread_bytes = 0
        self.text_ended = False
        self.must_flush = False  # it must end its passage without waiting for more text

    @property
    def status(self) -> Status:
        feed = self.feed
        return Status(feed.cut_chars, feed.committed_chars, tuple(feed.warnings), self.stream.usage)

    @property
    def metrics(self) -> Metrics:
        request = self.request
        started_s, ended_s = request.playback.started_s, request.ended_s
        return Metrics(
            None if started_s is None else started_s - request.submitted_s,
            None if ended_s is None else ended_s - request.submitted_s,
            request.playback.produced_s,
            request.playback.underrun_s,
        )

    @property
    def has_room(self) -> bool:
        return self.feed.received_chars - self.feed.cut_chars < MAX_WAITING_CHARS

    def push(self, piece: str, *, last: bool = False) -> None:
        self.feed.push(piece, last=last)
        self._loop.text_arrived(self)

    def keep(self, chunk: AudioChunk) -> None:
        if not self.finish_reason:
            self.chunks.append(chunk)
            self.unread_bytes += chunk.samples.nbytes

    def read(self) -> AudioChunk | None:
        return self._loop.read(self)

    def end(self, error: WorkbenchError | None = None) -> None:
        self._loop.end(self, "failed" if error else "aborted", error)

    def reader_vanished(self) -> None:
        self.has_reader = False
        if self.finish_reason is None:
            self._loop.adopt_orphan(self)

    def _wait(self, until: Callable[[], bool]) -> None:
        while self._loop.thread is None and not until():  # the caller does the stepping
            self._loop.advance(until)
        super()._wait(until)

    @property
    def needs_model(self) -> bool:
        """Whether its next step is more than a pause."""
        if self.request.phase is Phase.CONDITIONING:
            return bool(self.stream.to_prefill or self.feed.segments[0].words)
        return not self.pauses.frames_left

    @property
    def is_typical(self) -> bool:
        """Whether its next step says anything of what steps cost."""
        is_noting = self.request.phase is Phase.CONDITIONING and self.stream.wants_text
        return self.needs_model and not (is_noting and not self.stream.to_prefill)

    def backlog(self) -> Backlog:
        stream, feed = self.stream, self.feed
        self.text_ended = feed.exhausted or stream.is_cut_short
        following = None if self.text_ended or not feed.segments else feed.segments[0]
        if self.text_ended or (following and following.pause_s) or self.must_flush:
            self.must_flush = False
            stream.flush()
        to_generate, to_vocode = stream.to_generate, stream.to_vocode + self.pauses.frames_left
        remaining_s = (to_generate + to_vocode) * self.request.spec.frame_s
        remaining_s += (feed.received_chars - feed.taken_chars) / (CHARS_PER_S * self.speed)
        to_prefill = min(
            stream.to_prefill, self.request.spec.limits[Phase.CONDITIONING].max_units_each
        )
        held_bytes, kv_needed = stream.held_bytes, stream.kv_needed
        return Backlog(
            to_condition=to_prefill or (max(1, len(following.text)) if following else 0),
            to_generate=to_generate,
            to_vocode=to_vocode,
            remaining_s=remaining_s,
            held_bytes=held_bytes + self.unread_bytes,
            needed_bytes=self._needed_bytes(held_bytes, kv_needed, following),
            is_started=held_bytes > 0,
            kv_needed=kv_needed,
            kv_tokens=stream.kv_tokens,
            is_text_open=feed.is_open,
        )

    def _needed_bytes(self, held_bytes: int, kv_needed: int, following: Segment | None) -> int:
        """A segment's length is a bound until it has been conditioned, and known from then on."""
        stream, footprint = self.stream, self.stream.runner.footprint
        if footprint.kv:  # its frames are in the pool, which has its own count
            return self.worst_bytes if kv_needed else 0
        if held_bytes:
            return held_bytes + footprint.passing_bytes(stream.to_generate, stream.to_vocode)
        if following is None or not following.words or self.pauses.frames_left:
            return 0
        return min(self.worst_bytes, footprint.worst_bytes(self.speed, len(following.text)))
