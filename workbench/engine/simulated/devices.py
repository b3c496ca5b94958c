"""One simulated device or several replicas, with the methods of one `EngineCore`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.engine.arguments import check_replicas
from workbench.engine.core import open_bank
from workbench.engine.request import Request
from workbench.engine.simulated.core import SimulatedCore
from workbench.engine.simulated.simulator import Simulator
from workbench.engine.snapshot import ReplicaState, Snapshot
from workbench.engine.totals import add_up
from workbench.errors import QueueFullError
from workbench.planning.profiles import Profile
from workbench.planning.settings import Settings
from workbench.planning.streams import StreamLimit, allowed_streams
from workbench.scheduler.policy import Policy
from workbench.scheduler.records import StepRecord
from workbench.simulation.device import SimulatedDevice, SimulatedModel


class SimulatedDevices:
    """Replicas are in this process, and need no Ray. They are routed to as Ray's are."""

    def __init__(
        self, profile: Profile, device: SimulatedDevice, replicas: int | None, threaded: bool
    ) -> None:
        indices = [None] if replicas is None else range(check_replicas(replicas))
        self.simulator = Simulator()
        self.table, self._has_replicas = self.simulator.table, replicas is not None
        self.bank = open_bank(profile.settings.model_copy(update={"load_format": "auto"}))
        self._cores = [
            SimulatedCore(profile, device, self.simulator, self.bank, n) for n in indices
        ]
        self._turns = self._cores.copy()  # the one that has waited longest for a request is first
        self.placement = replace(self._cores[0].placement, device=device.device)
        if threaded:
            self.simulator.start()

    def model(self, name: str) -> SimulatedModel:
        """How a speech model is simulated, with its default voice."""
        baker = self.bank.baker(name)
        return self._cores[0].model(baker, baker.model.default_voice).model

    def streams_at_once(self, length_s: float) -> StreamLimit:
        """How many streams the memory of one device holds, while one model is loaded."""
        return allowed_streams(self._cores[0].loaded_models.split, length_s)

    def request_s(self, name: str) -> float:
        """What the host takes for a request outside its steps, once its model has had one."""
        return max(core.request_s.get(name, 0.0) for core in self._cores)

    def check_can_add(self, request_id: str) -> None:
        self.table.check_can_add(request_id)

    def speak(self, *arguments: Any, **named: Any) -> Request:
        return self._route(SimulatedCore.speak, arguments, named)

    def ask(self, *arguments: Any, **named: Any) -> Request:
        return self._route(SimulatedCore.ask, arguments, named)

    def _route(
        self, start: Callable[..., Request], arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> Request:
        """To the least loaded replica that has room, and among equals to each in turn."""
        with self.table.lock:
            cores = sorted(self._turns, key=lambda core: len(core.scheduler.requests))
            self._turns.remove(cores[0])
            self._turns.append(cores[0])
        for core in cores[:-1]:
            with suppress(QueueFullError):
                return start(core, *arguments, **named)
        return start(cores[-1], *arguments, **named)

    def step(self) -> StepRecord | None:
        return None if self.simulator.thread else self.simulator.step()

    @property
    def policy(self) -> str:
        return next((c for c in self._cores if c.policy_error), self._cores[0]).policy

    @property
    def policy_error(self) -> str | None:
        return next(filter(None, (core.policy_error for core in self._cores)), None)

    def set_policy(self, name: str, function: Policy) -> None:
        for core in self._cores:
            core.set_policy(name, function)

    @property
    def budget_bytes(self) -> int:
        return self._cores[0].budget_bytes

    def set_budget(self, budget: str | float | None) -> None:
        """The replica that needs most goes first, so that a refusal changes none."""
        for core in sorted(self._cores, key=lambda core: -core.loaded_models.least_bytes):
            core.set_budget(budget)

    def retune(self, settings: Settings) -> None:
        for core in self._cores:
            core.retune(settings)

    def snapshot(self) -> Snapshot:
        states = [core.snapshot() for core in self._cores]
        if not self._has_replicas:
            return states[0]
        replicas = [ReplicaState(state, None, 0) for state in states]
        machines = [str(number) for number in range(len(states))]
        return add_up(states[0], replicas, machines, self.policy, len(self.table.requests))

    def close(self) -> None:
        self.simulator.close()
        self.bank.unload()

    def close_soon(self) -> None:
        self._cores[0].close_soon()
