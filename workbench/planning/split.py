"""Splits one budget among the models. The engine and the planner both go by this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from workbench.planning.model_plan import ModelMemoryPlan
from workbench.scheduler.work import BatchLimits, Phase
from workbench.sizes import MIB, show

# For the autoregressive stage's weights and pool, by default. Other programs need RAM too.
GPU_STATIC_SHARE, RAM_STATIC_SHARE = 0.70, 0.35
_HEADROOM_BYTES, _HEADROOM_SHARE = 64 * MIB, 0.03
_POOL_MULTIPLE = 16


@dataclass(frozen=True, slots=True)
class Budget:
    total_bytes: int
    runtime_bytes: int  # taken before any model loads
    others_bytes: int = 0  # of it that other programs hold

    @property
    def headroom_bytes(self) -> int:
        return _HEADROOM_BYTES + int(_HEADROOM_SHARE * self.total_bytes)


@dataclass(frozen=True, slots=True)
class Split:
    budget: Budget
    model_plans: Sequence[ModelMemoryPlan]
    limits: Sequence[dict[Phase, BatchLimits]]
    request_bytes: int  # what is left for the requests' own state
    spare_bytes: int  # once there is room for one request; below 0 if there is not
    problem: str  # why it cannot serve one
    has_full_batches: bool  # no batch is held back by the budget as a whole

    @property
    def least_bytes(self) -> int:
        """The smallest budget in which these same weights and pools serve one request."""
        overall = self.budget.total_bytes - self.spare_bytes / (1 - _HEADROOM_SHARE)
        by_share = (
            (model_plan.static_bytes(phase) + model_plan.least_working_bytes(phase)) / fraction
            for model_plan in self.model_plans
            for phase in Phase
            if (fraction := model_plan.settings.stage(phase).gpu_memory_fraction)
        )
        return int(max([overall, *by_share])) + 3

    def working_bytes(self, phase: Phase) -> int:
        pairs = zip(self.model_plans, self.limits, strict=True)
        return sum(model_plan.working_bytes(phase, limits[phase]) for model_plan, limits in pairs)


def split(budget: Budget, model_plans: Sequence[ModelMemoryPlan], promised_bytes: int = 0) -> Split:
    """Batches grow into at most half of what is spare, and requests get the rest.

    `promised_bytes` is what requests that are already here must have.
    """
    stages = [(model_plan, phase) for model_plan in model_plans for phase in Phase]
    static = sum(model_plan.static_bytes(phase) for model_plan, phase in stages)
    static += sum(model_plan.footprint.voices_bytes for model_plan in model_plans)
    free = budget.total_bytes - budget.runtime_bytes - budget.others_bytes
    free -= budget.headroom_bytes + static
    one_request = max(
        [promised_bytes, *(model_plan.footprint.worst_bytes() for model_plan in model_plans)]
    )
    least = sum(model_plan.least_working_bytes(phase) for model_plan, phase in stages)
    spare = free - max([least + one_request, *map(_loading_bytes, model_plans)])

    limits: list[dict[Phase, BatchLimits]] = [{} for _ in model_plans]
    # Stages share that half evenly, and what a cheap one does not need goes to the rest.
    order = sorted(
        product(range(len(model_plans)), Phase),
        key=lambda s: _growth_bytes(model_plans[s[0]], s[1]),
    )
    left, is_full = max(0, spare // 2), True
    for done, (index, phase) in enumerate(order):
        model_plan, wanted = model_plans[index], _growth_bytes(model_plans[index], phase)
        share = _share_left(budget, model_plan, phase)
        allowed = wanted if share is None else max(0, min(wanted, share))
        given = min(allowed, left // (len(order) - done))
        limits[index][phase] = model_plan.limits(phase, given / wanted if wanted else 1)
        left, is_full = left - given, is_full and given == allowed
    working = sum(
        t.working_bytes(p, each[p])
        for t, each in zip(model_plans, limits, strict=True)
        for p in Phase
    )
    problems = [
        problem for model_plan in model_plans if (problem := _own_problem(budget, model_plan))
    ]
    if spare < 0:
        problems.insert(0, _shortfall(budget, model_plans, free - spare, -spare))
    return Split(
        budget, model_plans, limits, max(0, free - working), spare, " ".join(problems), is_full
    )


def _loading_bytes(model_plan: ModelMemoryPlan) -> int:
    """Reading weights is brief, so it may use the fixed part of the headroom."""
    return model_plan.footprint.loading_bytes - _HEADROOM_BYTES


def _growth_bytes(model_plan: ModelMemoryPlan, phase: Phase) -> int:
    return model_plan.working_bytes(
        phase, model_plan.limits(phase)
    ) - model_plan.least_working_bytes(phase)


def _share_left(budget: Budget, model_plan: ModelMemoryPlan, phase: Phase) -> int | None:
    """Of a stage's own share, if it has one, once it can serve one request."""
    share = model_plan.settings.stage(phase).share_bytes(budget.total_bytes)
    least = model_plan.static_bytes(phase) + model_plan.least_working_bytes(phase)
    return None if share is None else share - least


def _own_problem(budget: Budget, model_plan: ModelMemoryPlan) -> str:
    if (kv := model_plan.footprint.kv) and model_plan.pool_tokens < kv.least_tokens:
        weights = show(model_plan.footprint.weights[Phase.GENERATION])
        return (
            f"Beside {weights} of weights, the settings leave {model_plan.name} a KV pool of "
            f"{model_plan.pool_tokens:,} tokens, and one request can need {kv.least_tokens:,}."
        )
    for phase in Phase:
        if (left := _share_left(budget, model_plan, phase) or 0) < 0:
            return f"The share of {model_plan.name}'s {phase} stage is {show(-left)} too small."
    return ""


def _shortfall(
    budget: Budget, model_plans: Sequence[ModelMemoryPlan], request: int, short: int
) -> str:
    is_loading = any(_loading_bytes(model_plan) == request for model_plan in model_plans)
    last = "reading the weights" if is_loading else "one request, up to its vocoder step"
    parts = {
        "other programs": budget.others_bytes,
        "the runtime": budget.runtime_bytes,
        "weights": sum(sum(model_plan.footprint.weights.values()) for model_plan in model_plans),
        "errors in estimates": sum(t.margin_bytes(phase) for t in model_plans for phase in Phase),
        "the KV pool": sum(model_plan.pool_bytes for model_plan in model_plans),
        "the state pool": sum(model_plan.state_bytes for model_plan in model_plans),
        "CUDA graphs": sum(model_plan.graph_bytes for model_plan in model_plans),
        "voices": sum(model_plan.footprint.voices_bytes for model_plan in model_plans),
        "headroom": budget.headroom_bytes,
        last: request,
    }
    listed = ", ".join(f"{show(size)} for {name}" for name, size in parts.items() if size)
    return f"A budget of {show(budget.total_bytes)} is {show(short)} short: it needs {listed}."


def with_pool(
    budget: Budget, model_plan: ModelMemoryPlan, others: Sequence[ModelMemoryPlan] = ()
) -> ModelMemoryPlan:
    """A size that is asked for is reserved in full, whether or not it fits."""
    kv, asked = model_plan.footprint.kv, model_plan.settings.pool
    if kv is None:
        return model_plan
    weights = model_plan.footprint.weights[Phase.GENERATION]
    bare = replace(
        model_plan, pool_tokens=0, has_margin=True
    )  # a pool is sized before weights load
    sizes = [asked.kv_cache_bytes, (asked.max_total_tokens or 0) * kv.token_bytes]
    if asked.mem_fraction_static:
        sizes.append(max(1, int(asked.mem_fraction_static * budget.total_bytes) - weights))
    size = min(filter(None, sizes), default=None)
    if size is None:
        least = kv.least_tokens * kv.token_bytes
        share = GPU_STATIC_SHARE if model_plan.is_gpu else RAM_STATIC_SHARE
        bounds = [
            max(model_plan.sequences * kv.usual_tokens, kv.most_tokens) * kv.token_bytes,
            int(share * budget.total_bytes) - weights,
            least + (split(budget, [*others, bare]).spare_bytes - least) // 2,
        ]
        if (left := _share_left(budget, bare, Phase.GENERATION)) is not None:
            bounds.append(left - _growth_bytes(bare, Phase.GENERATION))
        size = max(least, min(bounds))
    return replace(
        model_plan, pool_tokens=size // kv.token_bytes // _POOL_MULTIPLE * _POOL_MULTIPLE
    )
