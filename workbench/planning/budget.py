"""Splits one memory budget among the models. The engine and the planner both use it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from workbench.models.contract import MAX_SEQUENCES
from workbench.planning.model_plan import ModelMemoryPlan
from workbench.scheduler.work import BatchLimits, Phase
from workbench.sizes import MIB, show

# The default share of the budget for the autoregressive stage's weights and KV pool. It is lower in
# RAM, which other programs need too.
GPU_STATIC_SHARE, RAM_STATIC_SHARE = 0.70, 0.35
_HEADROOM_BYTES, _HEADROOM_SHARE = 64 * MIB, 0.03
_POOL_MULTIPLE = 16


@dataclass(frozen=True, slots=True)
class Budget:
    total_bytes: int
    runtime_bytes: int  # what the process holds before any model loads
    others_bytes: int = 0  # the part of the total that other programs hold

    @property
    def headroom_bytes(self) -> int:
        return _HEADROOM_BYTES + int(_HEADROOM_SHARE * self.total_bytes)


@dataclass(frozen=True, slots=True)
class BudgetSplit:
    budget: Budget
    model_plans: Sequence[ModelMemoryPlan]
    limits: Sequence[dict[Phase, BatchLimits]]
    request_bytes: int  # what is left for the requests' own state
    spare_bytes: int  # left after one request is served; negative if one does not fit
    problem: str  # why not even one request can be served, or empty
    has_full_batches: bool  # the total budget lowers no batch limit

    @property
    def least_bytes(self) -> int:
        """The smallest budget in which these same weights and pools serve one request."""
        overall = self.budget.total_bytes - self.spare_bytes / (1 - _HEADROOM_SHARE)
        by_share = (
            plan.least_stage_bytes(phase) / fraction
            for plan, phase in product(self.model_plans, Phase)
            if (fraction := plan.settings.stage(phase).gpu_memory_fraction)
        )
        return int(max([overall, *by_share])) + 3  # a few bytes for rounding

    def working_bytes(self, phase: Phase) -> int:
        pairs = zip(self.model_plans, self.limits, strict=True)
        return sum(plan.working_bytes(phase, limits[phase]) for plan, limits in pairs)


def split_budget(
    budget: Budget, plans: Sequence[ModelMemoryPlan], promised_bytes: int = 0
) -> BudgetSplit:
    """Batches grow into at most half of the spare memory, and requests get the rest.

    `promised_bytes` is the memory that admitted requests must keep.
    """
    static = sum(plan.static_bytes(phase) for plan, phase in product(plans, Phase))
    static += sum(plan.footprint.voices_bytes for plan in plans)
    free = budget.total_bytes - budget.runtime_bytes - budget.others_bytes
    free -= budget.headroom_bytes + static
    one_request = max([promised_bytes, *(plan.footprint.worst_bytes() for plan in plans)])
    least = sum(plan.least_working_bytes(phase) for plan, phase in product(plans, Phase))
    spare = free - max([least + one_request, *map(_loading_bytes, plans)])

    limits: list[dict[Phase, BatchLimits]] = [{} for _ in plans]
    # Stages share that half evenly. The cheapest goes first, and leaves what it does not need.
    order = sorted(
        product(range(len(plans)), Phase), key=lambda s: _growth_bytes(plans[s[0]], s[1])
    )
    left, is_full, working = max(0, spare // 2), True, 0
    for done, (index, phase) in enumerate(order):
        plan = plans[index]
        wanted, share = _growth_bytes(plan, phase), _share_left(budget, plan, phase)
        allowed = wanted if share is None else max(0, min(wanted, share))
        given = min(allowed, left // (len(order) - done))
        limits[index][phase] = plan.limits(phase, given / wanted if wanted else 1)
        working += plan.working_bytes(phase, limits[index][phase])
        left, is_full = left - given, is_full and given == allowed
    problems = [problem for plan in plans if (problem := _settings_problem(budget, plan))]
    if spare < 0:
        problems.insert(0, _shortfall(budget, plans, free - spare, -spare))
    request_bytes = max(0, free - working)
    return BudgetSplit(budget, plans, limits, request_bytes, spare, " ".join(problems), is_full)


def split_for_one(budget: Budget, plan: ModelMemoryPlan) -> BudgetSplit:
    """The split when this model has the whole budget to itself."""
    return split_budget(budget, [with_kv_pool(budget, plan)])


def _loading_bytes(plan: ModelMemoryPlan) -> int:
    """Reading weights is brief, so it may use the fixed part of the headroom."""
    return plan.footprint.loading_bytes - _HEADROOM_BYTES


def _growth_bytes(plan: ModelMemoryPlan, phase: Phase) -> int:
    """The working memory that a full batch needs beyond that of one request."""
    return plan.working_bytes(phase, plan.limits(phase)) - plan.least_working_bytes(phase)


def _share_left(budget: Budget, plan: ModelMemoryPlan, phase: Phase) -> int | None:
    """What one request leaves of the share that a profile gives a stage, if it gives one."""
    share = plan.settings.stage(phase).share_bytes(budget.total_bytes)
    return None if share is None else share - plan.least_stage_bytes(phase)


def _settings_problem(budget: Budget, plan: ModelMemoryPlan) -> str:
    if (kv := plan.footprint.kv) and plan.pool_tokens < kv.least_tokens:
        weights = show(plan.footprint.weights[Phase.GENERATION])
        return (
            f"Beside {weights} of weights, the settings leave {plan.name} a KV pool of "
            f"{plan.pool_tokens:,} tokens, and one request can need {kv.least_tokens:,}."
        )
    for phase in Phase:
        if (left := _share_left(budget, plan, phase) or 0) < 0:
            return f"The share of {plan.name}'s {phase} stage is {show(-left)} too small."
    return ""


def _shortfall(budget: Budget, plans: Sequence[ModelMemoryPlan], request: int, short: int) -> str:
    is_loading = any(_loading_bytes(plan) == request for plan in plans)
    last = "reading the weights" if is_loading else "one request, up to its vocoder step"
    parts = {
        "other programs": budget.others_bytes,
        "the runtime": budget.runtime_bytes,
        "weights": sum(sum(plan.footprint.weights.values()) for plan in plans),
        "errors in estimates": sum(plan.margin_bytes(phase) for plan in plans for phase in Phase),
        "the KV pool": sum(plan.pool_bytes for plan in plans),
        "the state pool": sum(plan.state_bytes for plan in plans),
        "CUDA graphs": sum(plan.graph_bytes for plan in plans),
        "voices": sum(plan.footprint.voices_bytes for plan in plans),
        "headroom": budget.headroom_bytes,
        last: request,
    }
    listed = ", ".join(f"{show(size)} for {name}" for name, size in parts.items() if size)
    return f"A budget of {show(budget.total_bytes)} is {show(short)} short: it needs {listed}."


def static_share(plan: ModelMemoryPlan) -> float:
    return GPU_STATIC_SHARE if plan.is_gpu else RAM_STATIC_SHARE


def _with_default_sequences(
    budget: Budget, plan: ModelMemoryPlan, others: Sequence[ModelMemoryPlan]
) -> ModelMemoryPlan:
    """Halve the default until the sequences' state takes at most half of the spare memory."""

    def split(sequences: int) -> BudgetSplit:
        fewer = replace(plan, default_sequences=sequences, has_margin=True)
        return split_budget(budget, [*others, fewer])

    sequences, spare = MAX_SEQUENCES, split(1).spare_bytes
    while sequences > 1 and ((found := split(sequences)).problem or 2 * found.spare_bytes < spare):
        sequences //= 2
    return replace(plan, default_sequences=sequences)


def with_kv_pool(
    budget: Budget, plan: ModelMemoryPlan, others: Sequence[ModelMemoryPlan] = ()
) -> ModelMemoryPlan:
    """The plan with its KV pool sized. A size from a profile is taken even if it does not fit."""
    kv, asked = plan.footprint.kv, plan.settings.pool
    if kv is None:
        return plan
    weights = plan.footprint.weights[Phase.GENERATION]
    sizes = [asked.kv_cache_bytes, (asked.max_total_tokens or 0) * kv.token_bytes]
    if asked.mem_fraction_static:
        sizes.append(max(1, int(asked.mem_fraction_static * budget.total_bytes) - weights))
    size = min(filter(None, sizes), default=None)
    tokens = kv.least_tokens if size is None else size // kv.token_bytes
    plan = _with_default_sequences(budget, replace(plan, pool_tokens=tokens), others)
    if size is None:
        bare = replace(plan, pool_tokens=0, has_margin=True)  # the weights are still an estimate
        least = kv.least_tokens * kv.token_bytes
        bounds = [
            max(plan.sequences * kv.usual_tokens, kv.most_tokens) * kv.token_bytes,
            int(static_share(plan) * budget.total_bytes) - weights,
            least + (split_budget(budget, [*others, bare]).spare_bytes - least) // 2,
        ]
        if (left := _share_left(budget, bare, Phase.GENERATION)) is not None:
            bounds.append(left - _growth_bytes(bare, Phase.GENERATION))
        size = max(least, min(bounds))
    return replace(plan, pool_tokens=size // kv.token_bytes // _POOL_MULTIPLE * _POOL_MULTIPLE)
