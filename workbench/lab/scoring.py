"""The figures of a run. Requests are scored at the client, so every server is scored alike."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from workbench.lab.classes import by_class
from workbench.lab.frame_types import Frame, StepEvent, steps_in
from workbench.lab.request_result import RequestResult
from workbench.scheduler.work import Phase

_LEVELS = (50, 95, 99)
_OF_A_CLASS = "requests failed hung_up first_audio_s underrun_s wait_s smooth_share".split()
_SAME_CHUNK_S = 0.004  # a socket hands a large chunk over in parts


def percentiles(values: Iterable[float]) -> dict[str, float | None]:
    """By nearest rank, so each percentile is a measured value. An infinite one is None."""
    ranked = sorted(values) or [math.inf]
    found = {f"p{level}": ranked[math.ceil(level * len(ranked) / 100) - 1] for level in _LEVELS}
    return {name: value if math.isfinite(value) else None for name, value in found.items()}


def score_requests(requests: Sequence[RequestResult], rate: float | None = None) -> dict[str, Any]:
    """The figures of all of them, and under `classes` the main ones of each class."""
    classes = {name: _score(own) for name, own in by_class(listeners(requests)).items()}
    shown = {name: {key: each[key] for key in _OF_A_CLASS} for name, each in classes.items()}
    return _score(requests, rate) | {"classes": shown}


def listeners(requests: Sequence[RequestResult]) -> Sequence[RequestResult]:
    """Those whose waits are scored. Work that nobody listens to counts only if it is all."""
    return [each for each in requests if each.realtime] or requests


def _score(requests: Sequence[RequestResult], rate: float | None = None) -> dict[str, Any]:
    heard = listeners(requests)
    succeeded = [each for each in requests if not each.is_failed]
    whole = [each.audio_s for each in succeeded if each.outcome == "finished"]
    start_s = min((each.planned_s for each in requests), default=0.0)
    wall_s = max((each.ended_s for each in requests), default=0.0) - start_s
    if rate:  # the lull after the last arrival is part of the load
        wall_s = max(wall_s, len(requests) / rate)
    # A listener who hung up during the opening silence gives no time for first audible audio.
    stayed = [r for r in heard if r.outcome != "hung up" or r.silence_s is not None]
    between = (b[0] - a[0] for each in succeeded for a, b in pairwise(each.chunks))
    return {
        "requests": len(requests),
        "failed": len(requests) - len(succeeded),
        "hung_up": len(succeeded) - len(whole),
        "errors": dict(Counter(each.error for each in requests if each.error).most_common(5)),
        "wall_s": wall_s,
        "x_realtime": sum(each.audio_s for each in succeeded) / wall_s if wall_s > 0 else 0.0,
        "requests_per_s": len(succeeded) / wall_s if wall_s > 0 else 0.0,
        "mean_heard_s": sum(r.heard_s for r in heard if not r.is_failed) / (len(succeeded) or 1),
        "first_audio_s": percentiles(each.first_audio_s for each in heard),
        "first_audible_s": percentiles(each.first_audible_s for each in stayed),
        "underrun_s": percentiles(math.inf if r.is_failed else r.underrun_s for r in heard),
        "underruns": sum(gap_s > 0 for each in requests for gap_s in each.gaps_s),
        "wait_s": percentiles(each.wait_s for each in heard),
        "smooth_share": sum(each.is_smooth for each in heard) / (len(heard) or 1),
        "inter_token_s": percentiles(gap_s for gap_s in between if gap_s > _SAME_CHUNK_S),
        "token": "chunk",
    }


def score_engine(
    frames: Sequence[Frame], requests: Sequence[RequestResult], warm_up: Sequence[RequestResult]
) -> dict[str, Any]:
    """The figures that only our engine gives, from the steps that followed the warm-up."""
    start_s, ours = min(each.planned_s for each in requests), {each.serial for each in requests}
    steps = [step for step in steps_in(frames) if step["start_s"] >= start_s and not step["writes"]]
    events = [event for frame in frames for event in frame["events"]]
    busy_s = sum(map(_seconds, steps))
    arrived = {event["serial"] for event in events if event["kind"] == "arrival"}
    scores = {
        "phases": {
            phase.value: _score_phase([step for step in steps if step["phase"] == phase], busy_s)
            for phase in Phase
        },
        "waited_for_memory": len(ours & {e["serial"] for e in events if e["kind"] == "memory"}),
        "other_requests": len(arrived - ours - {each.serial for each in warm_up}),
    }
    made: dict[int | None, list[float]] = defaultdict(list)
    for step in (step for step in steps if step["phase"] == "generation"):
        for serial, units, *_ in step["rows"]:
            if units != 1:  # not autoregressive
                return scores
            made[serial].append(step["end_s"])
    between = (b - a for serial in ours & made.keys() for a, b in pairwise(made[serial]))
    return scores | {"inter_token_s": percentiles(between), "token": "frame"} if made else scores


def _seconds(step: StepEvent) -> float:
    return step["end_s"] - step["start_s"]


def _score_phase(steps: Sequence[StepEvent], busy_s: float) -> dict[str, float]:
    sizes, total_s = [len(step["rows"]) for step in steps], sum(map(_seconds, steps))
    return {
        "steps": len(steps),
        "mean_batch": sum(sizes) / (len(steps) or 1),
        "max_batch": max(sizes, default=0),
        "mean_step_s": total_s / (len(steps) or 1),
        "total_s": total_s,
        "share": total_s / busy_s if busy_s > 0 else 0.0,
    }
