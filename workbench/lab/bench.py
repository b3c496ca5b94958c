"""`bench` puts one load on one target, and `compare` puts the same load on several."""

import logging
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from workbench.errors import WorkbenchError
from workbench.lab.endpoint import Endpoint
from workbench.lab.load import Load
from workbench.lab.progress import OnProgress, ProgressTracker
from workbench.lab.ranges import run_with_range
from workbench.lab.results import BenchResult, CompareResult, Result
from workbench.lab.targets import Target, as_target

if TYPE_CHECKING:
    from workbench.engine.engine import Engine
    from workbench.models.contract import Model
    from workbench.scheduler.policy import Policy

MAX_CONTENDERS = 8
COMPARE_LOAD = Load(requests=32, concurrency=32)  # an idle machine serves alike under any setting
Contender: TypeAlias = (
    "str | os.PathLike[str] | Mapping[str, Any] | Policy | type[Model] | Engine | Endpoint"
)
_log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    name: str
    ready: AbstractContextManager[Target]  # sets the contender up as a target
    is_virtual: bool


def bench(
    target: "Engine | Endpoint",
    load: Load | None = None,
    *,
    model: "str | type[Model] | None" = None,
    progress: OnProgress | None = None,
    cancel: threading.Event | None = None,
) -> Result:
    """Put a load on an engine or a server, and score how its listeners were served.

    `model` picks one of the engine's. `progress` is called with the share done and a note, and
    setting `cancel` returns what has been measured. Failed requests are in the result, but a
    bad argument, or a target that cannot speak at all, raises `WorkbenchError`.
    """
    load, chosen = _check_load(load or Load()), as_target(target, model)
    load = _cut_to_fit(load, [chosen.is_virtual])
    run = run_with_range(chosen, load, ProgressTracker(progress, cancel))
    return BenchResult([run], run.is_cancelled)


def compare(
    contenders: Sequence[Contender],
    load: Load | None = None,
    *,
    engine: "Engine | None" = None,
    progress: OnProgress | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> Result:
    """Give two to eight policies, profiles, models, engines or servers the same load, in turn.

    A policy is a name or a function, a profile is a name, a file or a dict, and a model is a name,
    a path or a class. These run under the settings and the memory budget of `engine`, or else each
    on a new `Engine(**options)`. A name such as `sim:L4` is that simulated device. The rest is as
    for `bench`, except that an error after the first run is not raised: it is the result's
    `problem`.
    """
    if isinstance(contenders, str) or not isinstance(contenders, Sequence):
        contenders = [contenders]
    if not 2 <= len(contenders) <= MAX_CONTENDERS:
        raise WorkbenchError(
            f"Give 2 to {MAX_CONTENDERS} things to compare, such as deadline and fcfs."
        )
    load = _check_load(load or COMPARE_LOAD)
    options = {key: value for key, value in options.items() if value is not None}
    entries = _prepare(contenders, engine, options)  # raises for a bad one before any run
    load = _cut_to_fit(load, [each.is_virtual for each in entries])
    tracker, result = ProgressTracker(progress, cancel), CompareResult([])
    for done, (name, ready, _) in enumerate(entries):
        if repeats := sum(other.name == name for other in entries[:done]):
            name = f"{name} ({repeats + 1})"
        subtask = tracker.subtask(done / len(entries), (done + 1) / len(entries), name)
        subtask.report(0, "loading")
        try:
            with ready as target:
                result.runs.append(run_with_range(target, load, subtask, name))
        except WorkbenchError as error:
            if not result.runs:
                raise
            result.problem = f"{name}: {error}"
            break
        if tracker.is_cancelled:
            result.is_cancelled = result.runs[-1].is_cancelled or done + 1 < len(entries)
            break
    return result


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def _check_load(load: object) -> Load:
    if not isinstance(load, Load):
        raise WorkbenchError(f"The load is {repr(load)[:60]}. Give a workbench.Load.")
    load.check_burst()
    return load


def _cut_to_fit(load: Load, is_virtual: Sequence[bool]) -> Load:
    cut = load.cut_to_fit(all(is_virtual))
    if cut.trace and cut.trace != load.trace:
        _log.warning("Replaying %s. --duration-s sets how much is sent.", cut.trace.describe())
    return cut


def _prepare(
    contenders: Sequence[Contender], engine: "Engine | None", options: dict[str, Any]
) -> list[_Entry]:
    entries: list[_Entry] = []
    setup = None
    for given in contenders:
        if isinstance(given, str) and is_url(given):
            given = Endpoint(given)
        if isinstance(given, str | os.PathLike | Mapping) or callable(given):
            from workbench.lab.compare_setup import CompareSetup  # comparing servers needs no torch

            setup = setup or CompareSetup(engine, options)
            entries.append(_Entry(*setup.contender(given), setup.is_simulated(given)))
        else:
            target = as_target(given)
            entries.append(_Entry(target.name, nullcontext(target), target.is_virtual))
    return entries
