"""How many streams a split lets run at once, which limit decides that, and their peak memory."""

import math
from dataclasses import dataclass
from typing import Literal

from workbench.planning.split import GPU_STATIC_SHARE, RAM_STATIC_SHARE, Split
from workbench.scheduler.work import CHARS_PER_S, MAX_UNREAD_S, Phase
from workbench.sizes import show

_PROMPT_TOKENS = 16

Limit = Literal["max_requests", "max_running_requests", "kv_pool", "memory"]


@dataclass(frozen=True, slots=True)
class Streams:
    length_s: float  # of each one's speech
    count: int

    def __str__(self) -> str:
        return f"{self.count:,} {'stream' if self.count == 1 else 'streams'} of {self.length_s} s"


@dataclass(frozen=True, slots=True)
class AllowedStreams(Streams):
    """So many can run at once. Whether they are fast enough is another matter."""

    limit: Limit


def allowed_streams(found: Split, length_s: float) -> AllowedStreams:
    """As the scheduler admits them: by the worst case of one segment."""
    if found.problem:
        return AllowedStreams(length_s, 0, "memory")
    [model_plan], footprint = found.model_plans, found.model_plans[0].footprint
    chars = min(footprint.segment_chars, round(length_s * CHARS_PER_S))
    # A default pool is sized for max_running_requests, so in a tie the earlier limit is the cause.
    counts: dict[Limit, int] = {"max_requests": model_plan.max_requests}
    if kv := footprint.kv:
        tokens = _PROMPT_TOKENS + kv.usual_tokens * chars / footprint.segment_chars
        counts["max_running_requests"] = model_plan.sequences
        counts["kv_pool"] = int(model_plan.pool_tokens / min(tokens, kv.usual_tokens))
    counts["memory"] = found.request_bytes // footprint.worst_bytes(chars=chars)
    limit = min(counts, key=counts.__getitem__)
    return AllowedStreams(length_s, max(1, counts[limit]), limit)


def explain_limit(found: Split, limit: Limit) -> str:
    """What the limit is, and how to raise it. It completes "The limit is"."""
    [model_plan] = found.model_plans
    if limit == "max_requests":
        most = model_plan.max_requests
        return f"max_requests, which is {most:,}, and not memory. Raise that setting."
    if limit == "max_running_requests":
        source = "by default"
        if model_plan.settings.pool.max_running_requests:
            source = "in the profile"
        elif model_plan.settings.continuous_batch_sizes:
            source = "as the largest of continuous_batch_sizes"
        return (
            f"max_running_requests, which is {model_plan.sequences:,} {source}, and not memory. "
            "Raise it in a profile, under stages.generation.engine."
        )
    if limit == "kv_pool":
        return (
            f"the KV pool, which holds {model_plan.pool_tokens:,} tokens. {_to_enlarge_pool(found)}"
        )
    return f"memory, with {show(found.request_bytes)} left for requests. Raise the budget."


def _to_enlarge_pool(found: Split) -> str:
    [model_plan] = found.model_plans
    stage = model_plan.settings.stage(Phase.GENERATION)
    keys = ("mem_fraction_static", "kv_cache_bytes", "max_total_tokens")
    if given := [key for key in keys if getattr(stage.engine, key)]:
        return f"Raise {' and '.join(given)}."
    if stage.gpu_memory_fraction or stage.total_reserve_bytes:
        return "Raise the generation stage's share, or the budget."
    share = GPU_STATIC_SHARE if model_plan.is_gpu else RAM_STATIC_SHARE
    return (
        "Raise the budget, or set mem_fraction_static: by default, weights and pool take at most "
        f"{share:.2f} of the budget."
    )


def peak_bytes(found: Split, running: Streams) -> int:
    """What would really be held, which is less than what is set aside."""
    [model_plan], [limits], footprint = (
        found.model_plans,
        found.limits,
        found.model_plans[0].footprint,
    )
    count, segment_s = running.count, min(running.length_s, footprint.segment_chars / CHARS_PER_S)
    frames = math.ceil(segment_s / footprint.frame_s)
    idle = found.budget.runtime_bytes + sum(footprint.weights.values()) + model_plan.graph_bytes
    total = idle
    for phase, most in limits.items():
        each = min(
            most.max_units_each, segment_s * CHARS_PER_S if phase is Phase.CONDITIONING else frames
        )
        batch = min(count, most.max_requests)
        units = min(max(most.max_units, each), batch * each) + batch * most.context_units
        total += round(units * footprint.unit_bytes[phase]) * min(count, model_plan.workers or 1)
    total += count * (footprint.stream_bytes + frames * footprint.frame_bytes)
    total += round(count * min(running.length_s, MAX_UNREAD_S) * footprint.audio_bytes_per_s)
    if kv := footprint.kv:  # RAM is committed only as it is written
        used = count * (_PROMPT_TOKENS + segment_s * kv.tokens_per_s) * kv.token_bytes
        total += (
            model_plan.pool_bytes if model_plan.is_gpu else min(model_plan.pool_bytes, round(used))
        )
        total += model_plan.state_bytes if model_plan.is_gpu else count * kv.state_bytes
    return max(total, idle + footprint.loading_bytes)
