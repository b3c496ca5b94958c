"""Keeps an engine's recent requests and steps in memory."""

import math
import time
import uuid
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from workbench.engine.history.blocks import BLOCK_S, Block
from workbench.engine.request import Request
from workbench.engine.request_table import RequestTable
from workbench.engine.snapshot import Snapshot
from workbench.engine.timeline import Summary, Timeline
from workbench.errors import WorkbenchError
from workbench.scheduler.records import Arrival, Departure, Interruption, Record, StepRecord
from workbench.scheduler.work import Phase
from workbench.sizes import MIB

KEPT_REQUESTS, KEPT_STEP_BYTES = 5000, 8 * MIB
_KEPT_CHUNKS = 250_000
_SNAPSHOT_S = 0.5
_CLOCK_JUMP_S = 1.0  # the machine has slept, or its clock has been set
_MAX_VOICE_CHARS = 200


class DiskWriter(Protocol):
    path: Path
    keeps_text: bool
    problem: str  # why it has stopped writing, if it has

    def add(self, new: Timeline | Block) -> None: ...
    def flush(self) -> bool: ...


class Recorder:
    """It listens to the journal, under the table's lock. It holds the engine weakly.

    `snapshot` and `describe_setup` are the engine's methods.
    """

    def __init__(
        self,
        table: RequestTable[Any],
        snapshot: Callable[[], Snapshot],
        describe_setup: Callable[[], dict[str, Any]],
        is_virtual: bool,
    ) -> None:
        self.table, self.session = table, uuid.uuid4().hex
        self._snapshot = weakref.WeakMethod(snapshot)
        self._describe_setup = weakref.WeakMethod(describe_setup)
        self._is_virtual, self._epoch_s = is_virtual, time.time() - table.clock()
        self._running: dict[int, Timeline] = {}
        self._ended: OrderedDict[int, Timeline] = OrderedDict()
        self._ended_chunks = 0
        self._blocks: deque[Block] = deque()
        self._block_bytes = 0
        self._block: Block | None = None  # the one that is being filled
        self._block_due_s = self._snapshot_due_s = -math.inf
        self._refusals = count(-1, -1)
        self.began, self.forgot_until = self.now, -math.inf  # in seconds since 1970
        self.writer: DiskWriter | None = None
        self._written_s = -math.inf  # when its last writer left
        self._recorded_s = table.clock()  # where the next block starts
        table.listen(self._record, self._end_all)

    def setup(self) -> dict[str, Any] | None:
        """The engine's settings and hardware, or None if the engine has gone."""
        describe = self._describe_setup()
        return describe() if describe else None

    def set_writer(self, writer: DiskWriter | None) -> None:
        """A new writer also gets all in memory that no earlier one had."""
        with self.table.lock:
            self.close_block()
            self.writer = writer
            if writer is None:
                self._written_s = self.table.clock()
                return
            ended = (t for t in self._ended.values() if t.until_s(0.0) > self._written_s)
            blocks = (block for block in self._blocks if block.end_s > self._written_s)
            for timeline in (*ended, *self._running.values()):
                writer.add(timeline)
            for block in blocks:
                writer.add(block)

    # What the journal says.

    def _record(self, record: Record) -> None:
        if isinstance(record, StepRecord):
            self._add_step(record)
        elif isinstance(record, Interruption):
            self._block_at(record.end_s).add_interruption(record)
        elif isinstance(record, Arrival):
            queued_s = max(record.at_s, record.queued_s)
            self._start(record.serial, record.model, record.at_s, queued_s, record.realtime)
            self._block_at(queued_s)
        elif timeline := self._running.get(record.serial):
            if isinstance(record, Departure):
                timeline.ended_s, timeline.reason = record.at_s, record.reason
                self._end(timeline)
            else:
                timeline.add_wait(record)
            self._block_at(record.at_s)

    def _add_step(self, step: StepRecord) -> None:
        if step.phase is Phase.VOCODER:
            for row in step.rows:
                if row.audio_s and (timeline := self._running.get(row.serial)):
                    timeline.made.extend((step.end_s, row.audio_s))
        self._block_at(step.end_s).add_step(step)

    def _block_at(self, now_s: float) -> Block:
        """Each block starts where the last one ended, so a missing one shows."""
        if self._block is None or now_s >= self._block_due_s:
            self.close_block()
            self._block, self._block_due_s = Block(self._recorded_s, now_s), now_s + BLOCK_S
            self._snapshot_due_s = -math.inf  # so that any block can be drawn without the others
        block = self._block
        block.end_s = max(block.end_s, now_s)
        if now_s >= self._snapshot_due_s and (snapshot := self._snapshot()):
            self._snapshot_due_s = now_s + _SNAPSHOT_S
            self.table.run_housekeeping(lambda: block.add_state(now_s, snapshot()))
        return block

    def close_block(self) -> None:
        """A closed block never changes, so it can be read without the lock."""
        if (block := self._block) is None:
            return
        self._block, self._recorded_s = None, block.end_s
        self._blocks.append(block)
        self._block_bytes += block.num_bytes
        while self._block_bytes > KEPT_STEP_BYTES:
            self._block_bytes -= (oldest := self._blocks.popleft()).num_bytes
            self.forgot_until = max(self.forgot_until, self._epoch_s + oldest.end_s)
        if self.writer:
            self.writer.add(block)

    def _start(
        self, serial: int, model: str, submitted_s: float, queued_s: float, realtime: bool
    ) -> Timeline:
        epoch_s = time.time() - self.table.clock()
        if not self._is_virtual and abs(epoch_s - self._epoch_s) > _CLOCK_JUMP_S:
            self._epoch_s = epoch_s
        timeline = Timeline(serial, model, submitted_s, queued_s, self._epoch_s, realtime)
        timeline.id, self._running[serial] = str(serial), timeline
        if self.writer:
            timeline.text = [] if self.writer.keeps_text else None
            self.writer.add(timeline)
        return timeline

    def _end(self, timeline: Timeline) -> None:
        self._ended[timeline.serial] = self._running.pop(timeline.serial)
        self._ended_chunks += len(timeline.made) // 2
        while len(self._ended) > KEPT_REQUESTS or self._ended_chunks > _KEPT_CHUNKS:
            _, oldest = self._ended.popitem(last=False)
            self._ended_chunks -= len(oldest.made) // 2
            self.forgot_until = max(self.forgot_until, oldest.epoch_s + oldest.until_s(0.0))

    def _end_all(self) -> None:
        """An engine that has failed records no departures."""
        for timeline in list(self._running.values()):
            timeline.ended_s, timeline.reason = self.table.clock(), "failed"
            timeline.error = timeline.error or "The engine stopped."
            self._end(timeline)

    # What the engine and the server know of a request, and the records do not.

    def _find(self, serial: int) -> Timeline | None:
        return self._running.get(serial) or self._ended.get(serial)

    def attach(self, request: Request, *, speaks: bool = True) -> None:
        """From now on, the request notes its text and its reads in its timeline."""
        with self.table.lock:
            if timeline := self._find(request.serial):
                request.timeline = timeline
                timeline.id, timeline.speaks, timeline.notes_reads = request.id, speaks, True
                if request.error:
                    timeline.set_error(request.error)

    def describe(
        self,
        serial: int,
        *,
        text: str = "",
        voice: object = None,
        priority: int = 0,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        with self.table.lock:
            if timeline := self._find(serial):
                timeline.voice = voice[:_MAX_VOICE_CHARS] if isinstance(voice, str) else ""
                timeline.priority, timeline.tags = priority, tags or {}
                timeline.add_text(text, timeline.submitted_s)

    def rename(self, serial: int, request_id: str) -> None:
        """Record it under the id that its caller knows, which another caller may also use."""
        with self.table.lock:
            if timeline := self._find(serial):
                timeline.id = request_id

    def set_error(self, serial: int, error: WorkbenchError) -> None:
        """For a request that ran outside this engine."""
        with self.table.lock:
            if timeline := self._find(serial):
                timeline.set_error(error)

    def refused(
        self,
        request_id: str,
        *,
        model: str,
        chars: int,
        priority: int = 0,
        tags: Mapping[str, str] | None = None,
        error: WorkbenchError | str,
        at_s: float | None = None,
    ) -> int:
        """Record a request that never reached the queue, and give its serial."""
        with self.table.lock:
            now_s = self.table.clock()
            at_s = now_s if at_s is None else at_s
            timeline = self._start(next(self._refusals), model, at_s, now_s, realtime=True)
            timeline.id, timeline.chars = request_id, chars
            timeline.priority, timeline.tags = priority, tags or {}
            timeline.ended_s, timeline.reason = now_s, "failed"
            if isinstance(error, str):
                timeline.error = error
            else:
                timeline.set_error(error)
            self._end(timeline)
            self._block_at(now_s)
            return timeline.serial

    # What it gives.

    @property
    def now(self) -> float:
        """In seconds since 1970. On a virtual clock, it runs ahead of the real time."""
        return self._epoch_s + self.table.clock() if self._is_virtual else time.time()

    def summary(self, serial: int) -> Summary | None:
        with self.table.lock:
            timeline = self._find(serial)
            return timeline.summary(self.table.clock(), self.session) if timeline else None

    def ended_serial(self, request_id: str) -> int | None:
        """Of the latest request with that id that has ended, or was refused."""
        with self.table.lock:
            return next(
                (t.serial for t in reversed(self._ended.values()) if t.id == request_id), None
            )

    def timelines(self) -> list[Timeline]:
        """Those of running requests are copies. An ended one can only gain reads."""
        with self.table.lock:
            return [*self._ended.values(), *(each.copy() for each in self._running.values())]

    def blocks(self) -> list[Block]:
        with self.table.lock:
            if self._running:  # the time since their last step is part of the record too
                self._block_at(self.table.clock())
            self.close_block()
            return list(self._blocks)
