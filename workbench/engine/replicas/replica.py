"""What runs in an actor: an engine's loop, whose callers are in another process."""

import os
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import torch

from workbench.cancellation import WorkCancelled, cancelled_when
from workbench.clock import clock
from workbench.engine.failures import as_failure
from workbench.engine.local import LocalExecutor
from workbench.engine.local_job import LocalJob
from workbench.engine.orders import AnswerOrder, SpeechOrder
from workbench.engine.replicas.messages import Command, News, Opened, Started, Update
from workbench.errors import FaultError, one_line
from workbench.models.contract import VoiceData
from workbench.models.runtime.memory import free_bytes
from workbench.planning.profiles import Profile
from workbench.planning.settings import Settings
from workbench.scheduler.records import Departure, Record, StepRecord
from workbench.version import VERSION

_BUSY_S, _IDLE_S = 0.1, 1.0  # between two messages, at most
STUCK_S = 300.0


@dataclass(slots=True)
class _Sent:
    """A chunk stays in its job until the front's caller has read it, as if that caller were here.

    So a stalled reader pauses its request, and its audio counts in the ledger.
    """

    job: LocalJob
    chunks: int = 0
    pieces: int = 0
    tokens: int = 0


class Replica:
    """`news` and `obey` each have a thread of their own. The rest may wait for weights to load."""

    def identify(self) -> tuple[str, str, int]:
        """Its release, its machine and its process."""
        return VERSION, socket.gethostname(), os.getpid()

    def start(self, profile: Profile, threads: int, cwd: str) -> Started:
        with suppress(OSError):  # relative paths then mean what they do at the front
            os.chdir(cwd)
        torch.set_num_threads(threads)
        self._executor = executor = LocalExecutor(profile, threaded=True)
        self._loop, self._memory = executor.loop, profile.settings.memory
        self._sent: dict[int, _Sent] = {}
        self._opening: set[int] = set()  # the serials whose callers still wait
        self._records: list[Record] = []
        self._changed: set[int] = set()
        self._is_urgent = threading.Event()
        self._snapshot_due_s, self._moved_s = 0.0, clock()
        self._loop.journal.listeners.append(self._note)
        return Started(executor.placement, executor.snapshot())

    def configure(self, settings: Settings) -> int:
        """Gives the budget in bytes."""
        if settings.memory != self._memory:
            self._executor.set_budget(settings.memory)
            self._memory = settings.memory
        self._executor.retune(settings)
        self._snapshot_due_s = 0.0
        self._is_urgent.set()
        return self._executor.budget_bytes

    def bake(self, model: str, data: VoiceData) -> VoiceData:
        with self._executor.loaded_models.pinning():
            return self._executor.bank.baker(model).model.bake(data, self._executor.placement)

    def open(self, order: SpeechOrder | AnswerOrder, waited_s: float) -> Opened:
        # The caller's id may be used again before the abort of its last request has come.
        order = replace(order, id=str(order.serial), submitted_s=clock() - waited_s)
        job = self._start_job(order)
        with self._loop.lock:
            self._sent[job.serial] = _Sent(job)
            self._changed.add(job.serial)
            if job.chunks or job.pieces or job.finish_reason or len(self._sent) == 1:
                self._is_urgent.set()
        return Opened(job.sample_rate, job.language)

    def _start_job(self, order: SpeechOrder | AnswerOrder) -> LocalJob:
        executor = self._executor
        self._opening.add(order.serial)
        try:
            with cancelled_when(lambda: order.serial not in self._opening):
                return (
                    executor.ask(order) if isinstance(order, AnswerOrder) else executor.speak(order)
                )
        except WorkCancelled:
            raise FaultError("The request was aborted before it began.") from None
        finally:
            self._opening.discard(order.serial)

    def obey(self, policy: str, commands: list[Command]) -> None:
        self._executor.set_policy(policy)
        for command in commands:
            if sent := self._sent.get(command.serial):
                self._obey(sent, command)
            elif command.has_ended:
                self._opening.discard(command.serial)

    def _obey(self, sent: _Sent, command: Command) -> None:
        job = sent.job
        if command.has_ended:
            job.end()
            return
        with self._loop.lock:
            for _ in range(command.chunks_read):
                job.read()
            sent.chunks -= command.chunks_read
        try:
            for piece, last in command.text:
                job.push(piece, last=last)
        except Exception as error:
            job.end(as_failure(error, "the text front end"))
        if command.text:
            with self._loop.lock:
                self._changed.add(job.serial)
        if job.has_reader and not command.has_reader:
            job.reader_vanished()

    def _note(self, record: Record) -> None:
        self._records.append(record)
        if isinstance(record, StepRecord):
            self._moved_s = record.end_s
            self._changed.update(row.serial for row in record.rows)
            is_writing = record.model not in self._executor.bank.models.entries
            if is_writing or any(row.audio_s for row in record.rows):
                self._is_urgent.set()
            if not self._sent:  # its requests were aborted, and their room is free only now
                self._snapshot_due_s = 0.0
                self._is_urgent.set()
        elif isinstance(record, Departure):
            self._changed.add(record.serial)
            self._snapshot_due_s = 0.0
            self._is_urgent.set()

    def news(self) -> News:
        """It waits for something that a caller can use. The rest goes along, or a little later."""
        self._is_urgent.wait(_BUSY_S if self._sent else _IDLE_S)
        self._check_health()
        with self._loop.lock:
            self._is_urgent.clear()
            records, self._records = self._records, []
            changed, self._changed = self._changed & self._sent.keys(), set()
            updates = [self._update(self._sent[serial]) for serial in changed]
            snapshot = None
            if clock() >= self._snapshot_due_s:
                snapshot, self._snapshot_due_s = self._executor.snapshot(), clock() + _BUSY_S / 2
        return News(clock(), records, updates, snapshot)

    def _check_health(self) -> None:
        """One that fails each request at once is the least loaded, and would be given them all."""
        if not self._loop.is_running:
            raise FaultError("its loop has stopped")
        if not self._loop.is_stepping:
            self._moved_s = clock()
        elif clock() - self._moved_s > STUCK_S:
            raise FaultError(f"a step took more than {STUCK_S:g} s")
        if not (placement := self._executor.placement).is_cpu:
            try:
                free_bytes(placement.device)  # after most CUDA errors, every call fails
            except RuntimeError as error:
                raise FaultError(f"its GPU failed: {one_line(error)}") from None

    def _update(self, sent: _Sent) -> Update:
        job = sent.job
        update = Update(
            job.serial,
            list(islice(job.chunks, sent.chunks, None)),
            job.pieces[sent.pieces :],
            job.tokens[sent.tokens :],
            job.status,
            job.request.playback.underrun_s,
            job.finish_reason,
            job.error,
        )
        sent.chunks += len(update.chunks)
        sent.pieces += len(update.pieces)
        sent.tokens += len(update.tokens)
        if job.finish_reason:
            del self._sent[job.serial]
        return update
