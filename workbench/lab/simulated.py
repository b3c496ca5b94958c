"""The lab on a simulated device. Each run has a new engine, on a virtual clock."""

import asyncio

from workbench.engine.engine import Engine
from workbench.engine.simulated.devices import SimulatedDevices
from workbench.lab.virtual_time import VirtualEventLoop
from workbench.planning.profiles import Profile
from workbench.planning.settings import Settings
from workbench.simulation.device import SimulatedDevice


def virtual_engine(
    like: Engine, device: SimulatedDevice, settings: Settings | None = None
) -> Engine:
    """An engine with no thread, and with another's replicas and its present settings."""
    own = settings or like.settings.model_copy(update={"policy": like.policy})
    replicas = like.replication["replicas"]
    return Engine(profile=Profile(own, {}), device=device, replicas=replicas, threaded=False)


def event_loop(engine: Engine) -> asyncio.AbstractEventLoop:
    assert isinstance(engine.core, SimulatedDevices)
    return VirtualEventLoop(engine.core.simulator)


def host_s(engine: Engine, model: str) -> float:
    assert isinstance(engine.core, SimulatedDevices)
    return engine.core.request_s(model)
