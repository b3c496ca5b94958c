"""What a recorded stretch says of the engine that served it."""

from typing import TYPE_CHECKING, Any

from workbench.lab.hardware import read_hardware
from workbench.lab.targets import EngineTarget

if TYPE_CHECKING:
    from workbench.engine.engine import Engine


def describe_setup(engine: "Engine") -> dict[str, Any]:
    """The fields of a `Run` that do not depend on its traffic, as JSON."""
    target = EngineTarget(engine)
    settings, simulated = target.settings(), target.simulated
    has_device = not (simulated or settings.get("replicas"))  # in this process
    return {
        "settings": settings,
        "hardware": read_hardware(engine.device if has_device else None),
        "is_noise": target.is_noise,
        "simulated": simulated and simulated.model_dump(mode="json"),
    }
