"""A calibration from a recorded run, which may be another machine's."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.errors import WorkbenchError
from workbench.lab.results import Result
from workbench.lab.run import Run
from workbench.lab.step_costs import fit_model
from workbench.models.catalog import CATALOG
from workbench.models.contract import Placement
from workbench.scheduler.work import Phase
from workbench.simulation.calibration import CalibratedModel, Calibration
from workbench.simulation.counts import shipped_counts


def from_result(result: Result) -> Calibration:
    """Its real runs on the first one's hardware are used. A run does not describe its model, so
    that must be one of the catalog's."""
    if result.runs and all(run.simulated for run in result.runs):
        raise WorkbenchError("That run was simulated, so it measured nothing. Give a real one.")
    runs = [run for run in result.runs if run.frames and not run.simulated]
    if not runs:
        raise WorkbenchError("That run has no steps, as when it is of another server.")
    first, by_model = runs[0], defaultdict(list)
    for run in runs:
        is_alike = all(
            run.settings.get(key) == first.settings.get(key) for key in ("device", "dtype")
        )
        if is_alike and all(model["mode"] == "continuous" for model in run.frames[-1]["models"]):
            by_model[str(run.settings.get("model"))].append(run)
    if not by_model:
        raise WorkbenchError("That run was in elastic mode, which cannot be simulated.")
    frame = first.frames[-1]
    reading = next(filter(None, (each["reading"] for each in frame.get("replicas", ()))), frame)
    is_gpu = reading["memory"]["kind"] == "gpu"
    dtype = "bfloat16" if first.settings.get("dtype") == "bfloat16" else "float32"
    placement = Placement("cuda:0" if is_gpu else "cpu", dtype)
    return Calibration.model_validate(
        {
            "machine": _one_line(first.hardware.get("gpu") or first.hardware.get("cpu")),
            "is_gpu": is_gpu,
            "dtype": dtype,
            "memory_bytes": max(1, reading["memory"]["total_bytes"]),
            "runtime_bytes": max(0, reading["budget"]["parts"].get("runtime", 0)),
            "workbench": _one_line(first.hardware.get("workbench")),
            "models": {name: _fit(name, own, placement) for name, own in by_model.items()},
        }
    )


def _one_line(given: object) -> str:
    return "".join(filter(str.isprintable, str(given)))[:200]


def _fit(name: str, runs: Sequence[Run], placement: Placement) -> CalibratedModel:
    counts = next((each for each in shipped_counts() if each.model == name), None)
    if counts is None or name not in CATALOG:
        raise WorkbenchError(
            f"That run is of {name[:200]}, which is not in the catalog. "
            "Measure the model itself, with `workbench calibrate --model`."
        )
    voice = (*runs[0].load.voices, runs[0].settings.get("voice") or counts.voice)[0]
    voice, entry = _one_line(voice).partition(":")[0], CATALOG[name]
    footprint = entry.family().estimate(entry.hub_id, placement, voice)
    description = counts.description
    if not runs[0].is_noise:
        description = description.with_real_weights()
    graphed = () if placement.is_cpu else tuple(p for p in Phase if p in footprint.graphed)
    return fit_model(runs, description, footprint, graphed, voice)
