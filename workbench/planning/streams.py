"""How many streams a budget runs at once, which limit decides that, and their peak memory."""

import math
from dataclasses import dataclass
from typing import Literal

from workbench.models.contract import MAX_SEQUENCES
from workbench.planning.budget import BudgetSplit, static_share
from workbench.planning.model_plan import ModelMemoryPlan
from workbench.scheduler.work import CHARS_PER_S, MAX_UNREAD_S, Phase
from workbench.sizes import show

POOL_SIZE_KEYS = ("mem_fraction_static", "kv_cache_bytes", "max_total_tokens")
_PROMPT_TOKENS = 16

LimitName = Literal["max_requests", "max_running_requests", "kv_pool", "memory"]


@dataclass(frozen=True, slots=True)
class StreamCount:
    length_s: float  # of each stream's speech
    count: int

    def __str__(self) -> str:
        return f"{self.count:,} {'stream' if self.count == 1 else 'streams'} of {self.length_s} s"


@dataclass(frozen=True, slots=True)
class StreamLimit(StreamCount):
    """The most streams that can run at once, however slowly, and the limit that decides it."""

    limit: LimitName


def allowed_streams(split: BudgetSplit, length_s: float) -> StreamLimit:
    """Counts streams as the scheduler admits them, by the worst case of one segment each."""
    if split.problem:
        return StreamLimit(length_s, 0, "memory")
    [plan] = split.model_plans
    footprint = plan.footprint
    chars = min(footprint.segment_chars, round(length_s * CHARS_PER_S))
    # A default pool is sized for max_running_requests, so in a tie the earlier limit is the cause.
    counts: dict[LimitName, int] = {"max_requests": plan.max_requests}
    if kv := footprint.kv:
        tokens = _PROMPT_TOKENS + kv.usual_tokens * chars / footprint.segment_chars
        counts["max_running_requests"] = plan.sequences
        counts["kv_pool"] = int(plan.pool_tokens / min(tokens, kv.usual_tokens))
    if worst_bytes := footprint.worst_bytes(chars=chars):  # 0 if all its state is in pools
        counts["memory"] = split.request_bytes // worst_bytes
    limit = min(counts, key=counts.__getitem__)
    return StreamLimit(length_s, max(1, counts[limit]), limit)


def explain_limit(split: BudgetSplit, limit: LimitName) -> str:
    """What the limit is, and how to raise it. It completes "The limit is"."""
    [plan] = split.model_plans
    if limit == "max_requests":
        most = plan.max_requests
        return f"max_requests, which is {most:,}, and not memory. Raise that setting."
    if limit == "max_running_requests":
        source = "by default"
        if plan.settings.pool.max_running_requests:
            source = "in the profile"
        elif plan.settings.continuous_batch_sizes:
            source = "as the largest of continuous_batch_sizes"
        elif plan.sequences < MAX_SEQUENCES:
            return (
                f"max_running_requests, which is {plan.sequences} by default in this budget. "
                "Raise the budget, or set it in a profile, under stages.generation.engine."
            )
        return (
            f"max_running_requests, which is {plan.sequences:,} {source}, and not memory. "
            "Raise it in a profile, under stages.generation.engine."
        )
    if limit == "kv_pool":
        return f"the KV pool, which holds {plan.pool_tokens:,} tokens. {_to_enlarge_pool(plan)}"
    return f"memory, with {show(split.request_bytes)} left for requests. Raise the budget."


def _to_enlarge_pool(plan: ModelMemoryPlan) -> str:
    stage = plan.settings.stage(Phase.GENERATION)
    if given := [key for key in POOL_SIZE_KEYS if getattr(stage.engine, key)]:
        return f"Raise {' and '.join(given)}."
    if stage.gpu_memory_fraction or stage.total_reserve_bytes:
        return "Raise the generation stage's share, or the budget."
    return (
        "Raise the budget, or set mem_fraction_static: by default, weights and pool take at most "
        f"{static_share(plan):.2f} of the budget."
    )


def peak_bytes(split: BudgetSplit, running: StreamCount) -> int:
    """The memory that these streams would really hold, which is less than what they reserve."""
    [plan], [limits] = split.model_plans, split.limits
    footprint = plan.footprint
    count, segment_s = running.count, min(running.length_s, footprint.segment_chars / CHARS_PER_S)
    frames = math.ceil(segment_s / footprint.frame_s)
    idle = split.budget.runtime_bytes + sum(footprint.weights.values()) + plan.graph_bytes
    graphed = [plan.working_bytes(p, most) for p, most in limits.items() if plan.is_graphed(p)]
    total = idle + max(graphed, default=0)  # one pool, which the largest graph fills
    for phase, most in limits.items():
        wanted = segment_s * CHARS_PER_S if phase is Phase.CONDITIONING else frames
        each, batch = min(most.max_units_each, wanted), min(count, most.max_requests)
        units = min(max(most.max_units, each), batch * each) + batch * most.context_units
        if not plan.is_graphed(phase):
            total += round(units * footprint.unit_bytes[phase]) * min(count, plan.workers or 1)
    total += count * (footprint.stream_bytes + frames * footprint.frame_bytes)
    total += round(count * min(running.length_s, MAX_UNREAD_S) * footprint.audio_bytes_per_s)
    if kv := footprint.kv:  # RAM is committed only as it is written
        used = count * (_PROMPT_TOKENS + segment_s * kv.tokens_per_s) * kv.token_bytes
        total += plan.pool_bytes if plan.is_gpu else min(plan.pool_bytes, round(used))
        total += plan.state_bytes if plan.is_gpu else count * kv.state_bytes
    return max(total, idle + footprint.loading_bytes)
