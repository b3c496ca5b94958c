"""Finds settings that make a plan fit, or that let it run more streams."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

from workbench.models.contract import MAX_SEQUENCES
from workbench.planning.budget import (
    GPU_STATIC_SHARE,
    RAM_STATIC_SHARE,
    Budget,
    BudgetSplit,
    split_budget,
    split_for_one,
    with_kv_pool,
)
from workbench.planning.model_plan import ModelMemoryPlan
from workbench.planning.profiles import Profile, SettingChange
from workbench.planning.settings import MAX_BATCH
from workbench.planning.streams import POOL_SIZE_KEYS, StreamCount, allowed_streams
from workbench.scheduler.work import Phase
from workbench.sizes import MIB, MOST_BYTES, as_setting

# Weights and working memory may measure above their estimates.
_MARGIN, _MARGIN_BYTES = 1.04, 64 * MIB

FRACTION, _SEQUENCES = ("engine", "mem_fraction_static"), ("engine", "max_running_requests")
_WORKERS, _MAX_REQUESTS = ("elastic_workers",), ("max_requests",)
_POOL_SIZES: list[tuple[str, ...]] = [("engine", key) for key in POOL_SIZE_KEYS]
_SHARES: list[tuple[str, ...]] = [("gpu_memory_fraction",), ("total_reserve_bytes",)]


@dataclass(frozen=True, slots=True)
class Advice:
    text: str
    profile: Profile  # with the advice taken
    memory: str = ""  # the larger budget that it needs, if any


def advice_to_start(budget: Budget, plan: ModelMemoryPlan, profile: Profile) -> Advice:
    """The first change of settings that fits, or else the memory that the defaults need."""
    for changes in filter(None, _smaller_settings(plan)):
        changed = profile.changed(plan.name, changes)
        if not split_for_one(budget, plan.with_settings(changed.settings)).problem:
            return Advice(f"It fits {_describe(changes)}.", changed)
    changes = _unset(plan, _POOL_SIZES + _SHARES)
    if plan.sequences > MAX_SEQUENCES and (plan.graph_bytes or plan.state_bytes):
        changes.append((Phase.GENERATION, _SEQUENCES, MAX_SEQUENCES))
    if plan.workers > 1:
        changes.append((None, _WORKERS, 1))
    changed = profile.changed(plan.name, changes)
    tokens = plan.footprint.kv.least_tokens if plan.footprint.kv else 0
    smallest = replace(
        plan.with_settings(changed.settings), pool_tokens=tokens, default_sequences=1
    )
    least = split_budget(budget, [smallest]).least_bytes
    memory = as_setting(round(_MARGIN * least) + _MARGIN_BYTES)
    text = f"It fits in a memory of {memory} {_describe(changes)}".strip()
    return Advice(f"{text}.", changed, memory)


def advice_for_streams(
    asked: StreamCount, budget: Budget, plan: ModelMemoryPlan, profile: Profile
) -> Advice:
    """Settings that run the `asked` streams, in this budget or else in the smallest that can."""
    is_too_many = plan.footprint.kv is not None and asked.count > MAX_BATCH
    goal = replace(asked, count=MAX_BATCH) if is_too_many else asked
    changes: list[SettingChange] = []
    if plan.footprint.kv and goal.count > with_kv_pool(budget, plan).sequences:
        changes.append((Phase.GENERATION, _SEQUENCES, goal.count))
    if goal.count > plan.max_requests:
        changes.append((None, _MAX_REQUESTS, goal.count))
    lead = f"One engine runs at most {MAX_BATCH:,}, so use replicas. " if is_too_many else ""
    lead += f"There is room for {goal}"

    unsized = _unset(plan, _POOL_SIZES + _SHARES)
    others = [change for change in unsized if change[1] != FRACTION]
    for pool in [[], unsized, *([*others, *fraction] for fraction in _fractions(plan))]:
        changed = profile.changed(plan.name, [*changes, *pool])
        if _safe_count(budget, plan.with_settings(changed.settings), goal.length_s) >= goal.count:
            return Advice(f"{lead} {_describe([*changes, *pool])}.", changed)

    changed = profile.changed(plan.name, changes := [*changes, *unsized])
    larger = plan.with_settings(changed.settings)
    least = least_total_bytes(
        budget, lambda each: _safe_count(each, larger, goal.length_s) >= goal.count
    )
    if least is None:
        return Advice(f"No memory is enough for {goal} in one engine. Use replicas.", profile)
    memory = as_setting(round(_MARGIN * least))
    text = f"{lead} in a memory of {memory} {_describe(changes)}".strip()
    return Advice(f"{text}.", changed, memory)


def advice_for_more_streams(split: BudgetSplit, profile: Profile, length_s: float) -> Advice | None:
    """Another pool size or number of sequences, if that lets over 10% more streams run."""
    [plan] = split.model_plans
    if plan.footprint.kv is None:
        return None
    counts = (n for n in (8, 16, 32, 48, 64, 96, 128) if n > plan.sequences)
    more = [[(Phase.GENERATION, _SEQUENCES, count)] for count in counts]
    best, most = None, 1.1 * allowed_streams(split, length_s).count
    for sequences, pool in product([[], *more], [[], *_fractions(plan)]):
        changes: list[SettingChange] = [*sequences, *pool]
        changed = profile.changed(plan.name, changes)
        count = _safe_count(split.budget, plan.with_settings(changed.settings), length_s)
        if count > most:
            text = f"This memory has room for {StreamCount(length_s, count)} {_describe(changes)}."
            best, most = Advice(text, changed), count
    return best


def least_total_bytes(budget: Budget, is_enough: Callable[[Budget], bool]) -> int | None:
    """The smallest total that is enough, in whole MiB, or None if no total is."""
    sizes = range(MIB, MOST_BYTES // 2, MIB)
    index = bisect_left(sizes, True, key=lambda size: is_enough(replace(budget, total_bytes=size)))
    return sizes[index] if index < len(sizes) else None


def _safe_count(budget: Budget, plan: ModelMemoryPlan, length_s: float) -> int:
    """The streams that can run, or 0 if the plan fits so narrowly that an estimate could fail."""
    split = split_for_one(budget, plan)
    is_safe = split.spare_bytes >= budget.headroom_bytes
    return allowed_streams(split, length_s).count if is_safe else 0


def _fractions(plan: ModelMemoryPlan) -> list[list[SettingChange]]:
    """The values of `mem_fraction_static` that are worth trying."""
    if plan.footprint.kv is None:
        return []
    top = 91 if plan.is_gpu else round(100 * RAM_STATIC_SHARE)
    return [[(Phase.GENERATION, FRACTION, percent / 100)] for percent in range(10, top, 2)]


def _smaller_settings(plan: ModelMemoryPlan) -> Iterator[list[SettingChange]]:
    """Changes that may need less memory, from the mildest."""
    if plan.settings.pool.mem_fraction_static:
        yield [(Phase.GENERATION, FRACTION, GPU_STATIC_SHARE)]
    yield _unset(plan, _POOL_SIZES)
    yield _unset(plan, _SHARES)
    yield (defaults := _unset(plan, _POOL_SIZES + _SHARES))
    for count in (128, 64, 32, 16, 8, 4, 2, 1):
        if (plan.graph_bytes or plan.state_bytes) and count < plan.sequences:
            yield [*defaults, (Phase.GENERATION, _SEQUENCES, count)]
        if count < plan.workers:
            yield [*defaults, (None, _WORKERS, count)]


def _unset(plan: ModelMemoryPlan, keys: list[tuple[str, ...]]) -> list[SettingChange]:
    return [
        (phase, key, None)
        for phase, stage in plan.settings.stages.items()
        for key in keys
        if getattr(stage.engine if len(key) > 1 else stage, key[-1])
    ]


def _describe(changes: list[SettingChange]) -> str:
    groups = {
        "with": [f"{key[-1]}: {to}" for _, key, to in changes if to is not None],
        "without": list(dict.fromkeys(key[-1] for _, key, to in changes if to is None)),
    }
    return ", and ".join(f"{word} {' and '.join(keys)}" for word, keys in groups.items() if keys)
