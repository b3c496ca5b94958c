"""Starts the replicas, keeps them running, and offers the methods of one `EngineCore`."""

import atexit
import logging
import os
import queue
import threading
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.engine.arguments import check_replicas
from workbench.engine.core import open_bank
from workbench.engine.history.stalls import StallWatcher
from workbench.engine.replicas.client import ReplicaClient
from workbench.engine.replicas.cluster import Actor, Cluster
from workbench.engine.replicas.messages import Call, ReplicaLostError, Started
from workbench.engine.replicas.remote_request import RemoteRequest
from workbench.engine.replicas.router import Router, none_is_up
from workbench.engine.snapshot import ReplicaState, Snapshot
from workbench.engine.totals import add_up
from workbench.errors import FaultError, WorkbenchError
from workbench.files import as_name
from workbench.models.catalog import CATALOG
from workbench.models.contract import VoiceData
from workbench.models.options import SpeechOptions
from workbench.planning.profiles import Profile
from workbench.planning.settings import Settings
from workbench.scheduler.policies import POLICIES
from workbench.scheduler.policy import Policy
from workbench.sizes import parse_amount
from workbench.version import VERSION
from workbench.voicebank.baker import RemoteBaker

_log = logging.getLogger(__name__)
_SCHEDULE_S = 120.0  # for Ray to find a replica a place, and for that to import torch
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 60.0  # after a restart that fails


class ReplicaSet:
    """Every replica is loaded and warm when the constructor returns."""

    def __init__(self, profile: Profile, count: int | None, address: str | None) -> None:
        given = profile.settings
        _check(given, count)
        self._profile, self._settings, self._cwd = profile, given, os.getcwd()
        self.bank = open_bank(given)
        default = self.bank.baker()  # a wrong name fails before Ray starts
        # A replica warms up with a voice that it can find by itself.
        self._warm_voice = None if default.saved_parts(given.voice or "") else given.voice
        self.router = Router(self._send_model)
        self.table = self.router.table
        self.bank.models.loading = self.table.loading
        StallWatcher(self.table)
        self._closing: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._settings_lock = threading.Lock()
        self._starting: set[Actor] = set()
        self._cluster = Cluster(None if address is None else as_name(address, "The Ray address"))
        self._supervisors: list[threading.Thread] = []
        self._closer = threading.Thread(target=self._clean_up, name="workbench-close", daemon=True)
        self._closer.start()
        atexit.register(self.close)  # after Ray's own, so that it runs before
        try:
            count, self._share = self._cluster.divide(count, given.device)
            self._restarts = [0] * count
            started = self._start_all(count)
            self.bank.set_remote_baker(RemoteBaker(started.placement.dtype, self._bake))
            default.pack(default.model.default_voice)
        except BaseException:
            self.close()
            raise
        self.placement, self._first_state = started.placement, started.snapshot
        self._budget_bytes = started.snapshot.budget.total_bytes

    def _start_all(self, count: int) -> Started:
        firsts = [Future[Started]() for _ in range(count)]
        for index, first in enumerate(firsts):
            supervisor = threading.Thread(
                None, self._supervise, "workbench-replica", (index, first)
            )
            supervisor.daemon = True
            supervisor.start()
            self._supervisors.append(supervisor)
        for first in wait(firsts, return_when=FIRST_EXCEPTION).done:
            first.result()
        return firsts[0].result()

    def _supervise(self, index: int, first: Future[Started]) -> None:
        """A first start that fails, fails the engine. A restart is tried again."""
        pause_s = _FIRST_PAUSE_S
        while self.table.is_running:
            try:
                client, started = self._start(index)
            except Exception as error:
                if isinstance(error, ReplicaLostError):
                    error = FaultError(
                        f"Replica {index + 1} did not start ({error}). Check that every machine "
                        "has tts-workbench installed, and room for it."
                    )
                if not first.done():
                    first.set_exception(error)
                    return
                with self.table.lock:
                    if self.table.is_running:
                        _log.error("%s It is tried again in %g s.", error, pause_s)
                    self.table.lock.wait_for(lambda: not self.table.is_running, pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
                continue
            if not first.done():
                first.set_result(started)
            cause, pause_s = self.router.serve(client), _FIRST_PAUSE_S
            if self.table.is_running:
                _log.warning("Replica %d was lost (%s), and is restarting.", index + 1, cause)
                self._restarts[index] += 1
                self.router.lose(client, cause)

    def _start(self, index: int) -> tuple[ReplicaClient, Started]:
        self._starting.add(actor := self._cluster.actor(self._share))
        try:
            if not self.table.is_running:  # checked once `_clean_up` would find the actor
                raise ReplicaLostError("the engine has closed")
            version, node, pid = actor.call("identify", timeout_s=_SCHEDULE_S)
            if version != VERSION:
                raise WorkbenchError(
                    f"A machine of the cluster has tts-workbench {version}, and this one has "
                    f"{VERSION}. Install the same on all."
                )
            settings = self._settings
            own = replace(self._profile, settings=self._for_replica(settings))
            self._send_model(actor, self.bank.baker().name)
            started = actor.call("start", own, self._share.threads, self._cwd)
            client = ReplicaClient(index, actor, node, pid, started)
            while not self._add_if_current(client, settings):
                actor.call("configure", self._for_replica(settings := self._settings))
        except BaseException:
            actor.kill()
            raise
        finally:
            self._starting.discard(actor)
        return client, started

    def _add_if_current(self, client: ReplicaClient, settings: Settings) -> bool:
        """Start routing to it, unless the settings have changed since it was given these."""
        with self.table.lock:
            if is_current := settings is self._settings:
                self.router.add(client)
            return is_current

    def _for_replica(self, settings: Settings) -> Settings:
        """Replicas that share a machine's RAM would each count on all of it."""
        memory, share = settings.memory, self._share
        if memory is None and not share.gpus and share.ram_fraction < 1:
            memory = round(share.ram_fraction, 4)
        device = "cuda" if share.gpus else "cpu"
        own = {"memory": memory, "device": device, "voice": self._warm_voice}
        return settings.model_copy(update=own)

    def _clean_up(self) -> None:
        """On a thread of its own, since it may be the garbage collector that closes the engine."""
        self._closing.get()
        self.table.close()
        self.bank.set_remote_baker(None)
        with self.table.lock:
            actors = [
                *self._starting.copy(),
                *(client.actor for client in self.router.replicas.values()),
            ]
            self.router.replicas.clear()
        for actor in actors:
            actor.kill()
        for supervisor in self._supervisors:
            supervisor.join()
        self._cluster.release()
        atexit.unregister(self.close)

    def close(self) -> None:
        self.close_soon()
        self._closer.join()
        self.bank.unload()

    def close_soon(self) -> None:
        """For the garbage collector, so it takes no lock."""
        self.table.is_running = False
        self._closing.put(None)

    @property
    def policy(self) -> str:
        return self.router.policy.name

    @property
    def policy_error(self) -> str | None:
        return self.router.policy_error

    @property
    def budget_bytes(self) -> int:
        return self._budget_bytes

    def set_policy(self, name: str, function: Policy) -> None:
        is_own = name not in POLICIES.built_in
        pickled = self._cluster.pickle(function, f"The policy {name!r}") if is_own else None
        self.router.set_policy(name, pickled)

    def _send_model(self, actor: Actor, name: str) -> None:
        """Send the model's family if it is a plugin. A replica finds a built-in one by itself."""
        baker = self.bank.baker(name)
        if baker.family not in CATALOG.built_in and baker.family not in actor.plugins:
            pickled = self._cluster.pickle(type(baker.model), f"The model {baker.family}")
            actor.call("add_model", baker.family, pickled)
            actor.plugins.add(baker.family)

    def set_budget(self, budget: str | float | None) -> None:
        if budget is not None:
            parse_amount(budget)
        self._configure(self._settings.model_copy(update={"memory": budget}))

    def retune(self, settings: Settings) -> None:
        self._configure(settings.model_copy(update={"memory": self._settings.memory}))

    def _configure(self, settings: Settings) -> None:
        """If one replica refuses them, all keep what they had."""
        with self._settings_lock:
            before = self._settings
            try:
                self._configure_all(settings)
            except WorkbenchError:
                self._configure_all(before)
                raise

    def _configure_all(self, settings: Settings) -> None:
        with self.table.lock:
            self._settings, clients = settings, list(self.router.replicas.values())
        for client in clients:
            with suppress(ReplicaLostError):  # it is told when it has restarted
                self._budget_bytes = client.actor.call("configure", self._for_replica(settings))

    def _bake(self, model: str, data: VoiceData) -> VoiceData:
        if (client := self.router.least_loaded(model)) is None:
            raise none_is_up()
        try:
            self._send_model(client.actor, model)
            baked: VoiceData = client.actor.call("bake", model, data)
        except ReplicaLostError as error:
            raise FaultError(
                f"Replica {client.index + 1} was lost ({error}). Bake again."
            ) from None
        return replace(baked, tensors={key: own.copy() for key, own in baked.tensors.items()})

    def check_can_add(self, request_id: str) -> None:
        self.table.check_can_add(request_id)

    def speak(
        self, request_id: str, submitted_s: float, model: str, options: SpeechOptions, **rest: Any
    ) -> RemoteRequest:
        """Voices are found here, since the user's saved ones and files are on this machine."""
        baker = self.bank.baker(model)
        rest["voice"] = baker.pack(rest["voice"])
        return self.router.submit(
            request_id, submitted_s, Call("speak", model, options, rest), baker
        )

    def ask(
        self, request_id: str, submitted_s: float, model: str, options: SpeechOptions, **rest: Any
    ) -> RemoteRequest:
        return self.router.submit(request_id, submitted_s, Call("ask", model, options, rest))

    def step(self) -> None:
        raise WorkbenchError("Replicas step by themselves. For `step`, leave out replicas.")

    def snapshot(self) -> Snapshot:
        with self.table.lock:
            clients = [self.router.replicas.get(index) for index in range(len(self._restarts))]
            replicas = [
                ReplicaState(
                    client.snapshot if client else None, client.pid if client else None, restarts
                )
                for client, restarts in zip(clients, self._restarts, strict=True)
            ]
            active = len(self.table.requests)
        nodes = [client.node for client in clients if client]
        return add_up(self._first_state, replicas, nodes, self.policy, active)


def _check(given: Settings, count: int | None) -> None:
    """What can be refused before Ray has started."""
    if count is not None:
        check_replicas(count)
    if given.device not in (None, "auto", "cpu", "cuda"):
        raise WorkbenchError(
            f"The device is {str(given.device)[:40]!r}, and Ray gives each replica its own. "
            "Give 'cpu' or 'cuda', and choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    if given.memory is not None:
        parse_amount(given.memory)
