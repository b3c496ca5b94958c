"""How many listeners a machine can hold, and with which settings."""

import threading
from typing import TYPE_CHECKING

from workbench.defaults import TARGET_S, TRIALS
from workbench.errors import WorkbenchError
from workbench.lab.endpoint import Endpoint
from workbench.lab.load import Load
from workbench.lab.progress import OnProgress, ProgressTracker
from workbench.lab.results import Result
from workbench.lab.search import CapacitySearch
from workbench.lab.targets import EngineTarget, as_target

if TYPE_CHECKING:
    from workbench.engine.engine import Engine


def capacity(
    target: "Engine | Endpoint",
    load: Load | None = None,
    *,
    model: str | None = None,
    target_s: float = TARGET_S,
    trial_s: float | None = None,
    trials: int = TRIALS,
    tune: bool = False,
    progress: OnProgress | None = None,
    cancel: threading.Event | None = None,
) -> Result:
    """Find the highest open-loop rate with p95 first audio within `target_s` and 99% smooth.

    `load` gives the kind of traffic, with no rate or concurrency. About `trials` rates run for
    `trial_s` each: by default 20, or less for an estimate.
    For a trace, it finds how many times that traffic the target holds, in its busiest stretch.
    `tune` also searches an engine's settings. The rest is as for `bench`.
    """
    search = CapacitySearch.of(as_target(target, model), load or Load(), target_s, trial_s, trials)
    tracker = ProgressTracker(progress, cancel)
    if not tune:
        return search.run_with_range(tracker)
    if not isinstance(search.target, EngineTarget):
        raise WorkbenchError("Only our own engine can be tuned. Leave out the server, or tuning.")
    from workbench.lab import tuning

    return tuning.tune(search, search.target, tracker)
