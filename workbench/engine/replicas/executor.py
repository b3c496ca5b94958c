"""Runs requests on replicas, and keeps each of those running."""

import atexit
import logging
import os
import threading
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
from dataclasses import replace

from workbench.engine.checks import check_count
from workbench.engine.executor import Executor, open_bank
from workbench.engine.job import Job
from workbench.engine.orders import AnswerOrder, SpeechOrder
from workbench.engine.replicas.cluster import Actor, Cluster, ReplicaLostError
from workbench.engine.replicas.fleet import Fleet, none_is_up
from workbench.engine.replicas.link import Link
from workbench.engine.replicas.messages import Started
from workbench.engine.replicas.totals import add_up
from workbench.engine.snapshot import ReplicaState, Snapshot
from workbench.errors import FaultError, WorkbenchError
from workbench.files import as_name
from workbench.models.contract import VoiceData
from workbench.planning.profiles import Profile
from workbench.planning.settings import Settings
from workbench.scheduler.policies import check_policy
from workbench.sizes import parse_amount
from workbench.version import VERSION
from workbench.voicebank.baker import RemoteBaker

_log = logging.getLogger(__name__)
MAX_REPLICAS = 64
_SCHEDULE_S = 120.0  # for Ray to find a replica a place, and for that to import torch
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 60.0  # after a restart that fails


class RayExecutor(Executor):
    """Every replica is loaded and warm when the constructor returns."""

    def __init__(self, profile: Profile, count: int | None, address: str | None) -> None:
        given = profile.settings
        _check(given, count)
        self._profile, self._settings, self._cwd = profile, given, os.getcwd()
        self.bank = open_bank(given)
        default = self.bank.baker()  # a wrong name fails before Ray starts
        # A replica warms up with a voice that it can find by itself.
        self._warm_voice = None if default.saved_parts(given.voice or "") else given.voice
        self.roster = self.fleet = Fleet(given.policy)
        self._settings_lock = threading.Lock()
        self._starting: set[Actor] = set()
        self._cluster = Cluster(None if address is None else as_name(address, "The Ray address"))
        self._keepers: list[threading.Thread] = []
        self._janitor = threading.Thread(target=self._clean_up, name="workbench-close", daemon=True)
        self._janitor.start()
        atexit.register(self.close)  # after Ray's own, so that it runs before
        try:
            count, self._share = self._cluster.divide(count, given.device)
            self._restarts = [0] * count
            started = self._start_all(count)
            self.bank.bake_elsewhere(RemoteBaker(started.placement.dtype, self._bake))
            default.pack(default.model.default_voice)
        except BaseException:
            self.close()
            raise
        self.placement, self._first_state = started.placement, started.snapshot
        self._budget_bytes = started.snapshot.budget.total_bytes

    def _start_all(self, count: int) -> Started:
        firsts = [Future[Started]() for _ in range(count)]
        for index, first in enumerate(firsts):
            keeper = threading.Thread(None, self._keep, "workbench-replica", (index, first))
            keeper.daemon = True
            keeper.start()
            self._keepers.append(keeper)
        for first in wait(firsts, return_when=FIRST_EXCEPTION).done:
            first.result()
        return firsts[0].result()

    def _keep(self, index: int, first: Future[Started]) -> None:
        """A first start that fails, fails the engine. A restart is tried again."""
        pause_s = _FIRST_PAUSE_S
        while self.fleet.is_running:
            try:
                link, started = self._start(index)
            except Exception as error:
                if isinstance(error, ReplicaLostError):
                    error = FaultError(
                        f"Replica {index + 1} did not start ({error}). Check that every machine "
                        "has tts-workbench installed, and room for it."
                    )
                if not first.done():
                    first.set_exception(error)
                    return
                with self.fleet.lock:
                    if self.fleet.is_running:
                        _log.error("%s It is tried again in %g s.", error, pause_s)
                    self.fleet.lock.wait_for(lambda: not self.fleet.is_running, pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
                continue
            if not first.done():
                first.set_result(started)
            cause, pause_s = link.serve(), _FIRST_PAUSE_S
            if self.fleet.is_running:
                _log.warning("Replica %d was lost (%s), and is restarting.", index + 1, cause)
                self._restarts[index] += 1
                self.fleet.lose(link, cause)

    def _start(self, index: int) -> tuple[Link, Started]:
        self._starting.add(actor := self._cluster.actor(self._share))
        try:
            if not self.fleet.is_running:  # checked once `_clean_up` would find the actor
                raise ReplicaLostError("the engine has closed")
            version, node, pid = actor.call("identify", timeout_s=_SCHEDULE_S)
            if version != VERSION:
                raise WorkbenchError(
                    f"A machine of the cluster has tts-workbench {version}, and this one has "
                    f"{VERSION}. Install the same on all."
                )
            settings = self._settings
            own = replace(self._profile, settings=self._for_replica(settings))
            started = actor.call("start", own, self._share.threads, self._cwd)
            link = Link(self.fleet, index, actor, node, pid, started)
            while not self._enlist(link, settings):
                actor.call("configure", self._for_replica(settings := self._settings))
        except BaseException:
            actor.kill()
            raise
        finally:
            self._starting.discard(actor)
        return link, started

    def _enlist(self, link: Link, settings: Settings) -> bool:
        """False if the settings have changed since it was given those."""
        with self.fleet.lock:
            if is_current := settings is self._settings:
                self.fleet.add(link)
            return is_current

    def _for_replica(self, settings: Settings) -> Settings:
        """Replicas that share a machine's RAM would each count on all of it."""
        memory, share = settings.memory, self._share
        if memory is None and not share.gpus and share.ram_fraction < 1:
            memory = round(share.ram_fraction, 4)
        device = "cuda" if share.gpus else "cpu"
        own = {"memory": memory, "device": device, "policy": self.policy, "voice": self._warm_voice}
        return settings.model_copy(update=own)

    def _clean_up(self) -> None:
        """On a thread of its own, since it may be the garbage collector that closes the engine."""
        self.fleet.closed.get()
        self.fleet.close()
        self.bank.bake_elsewhere(None)
        with self.fleet.lock:
            actors = [*self._starting.copy(), *(link.actor for link in self.fleet.links.values())]
            self.fleet.links.clear()
        for actor in actors:
            actor.kill()
        for keeper in self._keepers:
            keeper.join()
        self._cluster.release()
        atexit.unregister(self.close)

    def close(self) -> None:
        self.fleet.close_soon()
        self._janitor.join()
        self.bank.unload()

    @property
    def policy(self) -> str:
        return self.fleet.policy

    @property
    def budget_bytes(self) -> int:
        return self._budget_bytes

    def set_policy(self, name: str) -> None:
        self.fleet.policy = check_policy(name)
        self.fleet.wake_links()

    def set_budget(self, budget: str | float | None) -> None:
        if budget is not None:
            parse_amount(budget)
        self._configure(self._settings.model_copy(update={"memory": budget}))

    def retune(self, settings: Settings) -> None:
        self.set_policy(settings.policy)
        self._configure(settings.model_copy(update={"memory": self._settings.memory}))

    def _configure(self, settings: Settings) -> None:
        """If one replica refuses them, all keep what they had."""
        with self._settings_lock:
            before = self._settings
            try:
                self._tell_all(settings)
            except WorkbenchError:
                self._tell_all(before)
                raise

    def _tell_all(self, settings: Settings) -> None:
        with self.fleet.lock:
            self._settings, links = settings, list(self.fleet.links.values())
        for link in links:
            with suppress(ReplicaLostError):  # it is told when it has restarted
                self._budget_bytes = link.actor.call("configure", self._for_replica(settings))

    def _bake(self, model: str, data: VoiceData) -> VoiceData:
        if (link := self.fleet.least_loaded(model)) is None:
            raise none_is_up()
        try:
            baked: VoiceData = link.actor.call("bake", model, data)
        except ReplicaLostError as error:
            raise FaultError(f"Replica {link.index + 1} was lost ({error}). Bake again.") from None
        return replace(baked, tensors={key: own.copy() for key, own in baked.tensors.items()})

    def speak(self, order: SpeechOrder) -> Job:
        """Voices are found here, since the user's saved ones and files are on this machine."""
        packed = self.bank.baker(order.model).pack(order.voice)
        return self.fleet.submit(replace(order, voice=packed))

    def ask(self, order: AnswerOrder) -> Job:
        return self.fleet.submit(order)

    def step(self) -> None:
        raise WorkbenchError("Replicas step by themselves. For `step`, leave out replicas.")

    def snapshot(self) -> Snapshot:
        with self.fleet.lock:
            links = [self.fleet.links.get(index) for index in range(len(self._restarts))]
            replicas = [
                ReplicaState(link.snapshot if link else None, link.pid if link else None, restarts)
                for link, restarts in zip(links, self._restarts, strict=True)
            ]
            active = len(self.fleet.jobs)
        nodes = [link.node for link in links if link]
        return add_up(self._first_state, replicas, nodes, self.policy, active)


def _check(given: Settings, count: int | None) -> None:
    """What can be refused before Ray has started."""
    check_policy(given.policy)
    if count is not None and check_count(count, "replicas") > MAX_REPLICAS:
        raise WorkbenchError(f"replicas is {count}. Give at most {MAX_REPLICAS}.")
    if given.device not in (None, "auto", "cpu", "cuda"):
        raise WorkbenchError(
            f"The device is {str(given.device)[:40]!r}, and Ray gives each replica its own. "
            "Give 'cpu' or 'cuda', and choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    if given.memory is not None:
        parse_amount(given.memory)
