"""Settings that work, for a plan that does not fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from workbench.models.contract import MAX_SEQUENCES
from workbench.planning.profiles import Change, Profile
from workbench.planning.split import GPU_STATIC_SHARE, Budget, Split, split, with_pool
from workbench.planning.tenant import Tenant
from workbench.scheduler.work import Phase
from workbench.sizes import MIB, as_setting

# Weights and working memory may measure above their estimates.
_MARGIN, _MARGIN_BYTES = 1.04, 64 * MIB


@dataclass(frozen=True, slots=True)
class Remedy:
    advice: str
    profile: Profile  # with the advice taken
    memory: str = ""  # if it takes a larger budget


def alone(budget: Budget, tenant: Tenant) -> Split:
    return split(budget, [with_pool(budget, tenant)])


def find_remedy(budget: Budget, tenant: Tenant, profile: Profile) -> Remedy:
    """The first change of settings that fits, and otherwise the memory that the defaults need."""
    for changes in filter(None, _candidates(tenant)):
        changed = profile.changed(tenant.name, changes)
        if not alone(budget, under(changed, tenant)).problem:
            return Remedy(f"It fits {describe(changes)}.", changed)
    changes = _drop(tenant, _POOL_SIZES + _SHARES)
    if tenant.sequences > MAX_SEQUENCES and (tenant.graph_bytes or tenant.state_bytes):
        changes.append((Phase.GENERATION, SEQUENCES, MAX_SEQUENCES))
    if tenant.workers > 1:
        changes.append((None, _WORKERS, 1))
    changed = profile.changed(tenant.name, changes)
    memory = as_setting(
        round(_MARGIN * _least_budget(budget, under(changed, tenant))) + _MARGIN_BYTES
    )
    advice = f"It fits in a memory of {memory} {describe(changes)}".strip()
    return Remedy(f"{advice}.", changed, memory)


_WORKERS = ("elastic_workers",)
FRACTION, SEQUENCES = ("engine", "mem_fraction_static"), ("engine", "max_running_requests")
_POOL_SIZES: list[tuple[str, ...]] = [
    FRACTION,
    ("engine", "kv_cache_bytes"),
    ("engine", "max_total_tokens"),
]
_SHARES: list[tuple[str, ...]] = [("gpu_memory_fraction",), ("total_reserve_bytes",)]


def _candidates(tenant: Tenant) -> Iterator[list[Change]]:
    if tenant.settings.pool.mem_fraction_static:
        yield [(Phase.GENERATION, FRACTION, GPU_STATIC_SHARE)]
    yield _drop(tenant, _POOL_SIZES)
    yield _drop(tenant, _SHARES)
    yield (plain := _drop(tenant, _POOL_SIZES + _SHARES))
    for count in (128, 64, 32, 16, 8, 4, 2, 1):
        if (tenant.graph_bytes or tenant.state_bytes) and count < tenant.sequences:
            yield [*plain, (Phase.GENERATION, SEQUENCES, count)]
        if count < tenant.workers:
            yield [*plain, (None, _WORKERS, count)]


def _drop(tenant: Tenant, keys: list[tuple[str, ...]]) -> list[Change]:
    return [
        (phase, key, None)
        for phase, stage in tenant.settings.stages.items()
        for key in keys
        if getattr(stage.engine if len(key) > 1 else stage, key[-1])
    ]


def under(profile: Profile, tenant: Tenant) -> Tenant:
    return Tenant.of(tenant.name, tenant.footprint, profile.settings, tenant.is_gpu, tenant.workers)


def describe(changes: list[Change]) -> str:
    words = (
        f"without {key[-1]}" if to is None else f"with {key[-1]}: {to}" for _, key, to in changes
    )
    return " and ".join(dict.fromkeys(words))


def _least_budget(budget: Budget, tenant: Tenant) -> int:
    tokens = tenant.footprint.kv.usual_tokens if tenant.footprint.kv else 0
    return split(budget, [replace(tenant, pool_tokens=tokens)]).least_bytes
