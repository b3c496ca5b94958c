"""How large a request's next chunk is, and which step leads to it."""

import math
from dataclasses import dataclass

from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.request import RequestState
from workbench.scheduler.work import Phase, RunnerSpec

JITTER_S = 0.03  # allowed for threads and the operating system on every deadline
CAUTION = 1.5  # a step may take this many times its predicted time
STRETCH_DELAY_S = 0.07  # the most of the model's audio that time-stretching holds back
_CHUNKS_AHEAD = 4  # generation works ahead of the vocoder, to recompute its context less often
_SHARED_CHUNK_S = 0.4  # the largest chunk while other requests wait to start
_UNMEASURED_FIRST_CHUNK_S = 0.5  # for weights whose vocoder has not run yet


@dataclass(frozen=True, slots=True)
class ChunkRamp:
    first_s: float = 0.0  # the least first chunk
    growth: int = 2  # from one chunk to the next, at most

    def least_frames(self, spec: RunnerSpec) -> int:
        steps = max(1, math.ceil(self.first_s / spec.frame_s / spec.frame_multiple))
        return min(steps * spec.frame_multiple, spec.limits[Phase.VOCODER].max_units_each)


def first_chunk_frames(
    request: RequestState, costs: RunnerCosts, cohort: int, delay_s: float
) -> int:
    """The smallest chunk that is still playing when the second one is ready.

    `cohort` requests start together, and other work may hold them up for `delay_s`.
    """
    spec = request.spec
    held_s = 0.0 if request.stretch == 1 else STRETCH_DELAY_S / request.stretch
    if spec.first_frames and cohort == 1 and not (delay_s or held_s):
        return spec.first_frames
    largest = spec.limits[Phase.VOCODER].max_units_each
    for frames in range(spec.frame_multiple, largest, spec.frame_multiple):
        needed_s = _UNMEASURED_FIRST_CHUNK_S
        if costs.phases[Phase.VOCODER].known:
            needed_s = CAUTION * _chunk_cost_s(spec, costs, frames, cohort) + delay_s + JITTER_S
        if frames * request.frame_s - held_s >= needed_s:
            return frames
    return largest


def grown_chunk_frames(
    request: RequestState, costs: RunnerCosts, now_s: float, others_wait: bool, growth: int
) -> int:
    """A larger chunk than the last, if it can be made before the buffer runs out.

    While `others_wait` to start, chunks stay small, since audio made far ahead would delay them.
    Chunks never shrink: each recomputes its context, so small ones make an overload worse.
    """
    spec, last = request.spec, request.chunk_frames
    spare_s = request.playback.buffered_s(now_s) - JITTER_S
    largest = min(growth * last, spec.limits[Phase.VOCODER].max_units_each)
    if costs.is_too_slow:
        return largest
    for frames in range(largest, last, -spec.frame_multiple):
        if others_wait and frames * request.frame_s > _SHARED_CHUNK_S:
            continue
        if CAUTION * _chunk_cost_s(spec, costs, frames) <= spare_s:
            return frames
    return last


def set_next_step(request: RequestState, costs: RunnerCosts) -> None:
    """Set the request's next step, and the cost of all the steps up to its next chunk."""
    backlog, spec, frames = request.backlog, request.spec, request.chunk_frames
    if backlog.to_vocode and (backlog.to_vocode >= frames or not backlog.to_generate):
        request.phase, request.units = Phase.VOCODER, min(frames, backlog.to_vocode)
        request.chunk_cost_s = costs.phases[Phase.VOCODER].predict_s(request.units)
    elif backlog.to_generate and spec.is_autoregressive:  # it shares each step with a full batch
        full, made = spec.limits[Phase.GENERATION].max_requests, backlog.to_vocode
        request.phase, request.units = Phase.GENERATION, 1
        request.chunk_cost_s = _chunk_cost_s(spec, costs, frames, 1, made)
        request.chunk_load_s = _chunk_cost_s(spec, costs, frames, full, made) / full
        return
    elif backlog.to_generate and not spec.limits[Phase.GENERATION].is_divisible:
        request.phase, request.units = Phase.GENERATION, backlog.to_generate
        request.chunk_cost_s = costs.phases[Phase.GENERATION].predict_s(request.units)
        request.chunk_cost_s += _chunk_cost_s(spec, costs, frames)
    elif backlog.to_generate:
        ahead = _CHUNKS_AHEAD if request.is_playing else 1
        largest = min(backlog.to_generate, spec.limits[Phase.GENERATION].max_units_each)
        request.phase = Phase.GENERATION
        request.units = min(largest, ahead * frames - backlog.to_vocode)
        request.chunk_cost_s = _chunk_cost_s(spec, costs, frames, made=backlog.to_vocode)
    elif backlog.to_condition:
        request.phase, request.units = Phase.CONDITIONING, backlog.to_condition
        request.chunk_cost_s = costs.segment_s(request.units) + _chunk_cost_s(spec, costs, frames)
    else:
        request.phase, request.units, request.chunk_cost_s = None, 0, 0.0
    request.chunk_load_s = request.chunk_cost_s * costs.machine_share


def _chunk_cost_s(
    spec: RunnerSpec, costs: RunnerCosts, frames: int, cohort: int = 1, made: int = 0
) -> float:
    """Generating and vocoding one chunk for each of `cohort` requests, with some frames `made`."""
    if (key := (frames, cohort, made)) not in costs.chunk_costs_s:
        costs.chunk_costs_s[key] = _predict_chunk_s(spec, costs, *key)
    return costs.chunk_costs_s[key]


def _predict_chunk_s(
    spec: RunnerSpec, costs: RunnerCosts, frames: int, cohort: int, made: int
) -> float:
    vocoder_s = costs.phases[Phase.VOCODER].predict_s(cohort * frames, cohort)
    if not spec.limits[Phase.GENERATION].is_divisible:  # generation is counted with the segment
        return vocoder_s
    each = max(1, min(_CHUNKS_AHEAD * frames, spec.limits[Phase.GENERATION].max_units_each))
    generation_s = -((made - frames) // each) * costs.phases[Phase.GENERATION].predict_s(
        cohort * each, cohort
    )
    return generation_s + vocoder_s
