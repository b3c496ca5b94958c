"""One request: its text, its model's state, its place in the scheduler and its unread audio."""

import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.audio.chunk import AudioChunk
from workbench.engine.failures import as_failure, log_failure
from workbench.engine.notifier import Notifier
from workbench.engine.output import AudioOptions, AudioOutput
from workbench.engine.request_table import RequestTable
from workbench.engine.scope import add_to_scope
from workbench.engine.text_queue import FLUSHED, TextQueue
from workbench.engine.timeline import Timeline
from workbench.errors import WorkbenchError
from workbench.models.contract import Stream, Usage
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.records import FinishReason
from workbench.scheduler.request import RequestState
from workbench.scheduler.scheduler import Scheduler
from workbench.scheduler.work import CHARS_PER_S, Backlog, Phase
from workbench.text.segments import Delivery, Segment

MAX_WAITING_CHARS = 16_384  # above this, an iterator is not asked for more


@dataclass(frozen=True, slots=True)
class SpeechMetrics:
    first_audio_s: float | None  # from submission to the first chunk
    total_s: float | None  # from submission to the end
    audio_s: float
    underrun_s: float

    @property
    def smooth(self) -> bool:
        return self.underrun_s <= SMOOTH_UNDERRUN_S


@dataclass(frozen=True, slots=True)
class TextStatus:
    segmented_chars: int = 0
    committed_chars: int = 0
    warnings: tuple[str, ...] = ()
    usage: Usage | None = None


@dataclass(frozen=True, slots=True)
class Turn:
    """A stretch of a request in one voice and at one speed. Most requests have one."""

    stream: Stream
    speed: float = 1.0  # what the model was asked for
    stretch: float = 1.0  # the rest of the request's speed


@dataclass(eq=False)
class EngineRef:
    """Keeps an engine open while a `Speech` or an `Answer` runs, even if nothing else does."""

    engine: object


class Request(RequestState):
    """Its table's lock guards it. Its caller, the loop and the scheduler all share this object."""

    sample_rate: int
    language: str
    times_words_late: bool  # its words come after their audio, as an autoregressive model's do

    def __init__(
        self, table: RequestTable[Any], id: str, serial: int, realtime: bool, submitted_s: float
    ) -> None:
        super().__init__(serial, realtime, submitted_s)
        self.table, self.id = table, id
        self.chunks: deque[AudioChunk] = deque()  # unread
        self.unread_bytes = 0
        self.pieces: list[str] = []  # what a language model has written
        self.tokens: list[int] = []
        self.finish_reason: FinishReason | None = None
        self.error: WorkbenchError | None = None
        self.ended_s: float | None = None
        self.output_ready = Notifier()  # a chunk or a piece came, or it ended
        self.text_wanted = Notifier()
        self.wait_until: Callable[[Callable[[], object]], None] = self.output_ready.wait
        self.has_reader = True
        self.stop_text: Callable[[], object] | None = None  # cancels the reading of its text
        self.answer: Request | None = None  # the language model's request that writes its text
        self.timeline: Timeline | None = None  # its entry in the engine's history
        self.change_delivery: Callable[[Request, Delivery], None] | None = None
        self._engine_ref: weakref.ref[EngineRef] | None = None

    def schedule(
        self, scheduler: Scheduler["Request"], turn: Turn, text: TextQueue, audio: AudioOptions
    ) -> None:
        """Give it the model's state and its text, and queue it."""
        runner = turn.stream.runner
        self._scheduler, self.text, self.text_wanted = scheduler, text, text.taken
        self.output = AudioOutput(audio, turn.stream, turn.stretch)
        self.sample_rate = self.output.sample_rate
        self.times_words_late = runner.spec.is_autoregressive
        self.language = turn.stream.text_rules.language if runner.spec.speaks else ""
        self.must_flush = False  # it must end its passage without waiting for more text
        self._last_reason: FinishReason | None = None  # set once it has no more text to take
        self._earlier_usage, self._has_run_on = Usage(0, 0), False  # of the turns that are over
        self._set_turn(turn)
        self.queued_s = self.table.clock()
        self.table.add(self)
        scheduler.add(self, runner.spec, runner.costs)
        self.refresh()

    def _set_turn(self, turn: Turn) -> None:
        self.stream, self._speed, self.stretch = turn.stream, turn.speed, turn.stretch
        self.rate_ratio = self.sample_rate / turn.stream.runner.sample_rate
        self.worst_bytes = worst_bytes(turn, self.text)
        self._next_delivery: Delivery | None = None
        self._is_changing = False

    def begin_turn(self, turn: Turn) -> None:
        """Go on with another stream. The last one has no work left, and no step in flight."""
        self._earlier_usage = self.status.usage or self._earlier_usage
        self._has_run_on |= self.stream.has_run_on
        self.close_stream()
        self._set_turn(turn)
        self.output.follow(turn.stream, turn.stretch)
        self._scheduler.move(self, turn.stream.runner.spec, turn.stream.runner.costs)
        self.refresh()

    # What its caller does.

    @property
    def status(self) -> TextStatus:
        text, usage, earlier = self.text, self.stream.usage, self._earlier_usage
        usage = usage and Usage(
            earlier.input_tokens + usage.input_tokens, earlier.output_tokens + usage.output_tokens
        )
        return TextStatus(text.segmented_chars, text.committed_chars, tuple(text.warnings), usage)

    @property
    def metrics(self) -> SpeechMetrics:
        started_s = self.playback.started_s
        return SpeechMetrics(
            None if started_s is None else started_s - self.submitted_s,
            None if self.ended_s is None else self.ended_s - self.submitted_s,
            self.playback.produced_s,
            self.playback.underrun_s,
        )

    @property
    def can_take_text(self) -> bool:
        return self.text.received_chars - self.text.segmented_chars < MAX_WAITING_CHARS

    def push(self, piece: str, *, last: bool = False) -> None:
        self.text.push(piece, last=last)
        self.refresh()

    def read(self) -> AudioChunk | None:
        """The next chunk, if one is ready."""
        with self.table.lock:
            if not self.chunks:
                return None
            chunk = self.chunks.popleft()
            self.unread_bytes -= chunk.samples.nbytes
            if self.is_paused or self._scheduler.waiting:
                self.table.lock.notify_all()
            self.playback.read(chunk.duration_s, now_s := self.table.clock())
            if self.timeline:
                self.timeline.reads.append(now_s)
            return chunk

    def report_played(self, played_s: float) -> None:
        """It counts after the request has finished too, since its player goes on."""
        with self.table.lock:
            if self.is_playing and self.finish_reason != "aborted":
                self.playback.report(played_s, self.table.clock())
                self.table.note_report(self.serial, self.playback)

    def wait(self, until: Callable[[], bool]) -> None:
        """Block the calling thread. Ctrl-C aborts the request."""
        try:
            self.wait_until(until)
        except KeyboardInterrupt:
            self.end()
            raise

    def attach_reader(self, reader: object, engine: object) -> EngineRef:
        """`reader` is its `Speech` or `Answer`, which must keep the result."""
        own = weakref.ref(self)  # a raised error's traceback holds the reader, and this the error

        def on_collected() -> None:
            if request := own():
                request.lose_reader()

        weakref.finalize(reader, on_collected).atexit = False
        add_to_scope(self)
        self._engine_ref = weakref.ref(held := EngineRef(engine))
        if self.finish_reason:
            held.engine = None
        return held

    def lose_reader(self) -> None:
        """The garbage collector calls this at any point of any thread, so the loop ends it."""
        self.has_reader = False
        if self.finish_reason is None:
            self.table.orphans.append(self)
            with self.table.lock:
                self.table.lock.notify_all()

    # What the loop does.

    def refresh(self) -> None:
        """Tell the scheduler what work it has, after a change in its text."""
        with self.table.lock:
            if not (self.in_flight or self._is_changing) and (backlog := self.measure_backlog()):
                self._scheduler.update(self, backlog, self.table.clock())
                self.finish_if_done()
                if self.phase:
                    self.table.lock.notify_all()

    def act_on(self, segment: Segment) -> None:
        """Take a segment with no words: a pause, a flush or a change of delivery."""
        if segment.delivery or segment is FLUSHED:
            self._next_delivery = segment.delivery
            self.output.begin_drain()
        else:
            speed = self._speed * self.stretch if segment.follows_speed else 1
            self.output.begin_pause(segment.pause_s / speed)

    def add_chunk(self, chunk: AudioChunk) -> None:
        if len(chunk.samples) and not self.finish_reason:
            self.chunks.append(chunk)
            self.unread_bytes += chunk.samples.nbytes

    def measure_backlog(self) -> Backlog | None:
        """None if it has ended. The model's code runs here, and an exception there ends it."""
        try:
            return None if self.finish_reason else self._backlog()
        except Exception as error:
            self.end(as_failure(error, "the text front end"))
            return None

    def _backlog(self) -> Backlog:
        stream, text = self.stream, self.text
        has_ended = text.is_exhausted or stream.is_cut_short
        following = None if has_ended or not text.segments else text.segments[0]
        if has_ended or self.must_flush or (following and _interrupts_speech(following)):
            self.must_flush = False
            stream.flush()
        to_prefill, to_generate, to_vocode = stream.to_prefill, stream.to_generate, stream.to_vocode
        if has_ended:
            is_capped = stream.is_cut_short or stream.has_run_on or self._has_run_on
            self._last_reason = "length" if is_capped else "finished"
            if not (to_prefill or to_generate or to_vocode):
                self.output.begin_drain()
        to_vocode += self.output.frames_left
        if self._next_delivery and self.change_delivery and not to_vocode:
            delivery, self._next_delivery, self._is_changing = self._next_delivery, None, True
            self.change_delivery(self, delivery)
        model_s = (to_generate + to_vocode) * self.spec.frame_s
        model_s += (text.received_chars - text.taken_chars) / (CHARS_PER_S * self._speed)
        if to_prefill:
            to_prefill = min(to_prefill, self.spec.limits[Phase.CONDITIONING].max_units_each)
        return Backlog(
            to_condition=to_prefill or (max(1, len(following.text)) if following else 0),
            to_generate=to_generate,
            to_vocode=to_vocode,
            remaining_s=model_s / self.stretch,
            held_bytes=(held_bytes := stream.held_bytes),
            kv_needed=(kv_needed := stream.kv_needed),
            needed_bytes=self._needed_bytes(held_bytes, kv_needed, following),
            kv_tokens=stream.kv_tokens,
            is_text_open=text.is_open,
            decodes_whole=bool(stream.whole_decode_bytes),
            is_changing_voice=self._is_changing,
        )

    def _needed_bytes(self, held_bytes: int, kv_needed: int, following: Segment | None) -> int:
        """A segment's length is a bound until it has been conditioned, and known from then on."""
        stream, footprint = self.stream, self.stream.runner.footprint
        if footprint.kv:  # its frames are in the KV pool, which is counted apart
            return self.worst_bytes if kv_needed else 0
        if held_bytes:
            return held_bytes + footprint.passing_bytes(stream.to_generate, stream.to_vocode)
        if following is None or not following.words or self.output.frames_left:
            return 0
        own = footprint.worst_bytes(self._speed, len(following.text), stream.whole_decode_bytes)
        return min(self.worst_bytes, own)

    def finish_if_done(self) -> None:
        if self._last_reason and self.phase is None:
            self.finish(self._last_reason)
        elif not self.has_reader and (self.is_paused or not self.spec.speaks):
            self.end()  # it would wait for ever, or write for nobody

    # How it ends.

    def end(self, error: WorkbenchError | None = None) -> None:
        """Abort it, or fail it with `error`."""
        self.finish("failed" if error else "aborted", error)

    def finish(self, reason: FinishReason, error: WorkbenchError | None = None) -> None:
        """Every request leaves here, whether it is done, aborted or failed."""
        with self.table.lock:
            if self.finish_reason is None:
                self.table.remove(self)
                self.ended_s = self.table.clock()
                self._release(reason, self.ended_s)
                self.tell_readers(reason, error)
                self.table.lock.notify_all()  # others may be waiting for its memory

    def _release(self, reason: FinishReason, now_s: float) -> None:
        self._scheduler.remove(self, reason, now_s)
        if not self.in_flight:
            self.close_stream()

    def close_stream(self) -> None:
        """A plugin's `close` may raise, and that must not stop the engine."""
        try:
            self.stream.close()
        except Exception as error:
            log_failure(error, "its stream's close")

    def tell_readers(self, reason: FinishReason, error: WorkbenchError | None) -> None:
        if reason == "aborted":
            self.chunks.clear()
        self.error, self.finish_reason = error, reason
        if error and self.timeline:
            self.timeline.set_error(error)
        self.change_delivery = None  # it holds the model, and a notebook keeps requests for good
        if self.stop_text:
            self.stop_text()
        self.text_wanted.notify()
        self.output_ready.notify()
        if self.answer:
            self.answer.end()
        if held := self._engine_ref and self._engine_ref():
            held.engine = None

    def forget_threads(self) -> None:
        """After a fork, drop all that could hold a lock of the parent's."""
        self.output_ready, self.text_wanted = Notifier(), Notifier()
        self.wait_until, self.stop_text, self.answer = self.output_ready.wait, None, None


def _interrupts_speech(segment: Segment) -> bool:
    return bool(segment.pause_s or segment.delivery or segment is FLUSHED)


def worst_bytes(turn: Turn, text: TextQueue) -> int:
    """The most memory that any one of a request's segments could need."""
    footprint = turn.stream.runner.footprint
    longest = None if footprint.kv else text.longest_segment_chars  # a passage joins segments
    return footprint.worst_bytes(turn.speed, longest, turn.stream.whole_decode_bytes)
