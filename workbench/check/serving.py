"""Loads one model at its real size, and measures its speed, its memory and its speech."""

import math
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.check.listening import listen
from workbench.check.machine import latest_runner, read_kernels
from workbench.check.memory import compare_memory
from workbench.check.report import Listening, Memory, Speed, Trial
from workbench.clock import clock
from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.lab.load import Load
from workbench.lab.load_generator import run_load
from workbench.lab.progress import ProgressTracker
from workbench.lab.prompts import PROMPTS
from workbench.lab.run import Run
from workbench.lab.scoring import percentiles
from workbench.lab.targets import as_target
from workbench.models.catalog import find_model
from workbench.models.loading.hub_errors import OfflineError
from workbench.models.runtime.memory import read_memory
from workbench.planning.planner import MemoryPlan, make_plan
from workbench.planning.profiles import choose_profile
from workbench.planning.runtime import DeviceMemory, record_server_baseline
from workbench.scheduler.records import Arrival, Departure, Record

GOAL_MODEL, SMALLER_MODEL = "qwen3-tts-1.7b", "qwen3-tts"
_GOAL_FIRST_AUDIO_S = 0.03
_RATES, _ARRIVALS_S = (1, 8, 20), 20
_LOAD_S = 45  # the most that one load may take, with the requests that it leaves
_SPARE_S = 5  # for a step that is running when a load is cut off, and for the results
_SHORT_PROMPTS = ("The boats lay still.", "The wind had turned.")
Finding = str | Speed | Memory | Listening  # a string is progress


@dataclass(frozen=True, slots=True)
class Setup:
    model: str | None  # None for Qwen3-TTS on dummy weights
    device: str
    dtype: str
    voices_dir: Path | None
    whisper: str

    @property
    def options(self) -> dict[str, Any]:
        return {"device": self.device, "dtype": self.dtype, "voices_dir": self.voices_dir}

    def plan(self, model: str, streams: int | None = None) -> MemoryPlan:
        """The planner reads only the first GPU, so it is given the size of the one in use."""
        size = None if self.device == "cpu" else DeviceMemory.read(self.device).obtainable_bytes
        return make_plan(choose_profile(model, memory=size, **self.options), streams)


class _Traffic:
    """Watches an engine's records for the most requests at once, and for failures."""

    def __init__(self) -> None:
        self._active = self.most_active = self.failures = 0

    def __call__(self, record: Record) -> None:
        self._active += isinstance(record, Arrival) - isinstance(record, Departure)
        self.most_active = max(self.most_active, self._active)
        self.failures += isinstance(record, Departure) and record.reason == "failed"


def measure_model(setup: Setup, time_s: float) -> Iterator[Finding]:
    """Each finding replaces the last of its kind, so that a crash loses only what came after."""
    until_s, speed = clock() + time_s - _SPARE_S, Speed()
    record_server_baseline()  # or the planner would start the app to measure it, which needs Gradio
    imports_bytes = read_memory("cpu").allocated_bytes
    try:
        speed.model = setup.model or _choose_model(setup, speed.notes)
        yield f"loading {speed.model}"
        engine = yield from _load(setup, speed)
    except _CannotRunError as error:
        for outcome in (speed, Memory(), Listening()):
            yield outcome.ended("skipped", str(error))
        return
    with engine:
        model, traffic, errors = engine.bank.baker().model, _Traffic(), list[str]()
        with engine.listening(traffic):
            heard = None
            if not speed.is_noise:
                yield "speaking the text for Whisper"
                load = Load(requests=len(PROMPTS), concurrency=2 if engine.device == "cpu" else 8)
                heard = _run(engine, load, (until_s - clock()) / 2, keeps_audio=True)
            loads = _choose_loads(engine, speed.notes)
            for done, load in enumerate(loads):
                yield f"speed: {load.describe()}"
                share_s = (until_s - clock()) / (len(loads) - done + bool(heard))
                run = _run(engine, load, min(_LOAD_S, share_s))
                if run.requests or run.unfinished_s:
                    speed.trials.append(score_trial(run, speed.model))
                else:
                    speed.notes.append(f"There was no time for the load of {load.describe()}.")
                errors += [each.error for each in run.requests if each.error]
                speed.kernels = read_kernels(latest_runner(engine), engine.device)
                yield speed
        if traffic.failures or engine.failure:
            yield speed.ended("failed", engine.failure or next(iter(errors), "A request failed."))
        elif any(trial.unserved < trial.requests for trial in speed.trials):
            yield speed.ended("passed")
        else:
            yield speed.ended("skipped", "No request had ended when the time ran out.")
        if model.dummy_caveat:
            yield Memory().ended("skipped", "The dummy weights are not of the planned size.")
        else:
            plan = setup.plan(speed.model, max(1, traffic.most_active))
            yield compare_memory(engine, plan, imports_bytes)
    if heard:
        yield "Whisper is listening"
        with _cut_off(until_s - clock()) as tracker:
            yield listen(heard, setup.whisper, model.default_voice, tracker)


class _CannotRunError(Exception):
    """There is nothing to measure on this machine, which is no failure."""


def _choose_model(setup: Setup, notes: list[str]) -> str:
    if setup.device == "cpu":
        notes.append(f"A CPU is too slow for {GOAL_MODEL}, so this is the 0.6B model.")
    elif (plan := setup.plan(GOAL_MODEL)).starts:
        return GOAL_MODEL
    else:
        notes.append(f"{plan.verdict} So this is the 0.6B model.")
    if not (plan := setup.plan(SMALLER_MODEL)).starts:
        raise _CannotRunError(plan.verdict)
    return SMALLER_MODEL


def _load(setup: Setup, speed: Speed) -> Generator[Finding, None, Engine]:
    """Take the real weights of a model that was named, if they are here, or else dummy ones."""
    start_s, engine = clock(), None
    if setup.model:
        try:
            engine = Engine(speed.model, **setup.options)
        except WorkbenchError as error:
            if not any(isinstance(each, OfflineError) for each in (error, error.__cause__)):
                raise
            reason = (
                f"Files of {speed.model} are not on this machine, and the check downloads nothing. "
                f"Get them with `workbench say Hello --model {speed.model} -o hello.wav`."
            )
            if not _has_dummy_weights(speed.model):
                raise _CannotRunError(reason) from error
            yield Listening().ended("skipped", reason)
    else:
        yield Listening().ended(
            "skipped", "Name a model that has real weights, to check its speech."
        )
    if engine is None:
        start_s, speed.is_noise = clock(), True
        engine = Engine(speed.model, load_format="dummy", **setup.options)
        caveat = engine.bank.baker().model.dummy_caveat or "Their cost is that of the real ones."
        speed.notes.append(f"These are dummy weights, which make noise and not speech. {caveat}")
    speed.load_s = clock() - start_s
    return engine


def _has_dummy_weights(name: str) -> bool:
    try:
        return find_model(name)[1].use_dummy_weights()
    except OfflineError:  # even its list of voices is a download
        return False


def _choose_loads(engine: Engine, notes: list[str]) -> list[Load]:
    if engine.device != "cpu":
        return [Load(rate=rate, requests=rate * _ARRIVALS_S) for rate in _RATES]
    if engine.entries[engine.model].wants_gpu:
        notes.append("The loads suit a CPU: a few very short texts, alone and four at a time.")
        return [Load(concurrency=n, requests=max(2, n), prompts=_SHORT_PROMPTS) for n in (1, 4)]
    notes.append("The loads suit a CPU: one request at a time, and four.")
    return [Load(concurrency=n, requests=4 + 2 * n) for n in (1, 4)]


@contextmanager
def _cut_off(after_s: float) -> Iterator[ProgressTracker]:
    timer = threading.Timer(after_s, (cancel := threading.Event()).set)
    timer.start()
    try:
        yield ProgressTracker(cancel=cancel)
    finally:
        timer.cancel()


def _run(engine: Engine, load: Load, time_s: float, keeps_audio: bool = False) -> Run:
    with _cut_off(time_s) as tracker:
        patient = load.changed(timeout_s=3600)  # a slow machine is cut off, and does not fail
        return run_load(as_target(engine), patient, tracker, keeps_audio=keeps_audio)


def score_trial(run: Run, model: str) -> Trial:
    """Requests that were cut off count as never served, so that an overload cannot look good."""
    waits_s = [each.first_audio_s for each in run.requests] + [math.inf] * len(run.unfinished_s)
    first, sent, figures = percentiles(waits_s), len(waits_s), run.figures
    trial = Trial(
        rate=run.load.rate,
        concurrency=run.load.concurrency,
        requests=sent,
        unserved=figures["failed"] + len(run.unfinished_s),
        first_audio_p50_s=first["p50"],
        first_audio_p95_s=first["p95"],
        smooth_share=sum(each.is_smooth for each in run.requests) / sent,
        x_realtime=figures["x_realtime"],
        phases=figures["phases"] or {},
    )
    if (model, trial.rate) == (GOAL_MODEL, 8):
        trial.goal = f"p95 first audio under {1000 * _GOAL_FIRST_AUDIO_S:.0f} ms"
        trial.meets_goal = (first["p95"] or math.inf) < _GOAL_FIRST_AUDIO_S and not run.is_cancelled
    elif (model, trial.rate) == (GOAL_MODEL, 20):
        trial.goal, trial.meets_goal = (
            "all smooth",
            trial.smooth_share == 1 and not run.is_cancelled,
        )
    return trial
