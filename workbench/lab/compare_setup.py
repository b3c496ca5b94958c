"""Sets up what a comparison sets side by side, all under the same conditions."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import PurePath
from typing import Any

from workbench.downloads import watched
from workbench.engine.engine import Engine
from workbench.engine.loaded_models import sharing_runtimes
from workbench.errors import WorkbenchError, unknown_name
from workbench.files import as_name
from workbench.lab.targets import Target, as_target
from workbench.models.catalog import CATALOG, DEFAULT_MODEL, canonical_name, model_name
from workbench.models.runtime.devices import choose_placement
from workbench.models.runtime.memory import read_memory
from workbench.planning.profiles import (
    Profile,
    choose_profile,
    full_name,
    is_profile,
    own_keys,
    settings_for,
    shipped,
)
from workbench.planning.settings import Settings
from workbench.scheduler.policies import POLICIES, find_policy
from workbench.simulation.device import SimulatedDevice, find_simulated
from workbench.sizes import parse_amount, show, to_bytes

_SHARED_KEYS = """model voice voices_dir device dtype policy memory load_format backend
    max_requests""".split()
_RETUNABLE_KEYS = {"format", "policy", "chunks"}
_MOST_LOST_SHARE = 0.2  # of a second engine's budget that the running engine's weights may take


class CompareSetup:
    """The shared conditions are a running `engine`'s settings, or else `Engine(**options)`'s."""

    def __init__(self, engine: Engine | None, options: dict[str, Any]) -> None:
        self._engine, self._options = engine, options
        self._functions: list[object] = []  # a function keeps its name only while it is held
        if isinstance(model := options.get("model"), type):
            self._options = options | {"model": self._model_name(model)}
        self._has_chosen_model = "model" in options  # if so, none runs a trace's own models
        self._runtimes: dict[str, int] = {}
        if engine:
            now = {key: getattr(engine, key) for key in ("model", "device", "dtype", "policy")}
            now["device"] = engine.simulated or engine.device
            self._base = engine.settings.model_copy(update=now)
            self._runtimes[engine.device] = engine.snapshot().budget.parts["runtime"]
        else:
            self._base = choose_profile(options.get("model"), options.get("profile")).settings

    def contender(self, given: object) -> tuple[str, AbstractContextManager[Target]]:
        """A name, and a context manager that gives the target. A bad contender raises at once."""
        if isinstance(given, Mapping):
            name = ", ".join(_describe(given))[:80] or "defaults"
            return name, self._profile(name, given)
        if isinstance(given, type):
            return (name := self._model_name(given)), self._policy_or_model("model", name)
        if callable(given):
            name, function = find_policy(given)
            self._functions.append(function)
            return name, self._policy_or_model("policy", name)
        name = as_name(given, "A contender")
        if device := find_simulated(name):
            return device.public_name, self._simulated(device)
        if name in POLICIES:
            return name, self._policy_or_model("policy", find_policy(name)[0])
        if is_profile(name):
            return PurePath(name).name, self._profile(name, name)
        _check_model(name)
        return PurePath(name).name, self._policy_or_model("model", name)

    def is_simulated(self, given: object) -> bool:
        devices = (given, self._options.get("device", self._base.device))
        return any(find_simulated(each) for each in devices if not isinstance(each, Mapping))

    def _model_name(self, model: type[Any]) -> str:
        return self._engine.bank.baker(model).name if self._engine else model_name(model)

    def _simulated(self, device: SimulatedDevice) -> AbstractContextManager[Target]:
        """It does not take a running engine's dtype or budget, which suit another device."""
        shared: dict[str, Any] = {}
        if engine := self._engine:
            settings = self._base.model_copy(update={"dtype": None, "memory": None})
            shared = {"profile": Profile(settings, {}), "replicas": engine.replication["replicas"]}
        return self._new_engine(shared | self._options | {"device": device})

    def _policy_or_model(self, key: str, name: str) -> AbstractContextManager[Target]:
        options = self._options | {key: name}
        self._has_chosen_model |= key == "model"
        if self._engine is None:
            replaces_profile = key == "model" and is_profile(str(self._options.get("model")))
            return self._new_engine(
                self._engine_arguments({"model": name}) if replaces_profile else options
            )
        if unusable := self._unusable_options:
            raise WorkbenchError(
                f"{name} would run on the given engine, without {' or '.join(unusable)}. "
                "Leave that out, or leave out the engine."
            )
        policy = find_policy(options["policy"])[0] if "policy" in options else None
        return self._retuned(self._engine, options.get("model"), policy)

    @property
    def _unusable_options(self) -> list[str]:
        """The options that cannot be applied to an engine that is already running."""
        return sorted(self._options.keys() - {"model", "policy"})

    def _profile(self, name: str, profile: object) -> AbstractContextManager[Target]:
        settings = choose_profile(None, profile).settings
        own = {key: getattr(settings, key) for key in settings.model_fields_set}
        own = {key: value for key, value in own.items() if value != {}}
        self._has_chosen_model |= "model" in own
        arguments = self._engine_arguments({key: own[key] for key in _SHARED_KEYS if key in own})
        if engine := self._engine:
            is_plain = not own_keys(settings_for(engine.settings, arguments["model"]))
            if is_plain and own.keys() <= _RETUNABLE_KEYS and not self._unusable_options:
                return self._retuned(engine, arguments["model"], arguments["policy"], settings)
            if not find_simulated(arguments["device"]) and not engine.simulated:
                _check_second_engine_fits(engine, name, arguments["memory"])
        return self._new_engine(arguments | {"profile": profile})

    def _engine_arguments(self, own: dict[str, Any]) -> dict[str, Any]:
        """Arguments of `Engine`. A contender's `own` win, but cannot raise the memory budget."""
        shared = {key: getattr(self._base, key) for key in _SHARED_KEYS}
        shared |= self._engine.replication if self._engine else {}
        shared |= {key: value for key, value in self._options.items() if key != "profile"}
        if is_profile(str(shared["model"])):
            shared["model"] = self._base.model
        arguments = shared | own
        models = (arguments["model"], self._base.model)
        if len({full_name(os.fspath(each or DEFAULT_MODEL)) for each in models}) > 1:
            arguments["voice"] = own.get("voice", self._options.get("voice"))
        if shared["memory"] is not None and "memory" in own:
            arguments["memory"] = _smaller_budget(
                shared["memory"], own["memory"], arguments["device"]
            )
        return arguments

    @contextmanager
    def _retuned(
        self, engine: Engine, model: str | None, policy: str | None, profile: Settings | None = None
    ) -> Iterator[Target]:
        target = as_target(engine, (model or engine.model) if self._has_chosen_model else None)
        before = engine.settings.model_copy(update={"policy": engine.policy})
        changes = {"policy": policy or before.policy, "chunks": (profile or before).chunks}
        try:
            engine.retune(before.model_copy(update=changes))
            yield target
        finally:
            if engine.is_running:
                engine.retune(before.model_copy(update={"memory": engine.settings.memory}))

    @contextmanager
    def _new_engine(self, arguments: dict[str, Any]) -> Iterator[Target]:
        with sharing_runtimes(self._runtimes):
            engine = watched(lambda: Engine(**arguments))
        with engine:
            yield as_target(engine, engine.model if self._has_chosen_model else None)


def _describe(keys: Mapping[Any, Any], prefix: str = "") -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield from _describe(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={getattr(value, '__name__', value)}"


def _smaller_budget(first: object, second: object, device: str | None) -> int | float:
    amounts = parse_amount(first), parse_amount(second)
    if type(amounts[0]) is type(amounts[1]):
        return min(amounts)
    simulated = find_simulated(device)
    memory = simulated.memory if simulated else read_memory(choose_placement(device, None).device)
    device_bytes = memory.total_bytes
    return min(amounts, key=lambda amount: to_bytes(amount, device_bytes))


def _check_second_engine_fits(engine: Engine, name: str, memory: object) -> None:
    for state in engine.snapshot().engines:
        device_bytes = state.memory.total_bytes
        wanted = to_bytes(parse_amount(memory or 1.0), device_bytes)
        held = sum(model.loaded_bytes for model in state.models.values())
        if min(wanted, device_bytes) + held - device_bytes > _MOST_LOST_SHARE * wanted:
            raise WorkbenchError(
                f"{name} needs an engine of its own, and the running one holds {show(held)} of the "
                "device, so the comparison would be unfair. Lower the memory budget, or stop this "
                "engine and use `workbench compare`."
            )


def _check_model(name: str) -> None:
    if "/" not in name and not os.path.exists(name) and canonical_name(name) not in CATALOG:
        known = [*POLICIES.names(), *shipped(), *CATALOG.names()]
        raise unknown_name("policy, profile or model", name, known)
