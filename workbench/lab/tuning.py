"""Tunes one setting at a time, at a load that the present settings cannot hold."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.errors import WorkbenchError
from workbench.lab.profile_export import startable_profile
from workbench.lab.progress import ProgressTracker
from workbench.lab.results import SMOOTH_SHARE, CapacityResult, p95
from workbench.lab.run import Run
from workbench.lab.search import CapacitySearch
from workbench.lab.targets import EngineTarget
from workbench.planning.profiles import full_name, read_profile
from workbench.planning.settings import MAX_BATCH
from workbench.scheduler.work import Phase

_MAX_COST_RATIO = 0.85  # a smaller gain is as likely to be noise
_LEAST_GAIN = 1.05  # in capacity, which a search finds only to within 4%

_ProfileKeys = dict[str, Any]
_Override = tuple[tuple[str, ...], object]  # the path to a key of a profile, and its value


def tune(search: CapacitySearch, target: EngineTarget, tracker: ProgressTracker) -> CapacityResult:
    """Restores the engine's settings afterwards. A search that stops early gives no profile."""
    engine, present = target.engine, target.profile()
    own = engine.settings.model_copy(update={"policy": engine.policy})

    def use(keys: _ProfileKeys) -> None:
        engine.retune(read_profile(keys, "The tuned profile").settings)

    def as_yaml(keys: _ProfileKeys) -> str:
        return startable_profile(engine, keys)[0]

    before = search.run(tracker.subtask(0, 0.25))
    result = replace(before, profile=as_yaml(present), untuned_rate=before.rate)
    hardest = before.limit or before.best
    if before.is_cancelled or before.problem or not (hardest and (rate := hardest.load.rate)):
        return before
    changes, best, best_cost = list(_changes(target)), present, _cost(hardest, search.target_s)
    try:
        for done, (path, value) in enumerate(changes):
            span = (0.25 + 0.5 * n / len(changes) for n in (done, done + 1))
            label = f"{'.'.join(path[3:] or path)} {value}"
            use(keys := _changed(best, path, value))
            try:
                subtask = tracker.subtask(next(span), next(span), label)
                run = search.trial(rate, subtask, keeps_audio=False)
            except WorkbenchError:
                if path == ("policy",) and engine.policy_error:  # a broken plugin, which is logged
                    continue
                raise
            if run.is_cancelled:
                return replace(before, is_cancelled=True)
            if (cost := _cost(run, search.target_s)) < _MAX_COST_RATIO * best_cost:
                best, best_cost = keys, cost
        if best is present:
            return result
        use(best)  # the best settings are kept only if a whole search confirms the gain
        after = search.run(tracker.subtask(0.75, 1, "tuned"), first_rate=rate)
        if after.rate > _LEAST_GAIN * before.rate:
            return replace(after, profile=as_yaml(best), untuned_rate=before.rate)
        if after.is_cancelled or after.problem:
            return replace(before, is_cancelled=after.is_cancelled, problem=after.problem)
        return result
    except WorkbenchError as error:
        return replace(before, problem=str(error))
    finally:
        engine.retune(own)


def _cost(run: Run, target_s: float) -> float:
    """Lower is better, and 1 meets the target. Early first audio does not make up for stutter."""
    stutter = max(0.0, SMOOTH_SHARE - run.figures["smooth_share"])
    cost = p95(run, "first_audio_s") / target_s
    if not stutter:
        return cost
    return max(1.0, cost) * (1 + 20 * stutter) + p95(run, "underrun_s") / target_s


def _changes(target: EngineTarget) -> Iterator[_Override]:
    engine, chunks = target.engine, target.engine.settings.chunks
    yield from ((("policy",), name) for name in engine.policies if name != engine.policy)
    yield from ((("chunks", "first_s"), s) for s in (0, 0.5, 1.5) if s != chunks.first_s)
    yield from ((("chunks", "growth"), n) for n in (2, 4) if n != chunks.growth)
    state = engine.snapshot().models[target.model]
    for phase, size in (state.max_batch or {}).items() if state.mode == "continuous" else ():
        if not (state.kv and phase == Phase.GENERATION):  # the KV pool decides that batch
            path = ("models", full_name(target.model), "stages", phase, "factory", "max_batch_size")
            sizes = {max(1, size // 4), min(MAX_BATCH, 2 * size)} - {size}
            yield from ((path, n) for n in sorted(sizes))


def _changed(keys: _ProfileKeys, path: tuple[str, ...], value: object) -> _ProfileKeys:
    name, rest = path[0], path[1:]
    return keys | {name: _changed(keys.get(name, {}), rest, value) if rest else value}
