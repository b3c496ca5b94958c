"""Which replica takes each request, and what becomes of the request if that replica dies."""

import logging
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from workbench.cancellation import WorkCancelled
from workbench.clock import clock
from workbench.engine.failures import as_failure
from workbench.engine.replicas.client import ReplicaClient
from workbench.engine.replicas.cluster import Actor
from workbench.engine.replicas.messages import (
    Call,
    Command,
    Opened,
    Outputs,
    PickledPolicy,
    ReplicaLostError,
)
from workbench.engine.replicas.remote_request import RemoteRequest
from workbench.engine.request_table import RequestTable
from workbench.errors import FaultError, QueueFullError, WorkbenchError
from workbench.scheduler.policies import DEFAULT_POLICY
from workbench.scheduler.records import (
    Interruption,
    Journal,
    MemoryWait,
    Record,
    StepRecord,
    TextWait,
)
from workbench.voicebank.baker import Baker, PackedVoice, VoiceNotCachedError

_log = logging.getLogger(__name__)
_MOST_MOVES = 2  # the request itself may be what kills the replicas
_RESTART_WAIT_S = 120.0


class Router:
    """`table.lock` guards it. `send_model` gives a replica a model, if that is a plugin."""

    def __init__(self, send_model: Callable[[Actor, str], None]) -> None:
        self.table = RequestTable[RemoteRequest](Journal())
        self.replicas: dict[int, ReplicaClient] = {}  # those that are up
        self.policy = PickledPolicy(0, DEFAULT_POLICY, None)
        self.policy_error: str | None = None
        self._send_model = send_model
        self._by_serial: weakref.WeakValueDictionary[int, RemoteRequest]
        self._by_serial = weakref.WeakValueDictionary()

    def set_policy(self, name: str, pickled: bytes | None, error: str | None = None) -> None:
        with self.table.lock:
            self.policy = PickledPolicy(self.policy.version + 1, name, pickled)
            self.policy_error = error
            for replica in self.replicas.values():
                replica.outbox.put(None)

    def least_loaded(
        self, model: str, without: frozenset[ReplicaClient] = frozenset()
    ) -> ReplicaClient | None:
        """Among equals, one that has the model loaded, and then each in turn."""

        def load(replica: ReplicaClient) -> tuple[int, bool, int]:
            state = replica.snapshot.models.get(model)
            return len(replica.serials), not (state and state.mode), replica.last_serial

        with self.table.lock:
            return min(set(self.replicas.values()) - without, key=load, default=None)

    def submit(
        self, request_id: str, submitted_s: float, call: Call, baker: Baker | None = None
    ) -> RemoteRequest:
        table = self.table
        with table.lock:
            table.check_can_add(request_id)
            request = RemoteRequest(
                table, request_id, table.journal.next_serial(), submitted_s, call, baker
            )
            table.add(request)
            self._by_serial[request.serial] = request
        try:
            self._place(request)
        except BaseException as error:
            with table.lock:
                if request.has_arrived or not isinstance(error, WorkbenchError):
                    request.end(error if isinstance(error, WorkbenchError) else None)
                elif not request.finish_reason:  # it was refused, so it leaves no trace
                    del table.requests[request_id], self._by_serial[request.serial]
            raise
        return request

    def _unfinished(self, serial: int) -> RemoteRequest | None:
        request = self._by_serial.get(serial)
        return request if request and not request.finish_reason else None

    def _place(self, request: RemoteRequest) -> None:
        full: dict[ReplicaClient, QueueFullError] = {}
        while replica := self._assign(request, full):
            try:
                opened = self._open(request, replica)
            except WorkbenchError as error:
                with self.table.lock:
                    request.leave_replica()
                    if isinstance(error, QueueFullError):
                        full[replica] = error
                    elif isinstance(error, ReplicaLostError):
                        self._remove(replica)
                        _count_move(request, replica, str(error))
                    else:
                        raise
                continue
            with self.table.lock:
                request.sample_rate, request.language = opened.sample_rate, opened.language
                request.times_words_late = opened.times_words_late
                if not request.finish_reason:
                    request.record_arrival()
                if self.replicas.get(replica.index) is replica or request.finish_reason:
                    request.mark_open()
                    return
                request.leave_replica()
                _count_move(request, replica, "its process ended")
        raise FaultError(f"The request {request.id!r} was aborted before it began.")

    def _assign(
        self, request: RemoteRequest, full: dict[ReplicaClient, QueueFullError]
    ) -> ReplicaClient | None:
        """A new request is refused at once if no replica is up. One that has moved waits."""
        with (lock := self.table.lock):
            if request.moves:
                lock.wait_for(lambda: self.replicas or request.finish_reason, _RESTART_WAIT_S)
            if request.finish_reason:
                return None
            replica = request.replica = self.least_loaded(request.call.model, frozenset(full))
            if replica is None:
                raise next(iter(full.values()), None) or none_is_up()
            replica.serials.add(request.serial)
            replica.last_serial = request.serial
            return replica

    def _open(self, request: RemoteRequest, replica: ReplicaClient) -> Opened:
        def send(call: Call) -> Opened:
            waited_s = clock() - request.submitted_s
            try:
                opened: Opened = replica.call("open", self.policy, call, request.serial, waited_s)
            except WorkCancelled:
                replica.outbox.put(Command(request.serial, has_ended=True))
                raise
            return opened

        call = request.call
        if isinstance(voice := call.arguments.get("voice"), PackedVoice):
            self._send_model(replica.actor, call.model)
            with suppress(VoiceNotCachedError):  # its digest is enough if the replica has it
                digest = PackedVoice(voice.digest)
                return send(replace(call, arguments=call.arguments | {"voice": digest}))
        return send(call)

    def add(self, replica: ReplicaClient) -> None:
        with self.table.lock:
            self.replicas[replica.index] = replica
            replica.outbox.put(None)  # so that its sender sees the policy, or a closed engine
            self.table.lock.notify_all()

    def serve(self, replica: ReplicaClient) -> str:
        """Pass the replica's messages until it is lost, and give the cause."""
        return replica.serve(partial(self._take_commands, replica), partial(self._apply, replica))

    def _remove(self, replica: ReplicaClient) -> None:
        if self.replicas.get(replica.index) is replica:
            del self.replicas[replica.index]
        replica.give_up()

    def lose(self, replica: ReplicaClient, cause: str) -> None:
        """Move or fail its requests. One that is not yet open is left to the thread opening it."""
        with self.table.lock:
            self._remove(replica)
            for request in map(self._unfinished, sorted(replica.serials)):
                if not (request and request.is_open):
                    continue
                request.leave_replica()
                if request.waits_for_memory:
                    self._record(MemoryWait(request.serial, clock(), False), replica, 0.0)
                try:
                    _count_move(request, replica, cause)
                except FaultError as error:
                    request.end(error)
                else:
                    mover = threading.Thread(None, self._move, "workbench-move", [request])
                    mover.daemon = True
                    mover.start()

    def _move(self, request: RemoteRequest) -> None:
        try:
            self._place(request)
        except Exception as error:
            request.end(as_failure(error, "its move to another replica"))

    def _take_commands(
        self, replica: ReplicaClient, serials: set[int]
    ) -> tuple[PickledPolicy, list[Command]] | None:
        """None once the engine has closed."""
        with self.table.lock:
            if not self.table.is_running:
                return None
            requests = filter(None, map(self._unfinished, serials))
            return self.policy, [r.take_command() for r in requests if r.replica is replica]

    def _apply(self, replica: ReplicaClient, outputs: Outputs, lag_s: float) -> None:
        with self.table.lock:
            replica.snapshot = outputs.snapshot or replica.snapshot
            if outputs.policy_error and outputs.policy_version == self.policy.version:
                _log.error("%s", outputs.policy_error)
                self.set_policy(DEFAULT_POLICY, None, outputs.policy_error)
            for record in outputs.records:
                self._record(record, replica, lag_s)
            for update in outputs.updates:
                if (request := self._unfinished(update.serial)) and request.replica is replica:
                    request.record_arrival()
                    request.apply(update)
                elif not update.finish_reason:  # Ctrl-C may have come while it was being opened
                    replica.outbox.put(Command(update.serial, has_ended=True))

    def _record(self, record: Record, replica: ReplicaClient, lag_s: float) -> None:
        """Add a replica's record to the front's journal, in the front's time."""
        if isinstance(record, StepRecord):
            rows = tuple(replace(row, dry_at_s=row.dry_at_s + lag_s) for row in record.rows)
            start_s, end_s = record.start_s + lag_s, record.end_s + lag_s
            step = replace(record, start_s=start_s, end_s=end_s, rows=rows, replica=replica.index)
            self.table.journal.append(step)
        elif isinstance(record, Interruption):
            start_s, end_s = record.start_s + lag_s, record.end_s + lag_s
            self.table.journal.append(Interruption(record.cause, start_s, end_s, replica.index))
        elif request := self._unfinished(record.serial):
            request.record_arrival()
            if isinstance(record, MemoryWait):
                request.waits_for_memory = record.is_waiting
            if isinstance(record, MemoryWait | TextWait):
                self.table.journal.append(replace(record, at_s=record.at_s + lag_s))


def _count_move(request: RemoteRequest, replica: ReplicaClient, cause: str) -> None:
    lost = f"Replica {replica.index + 1} was lost ({cause})"
    if request.has_output:
        raise FaultError(f"{lost}, so this request is cut short. Send it again.")
    if request.moves == _MOST_MOVES:
        raise FaultError(f"{lost}, as were two others that had this request. See their logs.")
    request.moves += 1


def none_is_up() -> FaultError:
    return FaultError("No replica is up. They are restarting, so try again shortly.")
