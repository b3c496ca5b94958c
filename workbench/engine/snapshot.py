"""The engine's state at one moment."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from workbench.engine.loaded_models import LoadedModels, LoadedRunner
from workbench.engine.request import Request
from workbench.models.runtime.memory import Memory
from workbench.planning.budget import BudgetSplit
from workbench.scheduler.memory import unread_bytes
from workbench.scheduler.scheduler import Scheduler
from workbench.scheduler.work import Phase


@dataclass(frozen=True, slots=True)
class PhaseState:
    queue_depth: int  # requests whose next step is of this phase
    batch_size: int  # in its latest step


@dataclass(frozen=True, slots=True)
class KvState:
    used_tokens: int
    reserved_tokens: int  # the most that the running requests could need
    total_tokens: int
    token_bytes: int


@dataclass(frozen=True, slots=True)
class ModelState:
    phases: Mapping[str, PhaseState]
    kv: KvState | None = None  # this and the fields after it are set while it is loaded
    mode: str | None = None  # `continuous` or `elastic`
    loaded_bytes: int = 0
    max_batch: Mapping[str, int] | None = None


@dataclass(frozen=True, slots=True)
class BudgetState:
    total_bytes: int
    least_bytes: int  # the smallest budget that could be set now
    parts: Mapping[str, int]  # in use or set aside


@dataclass(frozen=True, slots=True)
class Snapshot:
    policy: str
    active: int  # unfinished requests
    waiting_for_memory: int
    reserved_bytes: int  # their model state and unread audio
    phases: Mapping[str, PhaseState]  # summed over models
    models: Mapping[str, ModelState]
    memory: Memory
    budget: BudgetState
    dry_s: Mapping[int, float]  # underruns that are still going on, by serial
    replicas: tuple["ReplicaState", ...] = ()  # if there are any, the other fields are totals

    @property
    def engines(self) -> list["Snapshot"]:
        """Each replica that is up, or else the one engine."""
        return [each.state for each in self.replicas if each.state] if self.replicas else [self]


@dataclass(frozen=True, slots=True)
class ReplicaState:
    state: Snapshot | None  # None while it restarts
    pid: int | None  # on its own machine
    restarts: int


def take_snapshot(
    scheduler: Scheduler[Request],
    loaded_models: LoadedModels,
    known: Iterable[str],
    memory: Memory,
    voices_bytes: int,
    now_s: float,
) -> Snapshot:
    depths, loaded = scheduler.queue_depths(), list(loaded_models.loaded.values())
    models = {}
    for name in dict.fromkeys([*known, *(entry.plan.name for entry in loaded)]):
        phases = {
            phase.value: PhaseState(
                depths[name][phase], scheduler.batch_sizes.get((name, phase), 0)
            )
            for phase in Phase
        }
        own = [entry for entry in loaded if entry.plan.name == name]
        models[name] = _model_state(scheduler, phases, own) if own else ModelState(phases)
    totals = {
        phase.value: PhaseState(
            sum(state.phases[phase].queue_depth for state in models.values()),
            sum(state.phases[phase].batch_size for state in models.values()),
        )
        for phase in Phase
    }
    parts = _parts(scheduler, loaded_models.split, models.values(), voices_bytes)
    return Snapshot(
        scheduler.policy,
        len(scheduler.requests),
        len(scheduler.waiting),
        sum(r.backlog.held_bytes + r.unread_bytes for r in scheduler.requests.values()),
        totals,
        models,
        memory,
        BudgetState(loaded_models.split.budget.total_bytes, loaded_models.least_bytes, parts),
        {serial: dry_s for serial, r in scheduler.requests.items() if (dry_s := r.dry_s(now_s))},
    )


def _model_state(
    scheduler: Scheduler[Request], phases: dict[str, PhaseState], own: list[LoadedRunner]
) -> ModelState:
    spec, kv = own[-1].runner.spec, None
    if spec.pool:
        used = sum(r.backlog.kv_tokens for r in scheduler.requests.values() if r.spec is spec)
        kv = KvState(
            used, scheduler.memory.kv_tokens[spec], spec.pool.tokens, spec.pool.token_bytes
        )
    size = sum(entry.plan.static_bytes(phase) for entry in own for phase in Phase)
    max_batch = {phase.value: spec.limits[phase].max_requests for phase in Phase}
    return ModelState(phases, kv, own[-1].plan.mode, size, max_batch)


def _parts(
    scheduler: Scheduler[Request],
    split: BudgetSplit,
    models: Iterable[ModelState],
    voices_bytes: int,
) -> dict[str, int]:
    """The budget's parts. Each phase's is its weights, its graphs and its working memory."""
    parts = {"other_programs": split.budget.others_bytes, "runtime": split.budget.runtime_bytes}
    for phase in Phase:
        parts[phase.value] = split.working_bytes(phase) + sum(
            plan.static_bytes(phase) for plan in split.model_plans
        )
    pools = sum(plan.pool_bytes for plan in split.model_plans)
    used = sum(state.kv.used_tokens * state.kv.token_bytes for state in models if state.kv)
    parts[Phase.GENERATION] -= pools
    requests = scheduler.memory.claimed_bytes + unread_bytes(scheduler.requests.values())
    return parts | {
        "voices": voices_bytes,
        "kv_used": used,
        "kv_free": pools - used,
        "requests": requests,
    }
