"""What runs in an actor: an `EngineCore`, whose callers are in another process."""

import os
import pickle
import queue
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

import torch

from workbench.cancellation import POLL_S, WorkCancelled, cancelled_when, check_cancelled
from workbench.clock import clock
from workbench.engine.core import EngineCore
from workbench.engine.failures import as_failure
from workbench.engine.replicas.messages import (
    Call,
    Command,
    Opened,
    Outputs,
    PickledPolicy,
    ReplicaLostError,
    Started,
    Update,
)
from workbench.engine.request import Request
from workbench.errors import FaultError, one_line
from workbench.models.catalog import CATALOG
from workbench.models.contract import VoiceData
from workbench.planning.profiles import Profile
from workbench.planning.settings import Settings
from workbench.scheduler.policies import POLICIES
from workbench.scheduler.policy import Choice, Policy, PolicyInput
from workbench.scheduler.records import Departure, Record, StepRecord
from workbench.version import VERSION
from workbench.voicebank.baker import PackedVoice

_BUSY_S, _IDLE_S = 0.1, 1.0  # between two messages, at most
STUCK_S = 300.0


@dataclass(slots=True)
class _Sent:
    """A chunk stays here until the front's caller has read it, as if that caller were local.

    So a stalled reader pauses its request, and its audio counts against the budget.
    """

    request: Request
    chunks: int = 0
    pieces: int = 0
    tokens: int = 0


class Replica:
    """`poll_outputs` and `send_commands` have their own threads. Other calls may block."""

    def identify(self) -> tuple[str, str, int]:
        """Its release, its machine and its process."""
        return VERSION, socket.gethostname(), os.getpid()

    def add_model(self, name: str, pickled: bytes) -> None:
        """Register a plugin of the front's, which sent it."""
        try:
            CATALOG.register(name, pickle.loads(pickled))
        except Exception as error:
            raise FaultError(
                f"A replica cannot load the model {name}: {one_line(error)}. "
                "Install what it imports on every machine."
            ) from None

    def start(self, profile: Profile, threads: int, cwd: str) -> Started:
        with suppress(OSError):  # relative paths then mean what they do at the front
            os.chdir(cwd)
        torch.set_num_threads(threads)
        self._core = core = EngineCore(profile, threaded=True)
        self._table, self._memory = core.table, profile.settings.memory
        self._sent: dict[int, _Sent] = {}
        self._opening: set[int] = set()  # the serials whose callers still wait
        self._wanted_voices: dict[int, str] = {}  # that the front has not been asked for yet
        self._voice_answers: dict[int, queue.SimpleQueue[PackedVoice]] = {}
        self._records: list[Record] = []
        self._changed: set[int] = set()
        self._policy_version = 0
        self._is_urgent = threading.Event()
        self._snapshot_due_s, self._moved_s = 0.0, clock()
        self._table.journal.listeners.append(self._on_record)
        return Started(core.placement, core.snapshot())

    def configure(self, settings: Settings) -> int:
        """Gives the budget in bytes."""
        if settings.memory != self._memory:
            self._core.set_budget(settings.memory)
            self._memory = settings.memory
        self._core.retune(settings)
        self._snapshot_due_s = 0.0
        self._is_urgent.set()
        return self._core.budget_bytes

    def bake(self, model: str, data: VoiceData) -> VoiceData:
        with self._core.loaded_models.pinning():
            return self._core.bank.baker(model).model.bake(data, self._core.placement)

    def open(
        self, policy: PickledPolicy | None, call: Call, serial: int, waited_s: float
    ) -> Opened:
        self._use_policy(policy)
        request = self._start_request(call, serial, clock() - waited_s)
        with self._table.lock:
            self._sent[request.serial] = _Sent(request)
            self._changed.add(request.serial)
            has_news = request.chunks or request.pieces or serial in self._wanted_voices
            if has_news or request.finish_reason or len(self._sent) == 1:
                self._is_urgent.set()
        return Opened(request.sample_rate, request.language, request.times_words_late)

    def _start_request(self, call: Call, serial: int, submitted_s: float) -> Request:
        start: Callable[..., Request] = self._core.ask
        if call.method == "speak":
            start = partial(self._core.speak, find_voice=partial(self._ask_for_voice, serial))
        request_id = str(serial)  # the caller's may be reused before its last abort has come
        self._opening.add(serial)
        try:
            with cancelled_when(lambda: serial not in self._opening):
                return start(
                    request_id,
                    submitted_s,
                    call.model,
                    call.options,
                    serial=serial,
                    **call.arguments,
                )
        except WorkCancelled:
            raise FaultError("The request was aborted before it began.") from None
        except FaultError:
            self._check_running()  # so that the request moves, if this replica is at fault
            raise
        finally:
            self._opening.discard(serial)

    def _ask_for_voice(self, serial: int, name: str) -> PackedVoice:
        answer = queue.SimpleQueue[PackedVoice]()
        with self._table.lock:
            self._wanted_voices[serial], self._voice_answers[serial] = name, answer
            self._changed.add(serial)
        self._is_urgent.set()
        try:
            while True:
                check_cancelled()
                with suppress(queue.Empty):
                    return answer.get(timeout=POLL_S)
        finally:
            with self._table.lock:
                self._wanted_voices.pop(serial, None)
                del self._voice_answers[serial]

    def _use_policy(self, policy: PickledPolicy | None) -> None:
        if policy is None:
            return
        function = _unpickle(policy.function) if policy.function else POLICIES[policy.name]
        with self._table.lock:
            if policy.version > self._policy_version:
                self._policy_version = policy.version
                self._core.set_policy(policy.name, function)

    def send_commands(self, policy: PickledPolicy | None, commands: list[Command]) -> None:
        self._use_policy(policy)
        for command in commands:
            if sent := self._sent.get(command.serial):
                self._run_command(sent, command)
            elif command.has_ended:
                self._opening.discard(command.serial)

    def _run_command(self, sent: _Sent, command: Command) -> None:
        request = sent.request
        if command.has_ended:
            request.end()
            return
        with self._table.lock:
            for _ in range(command.chunks_read):
                request.read()
            sent.chunks -= command.chunks_read
            if command.played_s is not None:
                request.report_played(command.played_s)
            if command.voice and (answer := self._voice_answers.get(command.serial)):
                answer.put(command.voice)
        try:
            for piece, last in command.text:
                request.push(piece, last=last)
        except Exception as error:
            request.end(as_failure(error, "the text front end"))
        if command.text:
            with self._table.lock:
                self._changed.add(request.serial)
        if request.has_reader and not command.has_reader:
            request.lose_reader()

    def _on_record(self, record: Record) -> None:
        self._records.append(record)
        if isinstance(record, StepRecord):
            self._moved_s = record.end_s
            self._changed.update(row.serial for row in record.rows)
            is_writing = record.model not in self._core.bank.models.entries
            if is_writing or any(row.audio_s for row in record.rows):
                self._is_urgent.set()
            if not self._sent:  # its requests were aborted, and their room is free only now
                self._snapshot_due_s = 0.0
                self._is_urgent.set()
        elif isinstance(record, Departure):
            self._changed.add(record.serial)
            self._snapshot_due_s = 0.0
            self._is_urgent.set()

    def poll_outputs(self) -> Outputs:
        """Wait for something that a caller can use, or for a short time. Give all that is new."""
        self._is_urgent.wait(_BUSY_S if self._sent else _IDLE_S)
        self._check_health()
        with self._table.lock:
            self._check_running()  # under the lock, or its requests might fail and not move
            self._is_urgent.clear()
            records, self._records = self._records, []
            changed, self._changed = self._changed & self._sent.keys(), set()
            updates = [self._update(self._sent[serial]) for serial in changed]
            snapshot = None
            if clock() >= self._snapshot_due_s:
                snapshot, self._snapshot_due_s = self._core.snapshot(), clock() + _BUSY_S / 2
            version, error = self._policy_version, self._core.policy_error
        return Outputs(clock(), records, updates, snapshot, version, error)

    def _check_running(self) -> None:
        """A replica that fails requests at once is the least loaded, and would get them all."""
        if not self._table.is_running:
            cause = (self._table.failure or "its loop has stopped").partition(". ")[0]
            raise ReplicaLostError(cause[0].lower() + cause[1:].rstrip("."))

    def _check_health(self) -> None:
        if not self._core.loop.is_stepping:
            self._moved_s = clock()
        elif clock() - self._moved_s > STUCK_S:
            raise FaultError(f"a step took more than {STUCK_S:g} s")
        with suppress(FaultError):  # the engine has then stopped
            self._core.loop.check_gpu()

    def _update(self, sent: _Sent) -> Update:
        request = sent.request
        update = Update(
            request.serial,
            list(islice(request.chunks, sent.chunks, None)),
            request.pieces[sent.pieces :],
            request.tokens[sent.tokens :],
            request.status,
            request.playback.underrun_s,
            request.finish_reason,
            request.error,
            self._wanted_voices.pop(request.serial, None),
        )
        sent.chunks += len(update.chunks)
        sent.pieces += len(update.pieces)
        sent.tokens += len(update.tokens)
        if request.finish_reason:
            del self._sent[request.serial]
        return update


def _unpickle(pickled: bytes) -> Policy:
    """A policy that cannot be loaded here fails when it is first called, like any broken one."""
    try:
        function: Policy = pickle.loads(pickled)
    except Exception as error:
        cause = error

        def fail(_: PolicyInput) -> Choice:
            raise cause

        return fail
    return function
