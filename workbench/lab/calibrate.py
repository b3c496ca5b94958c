"""`calibrate` measures what an engine's steps cost, so that they can be simulated anywhere."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from workbench.defaults import CALIBRATION_S
from workbench.engine.core import EngineCore
from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.lab.answer_target import AnswerTarget
from workbench.lab.hardware import read_hardware
from workbench.lab.load import Load
from workbench.lab.load_generator import run_load
from workbench.lab.progress import OnProgress, ProgressTracker
from workbench.lab.prompts import PROMPTS
from workbench.lab.recorded_calibration import from_runs
from workbench.lab.results import Result
from workbench.lab.run import Run
from workbench.lab.step_costs import fit_model
from workbench.lab.targets import EngineTarget
from workbench.models.catalog import ModelName
from workbench.models.llm.runner import loadable
from workbench.simulation.calibration import CalibratedModel, Calibration
from workbench.simulation.probe import describe_language_model, describe_speech
from workbench.version import VERSION

_SHORT = tuple(f"{' '.join(prompt.split()[:5]).rstrip(',')}." for prompt in PROMPTS)
_LONG = tuple(" ".join((PROMPTS * 2)[n : n + 3]) for n in range(len(PROMPTS)))
_MOST_REQUESTS = 400  # in one stage


class _Stage(NamedTuple):
    share: float  # of the time
    policy: str
    prompts: tuple[str, ...]
    concurrency: int = 0  # of a closed loop
    busy_share: float = 0.0  # of the machine, in an open loop


_STAGES = (
    _Stage(0.10, "deadline", PROMPTS, concurrency=1),
    _Stage(0.10, "deadline", _SHORT, concurrency=4),
    _Stage(0.10, "round-robin", _LONG, concurrency=4),
    _Stage(0.20, "round-robin", PROMPTS, concurrency=32),
    _Stage(0.15, "deadline", PROMPTS, concurrency=16),
    _Stage(0.15, "deadline", PROMPTS, busy_share=0.4),
    _Stage(0.20, "deadline", PROMPTS, busy_share=0.8),
)


def calibrate(
    source: Engine | Result | str | os.PathLike[str],
    *,
    models: Sequence[ModelName] = (),
    language_model: bool = False,
    seconds: float = CALIBRATION_S,
    progress: OnProgress | None = None,
    cancel: threading.Event | None = None,
) -> Calibration:
    """Measure step costs on an idle engine, or take them from a `Result` or a `.wbrun` file.

    An engine's own model is measured, unless `models` names others. `language_model` adds its
    language model. Each takes about `seconds`, or longer if it is slow. It raises
    `WorkbenchError` if it is cancelled, or if the source is simulated or has too few steps.
    """
    if not isinstance(source, Engine):
        if models or language_model:
            raise WorkbenchError("A recorded run has its own models. Name none.")
        return from_runs((source if isinstance(source, Result) else Result.open(source)).runs)
    if not (isinstance(seconds, int | float) and 1 <= seconds <= 3600):
        raise WorkbenchError(f"Bad seconds {repr(seconds)[:60]}. Give from 1 to 3600.")
    real_core(source)
    given = [models] if isinstance(models, str) else models or [source.model]
    targets = [EngineTarget(source, source.bank.baker(model).name) for model in given]
    targets += [AnswerTarget(source, source.language_model)] if language_model else []
    tracker, found, policy = ProgressTracker(progress, cancel), {}, source.policy
    try:
        for done, target in enumerate(targets):
            subtask = tracker.subtask(done / len(targets), (done + 1) / len(targets), target.name)
            found[target.model] = fit_target(target, [*_run_stages(target, seconds, subtask)])
    finally:
        if source.is_running:
            source.policy = policy
    return on_this_machine(source, found)


def real_core(engine: Engine) -> EngineCore:
    if engine.simulated:
        raise WorkbenchError("The device is simulated, so there is nothing to measure on it.")
    if not (isinstance(engine.core, EngineCore) and engine.is_threaded):
        raise WorkbenchError(
            "Calibrate an engine that has its own thread and no replicas. "
            "Its file can then simulate any number of them."
        )
    return engine.core


def _run_stages(target: EngineTarget, seconds: float, tracker: ProgressTracker) -> Iterator[Run]:
    """Each stage is sized by the speed of the one before. A slow model gets the short texts."""
    load, at = Load(requests=2, prompts=_SHORT, timeout_s=3600), 0.0
    first = _run(target, load, tracker.subtask(0, 0))
    rate = first.figures["requests_per_s"]
    chars_per_s = rate * _mean_chars(target, _SHORT)
    for seed, stage in enumerate(_STAGES):
        chars, prompts = (
            stage.share * seconds * chars_per_s * (stage.busy_share or 1),
            stage.prompts,
        )
        if chars < min(stage.concurrency or 2, 8) * _mean_chars(target, prompts) / 2:
            prompts = _SHORT
        count = min(_MOST_REQUESTS, max(2, round(chars / _mean_chars(target, prompts))))
        pace: dict[str, float] = {"concurrency": stage.concurrency}
        if stage.busy_share:
            pace = {
                "rate": max(0.001, stage.busy_share * chars_per_s / _mean_chars(target, prompts))
            }
        count = max(count, min(stage.concurrency, 2 * count))
        target.engine.policy = stage.policy
        load = Load(requests=count, prompts=prompts, seed=seed, timeout_s=3600, **pace)
        run = _run(target, load, tracker.subtask(at, at := at + stage.share))
        if stage.concurrency:
            chars_per_s = run.figures["requests_per_s"] * _mean_chars(target, prompts)
        yield run


def _mean_chars(target: EngineTarget, prompts: tuple[str, ...]) -> float:
    """An answer takes about as long whatever the question."""
    return 1.0 if isinstance(target, AnswerTarget) else sum(map(len, prompts)) / len(prompts)


def _run(target: EngineTarget, load: Load, tracker: ProgressTracker) -> Run:
    run = run_load(target, load, tracker, keeps_audio=False)
    if run.is_cancelled:
        raise WorkbenchError("The calibration was cancelled.")
    if run.figures["failed"] == len(run.requests):
        raise WorkbenchError(next(iter(run.figures["errors"])))
    return run


def fit_target(target: EngineTarget, runs: Sequence[Run]) -> CalibratedModel:
    """Fit the costs of a model that is still loaded to its runs."""
    core, voice = real_core(target.engine), ""
    models = core.loaded_models
    with models.pinning():
        if isinstance(target, AnswerTarget):
            runner = models.runner(loadable(target.model, core.placement))
            description = describe_language_model(runner)
        else:
            baker = core.bank.baker(target.model)
            name = (*runs[0].load.voices, baker.model.default_voice)[0]
            options, loaded = baker.model.options_type(), baker.load(name)
            voice = baker.identify(name)[0]
            is_network = (target.model, voice) in models.loaded
            description = describe_speech(
                lambda: baker.model.open(loaded, options, core.placement), is_network
            )
        entry = models.loaded[target.model, voice if description.voices_are_networks else ""]
    if entry.plan.workers:
        raise WorkbenchError(f"{target.name} is set to elastic, which cannot be simulated.")
    footprint = replace(entry.plan.footprint, captured=None, limits=entry.estimate.limits)
    graphed = tuple(entry.runner.captured.limits) if entry.runner.captured else ()
    return fit_model(runs, description, footprint, graphed, PurePath(voice).name)


def on_this_machine(engine: Engine, models: dict[str, CalibratedModel]) -> Calibration:
    hardware, state = read_hardware(engine.device), engine.snapshot()
    return Calibration.model_validate(
        {
            "machine": hardware.get("gpu") or hardware["cpu"],
            "is_gpu": state.memory.kind == "gpu",
            "dtype": engine.dtype,
            "memory_bytes": state.memory.total_bytes,
            "runtime_bytes": state.budget.parts["runtime"],
            "workbench": VERSION,
            "models": models,
        }
    )
