"""Where an engine runs: in this process, on replicas, or on simulated devices."""

from typing import TYPE_CHECKING

from workbench.engine.core import EngineCore
from workbench.engine.simulated.devices import SimulatedDevices
from workbench.errors import WorkbenchError
from workbench.planning.profiles import Profile
from workbench.simulation.device import SimulatedDevice

if TYPE_CHECKING:
    from workbench.engine.replicas.replica_set import ReplicaSet

    Core = EngineCore | ReplicaSet | SimulatedDevices


def open_core(
    profile: Profile,
    simulated: SimulatedDevice | None,
    replicas: int | None,
    ray_address: str | None,
    threaded: bool,
) -> "Core":
    if simulated:
        if ray_address is not None:
            raise WorkbenchError("Simulated replicas need no Ray. Leave out its address.")
        return SimulatedDevices(profile, simulated, replicas, threaded)
    if replicas is None and ray_address is None:
        return EngineCore(profile, threaded)
    if not threaded:
        raise WorkbenchError("Replicas run by themselves. Leave out threaded=False.")
    from workbench.engine.replicas import replica_set

    return replica_set.ReplicaSet(profile, replicas, ray_address)
