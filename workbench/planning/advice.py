"""Settings that work, for a plan that does not fit or that could run more streams."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

from workbench.models.contract import MAX_SEQUENCES
from workbench.planning.model_plan import ModelMemoryPlan
from workbench.planning.profiles import Change, Profile
from workbench.planning.settings import MAX_BATCH
from workbench.planning.split import (
    GPU_STATIC_SHARE,
    RAM_STATIC_SHARE,
    Budget,
    Split,
    split,
    with_pool,
)
from workbench.planning.streams import Streams, allowed_streams
from workbench.scheduler.work import Phase
from workbench.sizes import MIB, MOST_BYTES, as_setting

# Weights and working memory may measure above their estimates.
_MARGIN, _MARGIN_BYTES = 1.04, 64 * MIB


@dataclass(frozen=True, slots=True)
class Remedy:
    advice: str
    profile: Profile  # with the advice taken
    memory: str = ""  # if it takes a larger budget


def alone(budget: Budget, model_plan: ModelMemoryPlan) -> Split:
    return split(budget, [with_pool(budget, model_plan)])


def find_remedy(budget: Budget, model_plan: ModelMemoryPlan, profile: Profile) -> Remedy:
    """The first change of settings that fits, and otherwise the memory that the defaults need."""
    for changes in filter(None, _candidates(model_plan)):
        changed = profile.changed(model_plan.name, changes)
        if not alone(budget, under(changed, model_plan)).problem:
            return Remedy(f"It fits {describe(changes)}.", changed)
    changes = _drop(model_plan, _POOL_SIZES + _SHARES)
    if model_plan.sequences > MAX_SEQUENCES and (model_plan.graph_bytes or model_plan.state_bytes):
        changes.append((Phase.GENERATION, SEQUENCES, MAX_SEQUENCES))
    if model_plan.workers > 1:
        changes.append((None, _WORKERS, 1))
    changed = profile.changed(model_plan.name, changes)
    memory = as_setting(
        round(_MARGIN * _least_budget(budget, under(changed, model_plan))) + _MARGIN_BYTES
    )
    advice = f"It fits in a memory of {memory} {describe(changes)}".strip()
    return Remedy(f"{advice}.", changed, memory)


def find_room_for(
    asked: Streams, budget: Budget, model_plan: ModelMemoryPlan, profile: Profile
) -> Remedy:
    """Settings that run so many streams at once, in this budget or else in the least that will."""
    is_too_many = model_plan.footprint.kv is not None and asked.count > MAX_BATCH
    goal = replace(asked, count=MAX_BATCH) if is_too_many else asked
    changes: list[Change] = []
    if model_plan.footprint.kv and goal.count > model_plan.sequences:
        changes.append((Phase.GENERATION, SEQUENCES, goal.count))
    if goal.count > model_plan.max_requests:
        changes.append((None, _MAX_REQUESTS, goal.count))
    lead = f"One engine runs at most {MAX_BATCH:,}, so use replicas. " if is_too_many else ""
    lead += f"There is room for {goal}"

    unsized = _drop(model_plan, _POOL_SIZES + _SHARES)
    others = [change for change in unsized if change[1] != FRACTION]
    for pool in [[], unsized, *([*others, *fraction] for fraction in _fractions(model_plan))]:
        changed = profile.changed(model_plan.name, [*changes, *pool])
        if _safe_count(budget, under(changed, model_plan), goal.length_s) >= goal.count:
            return Remedy(f"{lead} {describe([*changes, *pool])}.", changed)

    changed = profile.changed(model_plan.name, changes := [*changes, *unsized])
    larger = under(changed, model_plan)
    least = least_total_bytes(
        budget, lambda each: _safe_count(each, larger, goal.length_s) >= goal.count
    )
    if least is None:
        return Remedy(f"No memory is enough for {goal} in one engine. Use replicas.", profile)
    memory = as_setting(round(_MARGIN * least))
    advice = f"{lead} in a memory of {memory} {describe(changes)}".strip()
    return Remedy(f"{advice}.", changed, memory)


def find_better(found: Split, profile: Profile, length_s: float) -> Remedy | None:
    """Another size of pool or number of sequences, if that lets clearly more streams run."""
    [model_plan] = found.model_plans
    if model_plan.footprint.kv is None:
        return None
    more = [
        [(Phase.GENERATION, SEQUENCES, n)] for n in (48, 64, 96, 128) if n > model_plan.sequences
    ]
    best, most = None, 1.1 * allowed_streams(found, length_s).count
    for sequences, pool in product([[], *more], [[], *_fractions(model_plan)]):
        changes: list[Change] = [*sequences, *pool]
        changed = profile.changed(model_plan.name, changes)
        if (count := _safe_count(found.budget, under(changed, model_plan), length_s)) > most:
            advice = f"This memory has room for {Streams(length_s, count)} {describe(changes)}."
            best, most = Remedy(advice, changed), count
    return best


def least_total_bytes(budget: Budget, is_enough: Callable[[Budget], bool]) -> int | None:
    """The smallest total that is enough, in whole MiB, or None if none is."""

    def holds(mib: int) -> bool:
        return is_enough(replace(budget, total_bytes=mib * MIB))

    sizes = range(1, MOST_BYTES // MIB // 2)
    index = bisect_left(sizes, True, key=holds)
    return sizes[index] * MIB if index < len(sizes) else None


def _safe_count(budget: Budget, model_plan: ModelMemoryPlan, length_s: float) -> int:
    """Estimates err, so a setting that only just fits is no advice."""
    found = alone(budget, model_plan)
    is_safe = found.spare_bytes >= budget.headroom_bytes
    return allowed_streams(found, length_s).count if is_safe else 0


def _fractions(model_plan: ModelMemoryPlan) -> list[list[Change]]:
    if model_plan.footprint.kv is None:
        return []
    top = 91 if model_plan.is_gpu else round(100 * RAM_STATIC_SHARE)
    return [[(Phase.GENERATION, FRACTION, percent / 100)] for percent in range(10, top, 2)]


_WORKERS, _MAX_REQUESTS = ("elastic_workers",), ("max_requests",)
FRACTION, SEQUENCES = ("engine", "mem_fraction_static"), ("engine", "max_running_requests")
_POOL_SIZES: list[tuple[str, ...]] = [
    FRACTION,
    ("engine", "kv_cache_bytes"),
    ("engine", "max_total_tokens"),
]
_SHARES: list[tuple[str, ...]] = [("gpu_memory_fraction",), ("total_reserve_bytes",)]


def _candidates(model_plan: ModelMemoryPlan) -> Iterator[list[Change]]:
    if model_plan.settings.pool.mem_fraction_static:
        yield [(Phase.GENERATION, FRACTION, GPU_STATIC_SHARE)]
    yield _drop(model_plan, _POOL_SIZES)
    yield _drop(model_plan, _SHARES)
    yield (plain := _drop(model_plan, _POOL_SIZES + _SHARES))
    for count in (128, 64, 32, 16, 8, 4, 2, 1):
        if (model_plan.graph_bytes or model_plan.state_bytes) and count < model_plan.sequences:
            yield [*plain, (Phase.GENERATION, SEQUENCES, count)]
        if count < model_plan.workers:
            yield [*plain, (None, _WORKERS, count)]


def _drop(model_plan: ModelMemoryPlan, keys: list[tuple[str, ...]]) -> list[Change]:
    return [
        (phase, key, None)
        for phase, stage in model_plan.settings.stages.items()
        for key in keys
        if getattr(stage.engine if len(key) > 1 else stage, key[-1])
    ]


def under(profile: Profile, model_plan: ModelMemoryPlan) -> ModelMemoryPlan:
    new = ModelMemoryPlan.of(
        model_plan.name,
        model_plan.footprint,
        profile.settings,
        model_plan.is_gpu,
        model_plan.workers,
    )
    return replace(new, has_margin=model_plan.has_margin)


def describe(changes: list[Change]) -> str:
    groups = {
        "with": [f"{key[-1]}: {to}" for _, key, to in changes if to is not None],
        "without": list(dict.fromkeys(key[-1] for _, key, to in changes if to is None)),
    }
    return ", and ".join(f"{word} {' and '.join(keys)}" for word, keys in groups.items() if keys)


def _least_budget(budget: Budget, model_plan: ModelMemoryPlan) -> int:
    tokens = model_plan.footprint.kv.least_tokens if model_plan.footprint.kv else 0
    return split(budget, [replace(model_plan, pool_tokens=tokens)]).least_bytes
