"""Finds the requests that somebody means by an id or by a time."""

import math
from collections.abc import Sequence

from workbench.defaults import TARGET_S
from workbench.errors import WorkbenchError
from workbench.lab.formatting import clock_time
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run


def worst_between(
    runs: Sequence[Run], request_id: str | None, since: float, until: float
) -> list[tuple[Run, RequestResult]]:
    """With an id, the latest that has it. Without, the one that waited most between those times,
    and then the others that had trouble. Raises `WorkbenchError` if there is none."""
    found = [
        (run, each)
        for run in runs
        for each in run.everyone
        if request_id is None or request_id == (each.id or str(each.serial))
        if run.epoch + each.planned_s <= until and run.epoch + _heard_until_s(each) >= since
    ]
    if not found:
        named = "" if request_id is None else f" with the id {request_id[:256]!r}"
        when = f" at {clock_time(since)}" if math.isfinite(since) else ""
        raise WorkbenchError(
            f"No request{named} was recorded{when}. `workbench history` shows what was."
        )
    if request_id is not None:
        return [max(found, key=lambda pair: pair[0].epoch + pair[1].planned_s)]

    def badness(pair: tuple[Run, RequestResult]) -> tuple[bool, float]:
        run, each = pair
        start_s, end_s = since - run.epoch, until - run.epoch
        waits = ((a, b) for name, a, b in each.spans() if name != "playback")
        waited_s = sum(max(0.0, min(b, end_s) - max(a, start_s)) for a, b in waits)
        return _has_trouble(each), waited_s if each.realtime and each.speaks else 0.0

    worst, *rest = sorted(found, key=badness, reverse=True)
    return [worst, *(pair for pair in rest if _has_trouble(pair[1]))]


def _heard_until_s(request: RequestResult) -> float:
    return max([request.ended_s, *(end_s for _, _, end_s in request.spans())])


def _has_trouble(request: RequestResult) -> bool:
    is_bad = request.waited_s > TARGET_S or bool(request.chunks and not request.is_smooth)
    return request.outcome == "failed" or (request.realtime and request.speaks and is_bad)
