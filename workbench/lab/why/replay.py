"""Replays a part of a run on a simulated copy of its hardware."""

from collections.abc import Sequence
from typing import Any

from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.lab.load import Load
from workbench.lab.load_generator import run_load
from workbench.lab.progress import ProgressTracker
from workbench.lab.recorded_calibration import calibrate_from_mixed_run
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run
from workbench.lab.targets import EngineTarget
from workbench.models.catalog import CATALOG
from workbench.simulation.cards import find_card
from workbench.simulation.device import SimulatedDevice, find_simulated

LIMITS: dict[str, Any] = {"stages": {}, "continuous_batch_sizes": (), "models": {}}  # as defaults
# The other settings name files, or say nothing to a simulation.
_SETTINGS = ("model", "dtype", "policy", "memory", "max_requests", "chunks", *LIMITS)
_TIMEOUT_S = 600


class Replayer:
    """`device` is simulated. Without it, the costs are the run's own, or its card's."""

    def __init__(
        self, run: Run, requests: Sequence[RequestResult], device: object, tracker: ProgressTracker
    ) -> None:
        self.settings: dict[str, Any] = {k: run.settings[k] for k in _SETTINGS if k in run.settings}
        self.replicas = count if isinstance(count := run.settings.get("replicas"), int) else 1
        self._requests, self._tracker = requests, tracker
        self.has_kv_pool = False  # known after the first replay
        models = {each.model or str(self.settings.get("model")) for each in requests}
        self.settings["model"] = requests[0].model or self.settings.get("model")
        self.device = _own_device(run, models) if device is None else _given_device(device)

    def replay(
        self, changes: dict[str, Any], replicas: int, first: RequestResult | None = None
    ) -> list[RequestResult]:
        """The results, in the order of the requests. `first` gets the highest priority."""
        top = min(1000, 1 + max(each.priority for each in self._requests))
        requests = [
            each.model_copy(update={"priority": top}) if each is first else each
            for each in self._requests
        ]
        load = Load.from_requests(requests, "the run").changed(timeout_s=_TIMEOUT_S)
        with Engine(
            profile=self.settings | changes,
            device=self.device,
            replicas=replicas if replicas > 1 else None,
            threaded=False,
        ) as engine:
            self.has_kv_pool = any(each.kv for each in engine.snapshot().models.values())
            target = EngineTarget(engine)
            run = run_load(target, load, self._tracker, keeps_audio=False, keeps_frames=False)
        if run.is_cancelled:
            raise WorkbenchError("The replay was cancelled.")
        return run.requests


def _given_device(device: object) -> SimulatedDevice:
    if not (found := find_simulated(device)):
        raise WorkbenchError(
            f"A replay is simulated, and {repr(device)[:60]} is no simulated device. "
            "Give one such as sim:L4, or sim:FILE from `workbench calibrate`."
        )
    return found


def _own_device(run: Run, models: set[str]) -> SimulatedDevice:
    """A saved run may be anyone's, so the models that it names must be the catalog's."""
    advice = "Measure it with `workbench calibrate`, and give that file as the device."
    if unknown := sorted(models - {*CATALOG}):
        raise WorkbenchError(f"{unknown[0][:200]} is not in the catalog. {advice}")
    if not (run.simulated and run.simulated.basis == "estimated"):
        return _given_device(calibrate_from_mixed_run(run, models))
    if not (card := find_card(run.simulated.device)):
        raise WorkbenchError("That run was on a card from a file. Give that file as the device.")
    switches = {*run.simulated.switches}
    return _given_device(",".join([f"sim:{card.name}", *switches]))
