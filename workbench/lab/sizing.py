"""`size` finds how many devices a number of listeners needs, by searching in simulation."""

import math
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from workbench.defaults import SIMULATED, TARGET_S, TRIALS
from workbench.engine.engine import Engine
from workbench.engine.simulated.devices import SimulatedDevices
from workbench.errors import DoesNotFitError, WorkbenchError
from workbench.lab.formatting import times
from workbench.lab.load import MIN_RATE, Load
from workbench.lab.profile_export import startable_profile
from workbench.lab.progress import OnProgress, ProgressTracker
from workbench.lab.results import CapacityResult
from workbench.lab.run import Run
from workbench.lab.search import CapacitySearch
from workbench.lab.sizing_result import CurvePoint, DeviceSizing, Sizing
from workbench.lab.targets import EngineTarget
from workbench.models.catalog import DEFAULT_MODEL, ModelName, canonical_name, find_entry
from workbench.planning.profiles import Profile, choose_profile, settings_for
from workbench.scheduler.work import Phase
from workbench.simulation.calibration import Calibration
from workbench.simulation.costs import step_size
from workbench.simulation.device import SimulatedDevice, SimulatedModel, find_simulated

MAX_DEVICE_KINDS, MAX_LISTENERS = 8, 10_000_000
_SEQUENCES = (32, 64, 128, 256)
_SEQUENCES_KEY = ("engine", "max_running_requests")
_MOST_RAISES = 8  # of the count, while its own run misses the target
_LEAST_GAIN = 1.1  # in frames a second, for which twice the sequences are worth their memory
_CHUNK_FRAMES, _CONTEXT_TOKENS, _STREAM_S = 8, 100, 10  # of a usual request

GpuName = str | os.PathLike[str] | Calibration


@dataclass(frozen=True, slots=True)
class _Question:
    profile: Profile
    speaking: float | None  # how many listeners hear speech at any moment, unless a trace says
    speech_share: float
    target_s: float
    load: Load
    has_chosen_model: bool


def size(
    model: ModelName | None,
    gpu: GpuName | Sequence[GpuName],
    listeners: int | None = None,
    *,
    target_s: float = TARGET_S,
    speech_share: float = 1.0,
    price: float | Sequence[float] | None = None,
    load: Load | None = None,
    profile: str | os.PathLike[str] | Mapping[str, object] | Profile | None = None,
    dtype: str | None = None,
    voice: str | None = None,
    progress: OnProgress | None = None,
    cancel: threading.Event | None = None,
) -> Sizing:
    """Find how many of each `gpu` serve that many calls at once. It needs no GPU or weights.

    A `gpu` is a card's name, a card's file or a calibration, and `price` has one device's price an
    hour for each. `speech_share` is the share of a call in which the model is heard. `target_s` and
    `load` are as for `capacity`. It raises `WorkbenchError` for a bad argument or a cancel.
    With a trace as the `load` and no `listeners`, it sizes for that traffic at its busiest.
    """
    given = [*gpu] if isinstance(gpu, list | tuple) else [gpu]
    if not 1 <= len(given) <= MAX_DEVICE_KINDS:
        raise WorkbenchError(f"Give 1 to {MAX_DEVICE_KINDS} GPUs, such as L4 and H100.")
    _check_number("speech_share", speech_share, 0.001, 1)
    load = _check_demand(load or Load(), listeners, speech_share)
    prices = _prices(price, len(given))
    devices = [*map(_device, given)]
    chosen = choose_profile(model, profile, dtype=dtype, voice=voice)
    name = canonical_name(chosen.settings.model or DEFAULT_MODEL)
    find_entry(name)
    speaking = None if listeners is None else listeners * speech_share
    question = _Question(chosen, speaking, speech_share, target_s, load, model is not None)
    tracker, found = ProgressTracker(progress, cancel), []
    for done, (device, each) in enumerate(zip(devices, prices, strict=True)):
        subtask = tracker.subtask(done / len(devices), (done + 1) / len(devices), device.name)
        found.append(replace(_size_one(question, device, subtask), price=each))
        if tracker.is_cancelled:
            raise WorkbenchError("The sizing was cancelled.")
    traffic = ""
    if listeners is None and load.trace:
        listeners = math.ceil(max(card.listeners for card in found))
        traffic = f"{times(load.multiple)} times " * (load.multiple != 1) + load.trace.source
    return Sizing(PurePath(name).name, listeners or 0, speech_share, target_s, found, traffic)


def _check_demand(load: object, listeners: object, speech_share: float) -> Load:
    if not isinstance(load, Load):
        raise WorkbenchError(f"The load is {repr(load)[:60]}. Give a workbench.Load.")
    if listeners is not None:
        _check_number("listeners", listeners, 1, MAX_LISTENERS)
        if load.multiple != 1:
            raise WorkbenchError("Give the number of listeners, or a trace's speed and copies.")
    elif not load.trace:
        raise WorkbenchError("Give the number of listeners (--listeners), or a trace (--trace).")
    elif speech_share != 1:
        raise WorkbenchError("A trace shows how much is spoken. Leave out the speech share.")
    return load


def _check_number(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not (isinstance(value, int | float) and low <= value <= high):
        raise WorkbenchError(f"Bad {name} {repr(value)[:60]}. Give from {low:,} to {high:,}.")


def _prices(price: object, count: int) -> Sequence[float | None]:
    if price is None:
        return [None] * count
    prices: list[Any] = [*price] if isinstance(price, list | tuple) else [price]
    if len(prices) != count:
        raise WorkbenchError("Give a price for each GPU, in their order, or for none.")
    for each in prices:
        _check_number("price", each, 0, 1_000_000_000)
    return prices


def _device(given: object) -> SimulatedDevice:
    if isinstance(given, str | os.PathLike):
        given = SIMULATED + str(given).removeprefix(SIMULATED)
    if found := find_simulated(given):
        return found
    raise WorkbenchError(f"The GPU is {repr(given)[:60]}. Give a name such as L4, or a file.")


def _size_one(
    question: _Question, device: SimulatedDevice, tracker: ProgressTracker
) -> DeviceSizing:
    name = ", ".join([device.name, *device.switches])
    try:
        engine, lacks_memory = best_engine(question.profile, device)
    except DoesNotFitError as error:
        return DeviceSizing(name, device.basis, binds="memory", problem=str(error))
    target = EngineTarget(engine, engine.model if question.has_chosen_model else None)
    load = question.load.changed(speed=1, copies=1)
    search = CapacitySearch.of(target, load, question.target_s, None, TRIALS)
    found = search.run_with_range(tracker.subtask(0, 0.75))
    if found.problem:
        raise WorkbenchError(found.problem)
    peak_rate = (search.load.offered_rate or 0) * question.load.multiple
    speaking = question.speaking or peak_rate * found.heard_s

    # A trace's requests belong to no call, so no count gives each a device to itself.
    calls = round(question.speaking / question.speech_share) if question.speaking else None

    def count(on: CapacitySearch, rate: float, start: float) -> tuple[int | None, Run | None]:
        subtask = tracker.subtask(start, start + 0.06)
        return _count_devices(on, found, rate, speaking / (found.heard_s or 1), calls, subtask)

    low, high = found.rate_range or (found.rate, found.rate)
    devices, expected = count(search, found.rate, 0.75)
    ends = [
        count(search.at_end(end), rate, start)
        for end, rate, start in zip(
            target.range_ends().values(), (high, low), (0.81, 0.87), strict=False
        )
    ]
    counts = sorted([devices, *(own for own, _ in ends)], key=lambda own: own or math.inf)
    waits_s = [run.figures["first_audio_s"]["p95"] for _, run in [(0, expected), *ends] if run]
    half = search.trial(found.rate / 2, tracker.subtask(0.93, 1), False) if found.rate else None
    traced = (expected or found.runs[-1]).load.trace if found.runs else None
    is_full = _core(engine).streams_at_once(_STREAM_S).limit in ("kv_pool", "memory")
    per_rate = found.heard_s / question.speech_share

    def held(rate: float, own: int | None) -> float:
        return max(1.0, rate * per_rate) if own else 0.0

    return DeviceSizing(
        name=name,
        basis=device.basis,
        devices=devices,
        devices_range=(counts[0], counts[-1]),
        has_range=device.has_range,
        listeners_each=held(found.rate, devices),
        listeners_each_range=(held(low, counts[-1]), held(high, counts[0])),
        first_audio_s=expected.figures["first_audio_s"] if expected else None,
        p95_range_s=(min(waits_s), max(waits_s)) if expected and None not in waits_s else None,
        binds="memory" if lacks_memory or (is_full and found.bottleneck == "memory") else "time",
        profile=startable_profile(engine, target.profile())[0],
        curve=_curve(found, [half, expected] if devices != calls else [half], per_rate),
        problem="" if devices else _why_none(found),
        caveat=str(target.settings().get("dummy_caveat", "")),
        listeners=speaking / question.speech_share,
        classes=expected.figures["classes"] if expected else {},
        notes=[f"It was tried on {traced.describe()}.", *traced.notes] if traced else [],
    )


def _count_devices(
    search: CapacitySearch,
    found: CapacityResult,
    capacity: float,
    demand: float,
    calls: int | None,
    tracker: ProgressTracker,
) -> tuple[int | None, Run | None]:
    """The count for a `demand` in requests a second, and one device's run at its share."""
    if capacity:
        devices = math.ceil(demand / capacity)
        for raises in range(_MOST_RAISES + 1):
            if calls and devices >= calls:
                break
            run = search.trial(max(MIN_RATE, demand / devices), tracker, keeps_details=False)
            # A lighter load is a new draw of arrivals, so it can still miss.
            if raises == _MOST_RAISES or run.is_cancelled or found.passes(run):
                return devices, run
            devices = math.ceil(devices * search.close_enough)
    if calls and found.passes(alone := search.alone(tracker, keeps_details=False)):
        return calls, alone
    return None, None


def _why_none(found: CapacityResult) -> str:
    if found.runs and found.runs[0].figures["smooth_share"] < 0.5:
        return "It is slower than real time, even for one listener."
    return "No number of them meets the target for first audio."


def _curve(found: CapacityResult, more: list[Run | None], per_rate: float) -> list[CurvePoint]:
    runs = sorted(filter(None, [*found.runs, *more]), key=lambda run: run.load.offered_rate or 0)
    return [
        CurvePoint(
            listeners=run.load.offered_rate * per_rate
            if run.load.offered_rate
            else min(1, found.rate * per_rate),
            meets_target=found.passes(run),
            **{f"{level}_s": run.figures["first_audio_s"][level] for level in ("p50", "p95")},
        )
        for run in runs
    ]


def best_engine(profile: Profile, device: SimulatedDevice) -> tuple[Engine, bool]:
    """An engine with as many sequences as pay and fit, and whether more would pay but not fit."""
    engine = Engine(profile=profile, device=device, threaded=False)
    model, own = _core(engine).model(engine.model), settings_for(profile.settings, engine.model)
    is_chosen = own.pool.max_running_requests or own.continuous_batch_sizes
    best = _SEQUENCES[0]
    for sequences in _SEQUENCES if model.footprint.kv and not is_chosen else ():
        if sequences > best and _frame_s(model, best) <= _LEAST_GAIN * _frame_s(model, sequences):
            break
        changed = profile.changed(engine.model, [(Phase.GENERATION, _SEQUENCES_KEY, sequences)])
        try:
            larger = Engine(profile=changed, device=device, threaded=False)
        except DoesNotFitError:
            return engine, True
        if _core(larger).streams_at_once(_STREAM_S).count <= sequences / 2:
            return engine, True
        engine, best = larger, sequences
    return engine, False


def _core(engine: Engine) -> SimulatedDevices:
    assert isinstance(engine.core, SimulatedDevices)
    return engine.core


def _frame_s(model: SimulatedModel, batch: int) -> float:
    """The device's time for each frame in full batches. Infinite if a batch would fall behind."""
    times, chunks = model.times, min(batch, model.footprint.limits[Phase.VOCODER].max_requests)
    frames = step_size(Phase.GENERATION, [1] * batch, _CONTEXT_TOKENS * batch, times.graphed)
    audio = step_size(Phase.VOCODER, [_CHUNK_FRAMES] * chunks, 0, times.graphed)
    step_s = times.step_s(Phase.GENERATION, frames, 0.5) + times.between_steps_s(batch, batch, 0.5)
    each_s = step_s / batch + times.step_s(Phase.VOCODER, audio, 0.5) / (chunks * _CHUNK_FRAMES)
    return each_s if batch * each_s < model.footprint.frame_s else math.inf
