"""A running engine's settings, as a profile that starts a new server.

An engine can run in less memory than a server needs to start: its weights have been read already,
and its process may not hold the page.
"""

from typing import Any

from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.models.catalog import CATALOG
from workbench.planning.exports import profile_keys
from workbench.planning.planner import least_memory_bytes
from workbench.planning.profiles import full_name, read_profile
from workbench.planning.yaml_files import to_yaml
from workbench.scheduler.policies import POLICIES
from workbench.sizes import MIB, show


def least_to_start_bytes(engine: Engine) -> int | None:
    """The smallest budget that starts a server with the engine's settings, if any does."""
    return _least_bytes(engine, profile_keys(engine.settings, {"model": engine.model}))


def startable_profile(engine: Engine, keys: dict[str, Any]) -> tuple[str, str]:
    """The YAML of a profile's keys, and a note of what a new server needs to start from it."""
    keys, memory_note = _with_enough_memory(engine, keys)
    notes = [memory_note] if memory_note else []
    if engine.simulated:
        notes.append(f"These settings are from a simulation ({engine.simulated.label}).")
    for kind, registry in (("model", CATALOG), ("policy", POLICIES)):
        if (name := keys.get(kind)) in registry and name not in registry.built_in:
            notes.append(f"The {kind} {name} is a plugin: register or install it first.")
    return "".join(f"# {note}\n" for note in notes) + to_yaml(keys), " ".join(notes)


def _with_enough_memory(engine: Engine, keys: dict[str, Any]) -> tuple[dict[str, Any], str]:
    model = keys["model"]
    has_started = model == full_name(engine.model)
    if has_started and "memory" not in keys:
        return keys, ""
    least = _least_bytes(engine, keys)
    device_bytes = engine.snapshot().memory.total_bytes
    if least is None or least > device_bytes:
        if has_started:  # this model has started here, whatever the planner estimates
            return keys, ""
        raise WorkbenchError(
            f"With these settings, {model} does not fit in the device's {show(device_bytes)}, so "
            "its profile would not start. Choose another model, or plan for another machine."
        )
    if least <= engine.memory:
        return keys, ""
    memory = f"{least // MIB}MiB"
    note = f"The profile has memory: {memory}. A server cannot start in {show(engine.memory)}."
    return keys | {"memory": memory}, note


def _least_bytes(engine: Engine, keys: dict[str, Any]) -> int | None:
    profile = read_profile(keys, "The profile").overridden(
        device=engine.device, memory=engine.memory
    )
    return least_memory_bytes(engine.simulated.as_real(profile) if engine.simulated else profile)
