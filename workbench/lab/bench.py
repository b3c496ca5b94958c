"""One load on one target, or the same load on several."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.errors import WorkbenchError, unknown_name
from workbench.files import as_name
from workbench.lab.control import Control, OnProgress
from workbench.lab.driver import measure
from workbench.lab.endpoint import Endpoint
from workbench.lab.load import Load
from workbench.lab.results import Bench, Comparison, Result
from workbench.lab.targets import Target, as_target
from workbench.scheduler.policies import POLICIES

if TYPE_CHECKING:
    from workbench.engine.engine import Engine

MAX_CONTENDERS = 8
RUSH = Load(requests=32, concurrency=32)  # an idle machine serves alike under any setting
Contender: TypeAlias = "str | os.PathLike[str] | Engine | Endpoint"


def bench(
    target: "Engine | Endpoint",
    load: Load | None = None,
    *,
    model: str | None = None,
    progress: OnProgress | None = None,
    cancel: threading.Event | None = None,
) -> Result:
    """Put a load on an engine or a server, and score how its listeners were served."""
    load = _runnable(load or Load())
    run = measure(as_target(target, model), load, Control(progress, cancel))
    return Bench([run], run.is_cancelled)


def compare(
    contenders: Sequence[Contender],
    load: Load | None = None,
    *,
    engine: "Engine | None" = None,
    progress: OnProgress | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> Result:
    """The same traffic for each in turn: a policy, a profile, a model, an engine or a server.

    Policies and models run on `engine`, if there is one. Otherwise each gets an engine of its own,
    for which `options` are the arguments.
    """
    if isinstance(contenders, str) or not isinstance(contenders, Sequence):
        contenders = [contenders]
    if not 2 <= len(contenders) <= MAX_CONTENDERS:
        raise WorkbenchError(
            f"Give 2 to {MAX_CONTENDERS} things to compare, such as deadline and fcfs."
        )
    load = _runnable(load or RUSH)
    options = {key: value for key, value in options.items() if value is not None}
    entries = [_Entry(each, engine, options) for each in contenders]  # mistakes show at once
    control, result = Control(progress, cancel), Comparison([])
    for done, entry in enumerate(entries):
        twins = sum(other.name == entry.name for other in entries[:done])
        name = f"{entry.name} ({twins + 1})" if twins else entry.name
        part = control.part(done / len(entries), (done + 1) / len(entries), name)
        part.report(0, "loading")
        try:
            with entry.ready() as target:
                result.runs.append(measure(target, load, part, name))
        except WorkbenchError as error:
            if not result.runs:
                raise
            result.problem = f"{name}: {error}"
            break
        if control.is_cancelled:
            result.is_cancelled = result.runs[-1].is_cancelled or entry is not entries[-1]
            break
    return result


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def _runnable(load: object) -> Load:
    if not isinstance(load, Load):
        raise WorkbenchError(f"The load is {repr(load)[:60]}. Give a workbench.Load.")
    load.check_burst()
    return load


class _Entry:
    def __init__(self, given: Contender, engine: "Engine | None", options: dict[str, Any]) -> None:
        self._engine, self._options = engine, options
        self._target: Target | None = None
        if isinstance(given, str) and is_url(given):
            given = Endpoint(given)
        if isinstance(given, str | os.PathLike):
            self._choose(as_name(given, "A contender"))
        else:
            self._target = as_target(given)
            self.name = self._target.name

    def _choose(self, name: str) -> None:
        from workbench.planning.profiles import choose_profile, is_profile

        self.name, options = PurePath(name).name, self._options
        if name in POLICIES:
            self._options = options | {"policy": name}
        elif is_profile(name):
            own = choose_profile(name).settings.model_dump(exclude_unset=True)
            if engine := self._engine:  # a profile may change how weights load
                keys = ("voices_dir", "load_format", "backend")
                shared = {"model": engine.model, "device": engine.device, "dtype": engine.dtype}
                options = engine.replication | options
                options = shared | {key: getattr(engine.settings, key) for key in keys} | options
            options = {key: value for key, value in options.items() if key not in own}
            self._engine, self._options = None, options | {"profile": name}
        else:
            if "/" not in name and not os.path.exists(name):
                _check_model(name)
            self._options = options | {"model": name}

    @contextmanager
    def ready(self) -> Iterator[Target]:
        if self._target:
            yield self._target
        elif engine := self._engine:
            target, policy = as_target(engine, self._options.get("model")), engine.policy
            engine.policy = self._options.get("policy", policy)
            try:
                yield target
            finally:
                engine.policy = policy
        else:
            from workbench.engine.engine import Engine

            with Engine(**self._options) as own:
                yield as_target(own)


def _check_model(name: str) -> None:
    from workbench.models.catalog import CATALOG, canonical_name
    from workbench.planning.profiles import shipped

    if canonical_name(name) not in CATALOG:
        raise unknown_name("policy, profile or model", name, [*POLICIES, *shipped(), *CATALOG])
