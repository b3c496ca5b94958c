"""A calibration from a recorded run, which may be another machine's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from workbench.errors import WorkbenchError
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run
from workbench.lab.step_costs import fit_model
from workbench.models.catalog import CATALOG
from workbench.models.contract import Placement
from workbench.scheduler.work import Phase
from workbench.simulation.calibration import CalibratedModel, Calibration
from workbench.simulation.counts import shipped_counts

_UPSET_S = 0.2  # a shorter load or stall is part of the usual spread


def from_runs(given: Sequence[Run]) -> Calibration:
    """Its real runs on the first one's hardware are used. A run does not describe its model, so
    that must be one of the catalog's."""
    if given and all(run.simulated for run in given):
        raise WorkbenchError("That run was simulated, so it measured nothing. Give a real one.")
    runs = [run for run in given if run.frames and not run.simulated]
    if not runs:
        raise WorkbenchError("That run has no steps, as when it is of another server.")
    first = runs[0]
    alike = [
        r
        for r in runs
        if all(r.settings.get(k) == first.settings.get(k) for k in ("device", "dtype"))
    ]
    return _calibrate(alike, None)


def calibrate_from_mixed_run(run: Run, models: set[str]) -> Calibration:
    """Of just those models, from one run, which may itself be calibrated."""
    if not run.frames:
        raise WorkbenchError("The steps of that time are no longer kept.")
    return _calibrate([run], models)


def _by_model(run: Run) -> Iterator[tuple[str, Run]]:
    """The run once for each model, without the requests that a load or a stall held up."""
    events = (event for frame in run.frames for event in frame["events"])
    upsets = [(e["start_s"], e["end_s"]) for e in events if e["kind"] == "interruption"]
    default, own = str(run.settings.get("model")), defaultdict[str, list[RequestResult]](list)
    for each in run.everyone:
        is_upset = any(
            a < each.ended_s and b > each.planned_s and b - a > _UPSET_S for a, b in upsets
        )
        if each.speaks and not is_upset and run.has_steps_of(each):
            own[each.model or default].append(each)
    for name, requests in (own or {default: []}).items():
        yield name, run.model_copy(update={"warm_up": [], "requests": requests})


def _calibrate(runs: Sequence[Run], models: set[str] | None) -> Calibration:
    first, by_model = runs[0], defaultdict(list)
    for run in runs:
        if all(model["mode"] == "continuous" for model in run.frames[-1]["models"]):
            for name, part in _by_model(run):
                if models is None or name in models:
                    by_model[name].append(part)
    if not by_model:
        raise WorkbenchError("That run was in elastic mode, which cannot be simulated.")
    frame = first.frames[-1]
    reading = next(filter(None, (each["reading"] for each in frame.get("replicas", ()))), frame)
    is_gpu = reading["memory"]["kind"] == "gpu"
    dtype = "bfloat16" if first.settings.get("dtype") == "bfloat16" else "float32"
    placement = Placement("cuda:0" if is_gpu else "cpu", dtype)
    return Calibration.model_validate(
        {
            "machine": _one_line(
                first.simulated.device
                if first.simulated
                else first.hardware.get("gpu") or first.hardware.get("cpu")
            ),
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
    named = (each.voice for each in runs[0].requests if each.voice)
    is_default = name == runs[0].settings.get("model")
    voice = next(named, None) or (is_default and runs[0].settings.get("voice")) or counts.voice
    voice, entry = _one_line(voice).partition(":")[0], CATALOG[name]
    footprint = entry.family().estimate(entry.source, placement, voice)
    description = counts.description
    if not runs[0].is_noise:
        description = description.with_real_weights()
    graphed = () if placement.is_cpu else tuple(p for p in Phase if p in footprint.graphed)
    return fit_model(runs, description, footprint, graphed, voice)
