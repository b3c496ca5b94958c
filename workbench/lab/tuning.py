"""Tunes one setting at a time, at a load that the present settings cannot hold.

The settings are tried in simulation, and only the best are tried on the real device.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.errors import WorkbenchError
from workbench.lab.calibrate import fit_target, on_this_machine
from workbench.lab.capacity_trials import SMOOTH_SHARE, p95
from workbench.lab.profile_export import startable_profile
from workbench.lab.progress import ProgressTracker
from workbench.lab.results import CapacityResult
from workbench.lab.run import Run
from workbench.lab.search import CapacitySearch
from workbench.lab.simulated import virtual_engine
from workbench.lab.targets import EngineTarget
from workbench.planning.profiles import full_name, read_profile
from workbench.planning.settings import MAX_BATCH, Settings
from workbench.scheduler.work import Phase
from workbench.simulation.device import SimulatedDevice, find_simulated

_MAX_COST_RATIO = 0.85  # a smaller gain is as likely to be noise
_LEAST_GAIN = 1.05  # in capacity, which a search finds only to within 4%
_IGNORE_PRIORITY = ("round-robin", "fcfs")

_ProfileKeys = dict[str, Any]
_Override = tuple[tuple[str, ...], object]  # the path to a key of a profile, and its value
_WithKeys = Callable[[_ProfileKeys], CapacitySearch]


def tune(search: CapacitySearch, target: EngineTarget, tracker: ProgressTracker) -> CapacityResult:
    """Restores the engine's settings afterwards. A search that stops early gives no profile."""
    engine, present = target.engine, target.profile()
    own = engine.settings.model_copy(update={"policy": engine.policy})

    def simulated(device: SimulatedDevice, keys: _ProfileKeys) -> CapacitySearch:
        twin = virtual_engine(engine, device, _settings(keys))
        return replace(search, target=EngineTarget(twin, target.chosen_model))

    def for_real(keys: _ProfileKeys) -> CapacitySearch:
        engine.retune(_settings(keys))
        return search

    def as_yaml(keys: _ProfileKeys) -> str:
        return startable_profile(engine, keys)[0]

    before = search.run(tracker.subtask(0, 0.4))
    hardest = before.limit or before.best
    if (
        before.is_cancelled
        or before.problem
        or not (hardest and (rate := hardest.load.offered_rate))
    ):
        return search.with_range(before, tracker.subtask(0.4, 1))
    result = replace(before, profile=as_yaml(present), untuned_rate=before.rate)
    try:
        device = engine.simulated or _calibrated(target, before)
        trying: _WithKeys = partial(simulated, device) if device else for_real
        if device and not engine.simulated:  # the simulation has a limit of its own
            found = trying(present).run(tracker.subtask(0.4, 0.45, "simulated"))
            hardest = found.limit or found.best or hardest
        changes = [*_changes(target, len({each.priority for each in hardest.requests}) > 1)]
        best = _best_keys(trying, present, hardest, changes, tracker.subtask(0.45, 0.6))
        if tracker.is_cancelled:
            return replace(before, is_cancelled=True)
        ranging = tracker.subtask(0.9 if engine.simulated else 1, 1)
        if best is present:
            return search.with_range(result, ranging)
        tuned = (trying if engine.simulated else for_real)(best)
        subtask = tracker.subtask(0.6, 0.9 if engine.simulated else 1, "tuned")
        after = tuned.run(subtask, first_rate=None if engine.simulated else rate)
        if after.rate > _LEAST_GAIN * before.rate:
            after = replace(after, profile=as_yaml(best), untuned_rate=before.rate)
            return tuned.with_range(after, ranging)
        if after.is_cancelled or after.problem:
            return replace(before, is_cancelled=after.is_cancelled, problem=after.problem)
        return search.with_range(result, ranging)
    except WorkbenchError as error:
        return replace(before, problem=str(error))
    finally:
        engine.retune(own)


def _settings(keys: _ProfileKeys) -> Settings:
    return read_profile(keys, "The tuned profile").settings


def _calibrated(target: EngineTarget, measured: CapacityResult) -> SimulatedDevice | None:
    """From a search's own runs. None where they cannot be simulated, as in elastic mode."""
    try:
        model = fit_target(target, measured.runs)
    except WorkbenchError:
        return None
    return find_simulated(on_this_machine(target.engine, {target.model: model}))


def _best_keys(
    trying: _WithKeys,
    present: _ProfileKeys,
    hardest: Run,
    changes: list[_Override],
    tracker: ProgressTracker,
) -> _ProfileKeys:
    """Each change is kept if it does clearly better at the load that was hardest."""
    best, best_cost = present, None
    for done, (path, value) in enumerate(changes):
        label = f"{'.'.join(path[3:] or path)} {value}"
        subtask = tracker.subtask(done / len(changes), (done + 1) / len(changes), label)
        try:
            search = trying(keys := _changed(best, path, value))
            run = search.trial(hardest.load.offered_rate or 1, subtask, keeps_details=False)
        except WorkbenchError:
            if path == ("policy",) or "engine" in path:  # a broken plugin, or too little memory
                continue
            raise
        if run.is_cancelled:
            break
        best_cost = best_cost or _cost(hardest, search.target_s)
        if (cost := _cost(run, search.target_s)) < _MAX_COST_RATIO * best_cost:
            best, best_cost = keys, cost
    return best


def _cost(run: Run, target_s: float) -> float:
    """Lower is better, and 1 meets the target. Early first audio does not make up for stutter."""
    stutter = max(0.0, SMOOTH_SHARE - run.figures["smooth_share"])
    cost = p95(run, "first_audio_s") / target_s
    if not stutter:
        return cost
    return max(1.0, cost) * (1 + 20 * stutter) + p95(run, "underrun_s") / target_s


def _changes(target: EngineTarget, has_priorities: bool) -> Iterator[_Override]:
    engine, chunks = target.engine, target.engine.settings.chunks
    state = engine.snapshot().models[target.model]
    stages = ("models", full_name(target.model), "stages")
    sizes = (state.max_batch or {}) if state.mode == "continuous" else {}
    if state.kv and engine.simulated:  # on a real device this would take a new load
        path = (*stages, Phase.GENERATION.value, "engine", "max_running_requests")
        yield path, min(MAX_BATCH, 2 * sizes[Phase.GENERATION])
    skipped = {engine.policy, *(_IGNORE_PRIORITY if has_priorities else ())}
    yield from ((("policy",), name) for name in engine.policies if name not in skipped)
    yield from ((("chunks", "first_s"), s) for s in (0, 0.5, 1.5) if s != chunks.first_s)
    yield from ((("chunks", "growth"), n) for n in (2, 4) if n != chunks.growth)
    for phase, size in sizes.items():
        if not (state.kv and phase == Phase.GENERATION):  # the KV pool decides that batch
            others = {max(1, size // 4), min(MAX_BATCH, 2 * size)} - {size}
            yield from (((*stages, phase, "factory", "max_batch_size"), n) for n in sorted(others))


def _changed(keys: _ProfileKeys, path: tuple[str, ...], value: object) -> _ProfileKeys:
    name, rest = path[0], path[1:]
    return keys | {name: _changed(keys.get(name, {}), rest, value) if rest else value}
