"""Turns the recorder's timelines and blocks into a `Run`, such as the lab makes."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from workbench.defaults import TARGET_S
from workbench.engine.history.blocks import Block
from workbench.engine.snapshot import PhaseState, Snapshot
from workbench.engine.timeline import Timeline
from workbench.lab.formatting import clock_time
from workbench.lab.frame_types import FRAME_S, Frame
from workbench.lab.frames import FrameBuilder
from workbench.lab.load import Load
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run
from workbench.scheduler.records import Arrival, Departure, Interruption, Record, StepRecord

_MOST_FRAMES = 6000
_FRAMES_AFTER = 10  # that are drawn after an event, so that a lull takes no room


def to_run(setup: dict[str, Any], timelines: Sequence[Timeline], blocks: Sequence[Block]) -> Run:
    """The timelines are of one session, oldest first. Its second 0 is a whole one of the clock."""
    epoch_s = timelines[0].epoch_s
    started = math.floor(epoch_s + timelines[0].submitted_s)
    origin_s = started - epoch_s
    results = [_to_result(each, origin_s) for each in timelines]
    requests = [each for each in results if _is_scored(each)]
    recorded = _joined([(block.start_s, block.end_s) for block in blocks])
    frames = _frames(timelines, blocks, recorded, origin_s)
    run = Run(
        name=clock_time(started),
        started=datetime.fromtimestamp(started, UTC).isoformat(),
        load=Load.from_requests(requests, "the history"),
        **setup,
        is_cancelled=False,
        unfinished_s=[],
        warm_up=[],
        requests=requests,
        unscored=[each for each in results if not _is_scored(each)],
        frames=[],
        recorded=[(max(0.0, a - origin_s), b - origin_s) for a, b in recorded],
        peak_bytes=max((frame["memory"]["allocated_bytes"] for frame in frames), default=None),
    )
    run.frames = frames  # they are our own, and checking them would take longer than making them
    if frames:
        run.settings["policy"] = frames[-1]["policy"]
    return run


def _is_scored(request: RequestResult) -> bool:
    """A listener who left before its first audio was due shows nothing about the server."""
    if not (request.realtime and request.speaks) or request.outcome == "running":
        return False
    has_left = request.outcome == "hung up" and not request.chunks
    return not has_left or request.ended_s - request.planned_s > TARGET_S


def _to_result(timeline: Timeline, origin_s: float) -> RequestResult:
    t, ended_s = timeline, timeline.until_s(0.0) - origin_s
    chunks = [(at_s - origin_s, audio_s) for at_s, audio_s in t.chunks()]
    has_given_up = t.outcome == "hung up" and not chunks and t.speaks
    return RequestResult(
        text="".join(t.text or ()),
        voice=t.voice or None,
        language=None,
        serial=t.serial,
        planned_s=t.submitted_s - origin_s,
        ended_s=ended_s,
        left_s=ended_s if t.outcome == "hung up" else None,
        outcome=t.outcome,
        error="Its caller left before any audio came." if has_given_up else t.error,
        chunks=chunks,
        silence_s=None,
        id=t.id,
        model=t.model,
        priority=t.priority,
        tags=dict(t.tags),
        chars=t.chars,
        text_s=t.text_s,
        realtime=t.realtime,
        speaks=t.speaks,
        made_s=[at_s - origin_s for at_s in t.made[::2]],
    )


def _joined(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start_s, end_s in sorted(spans):
        if joined and start_s <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end_s)
        else:
            joined.append((start_s, end_s))
    return joined


def _records(
    timelines: Sequence[Timeline], blocks: Sequence[Block], recorded: list[tuple[float, float]]
) -> Iterator[tuple[float, Record]]:
    """Each with a time that is within `recorded`, since only there is the engine's state known."""
    ends_s = [end_s for _, end_s in recorded]

    def within(at_s: float) -> float:
        start_s, end_s = recorded[min(bisect_right(ends_s, at_s), len(ends_s) - 1)]
        return min(max(at_s, start_s), end_s)

    for t in timelines:
        until_s = t.until_s(0.0)
        if t.submitted_s - FRAME_S <= within(t.submitted_s) <= until_s + FRAME_S:
            own: list[Record] = [Arrival(t.serial, t.submitted_s, t.model, t.realtime, t.queued_s)]
            own += t.wait_records()
            own += [Departure(t.serial, until_s, t.reason)] if t.reason else []
            yield from ((within(_time_of(record)), record) for record in own)
    for block in blocks:
        own = [*block.steps(), *block.interruptions]
        for record in own:
            if _time_of(record) >= timelines[0].submitted_s:
                yield _time_of(record), record


def _time_of(record: Record) -> float:
    return record.end_s if isinstance(record, StepRecord | Interruption) else record.at_s


def _frames(
    timelines: Sequence[Timeline],
    blocks: Sequence[Block],
    recorded: list[tuple[float, float]],
    origin_s: float,
) -> list[Frame]:
    """Ten a second while anything happens, or fewer if there would be too many."""
    states = [state for block in blocks for state in block.snapshots()]
    if not states:
        return []
    records = sorted(_records(timelines, blocks, recorded), key=lambda pair: pair[0])
    busy_s = len({int(at_s) for at_s, _ in records})
    period_s = FRAME_S * math.ceil(max(1.0, 2 * busy_s / FRAME_S / _MOST_FRAMES))
    by_tick: dict[int, list[Record]] = defaultdict(list)
    for at_s, record in records:
        by_tick[math.ceil((at_s - origin_s) / period_s)].append(record)
    after = round(_FRAMES_AFTER * FRAME_S / period_s)
    ticks = sorted({tick + n for tick in by_tick for n in range(after + 1)})
    speakers = {t.model for t in timelines if t.speaks}
    builder, times_s = FrameBuilder(speakers, origin_s), [at_s for at_s, _ in states]
    frames, active = [], 0
    for tick in ticks:
        now_s, own = origin_s + tick * period_s, by_tick.get(tick, [])
        active += sum(isinstance(r, Arrival) - isinstance(r, Departure) for r in own)
        state = replace(states[max(0, bisect_right(times_s, now_s) - 1)][1], active=active)
        frames.append(builder.frame(state if active else _idle(state), own, now_s))
    return frames


def _idle(state: Snapshot) -> Snapshot:
    """The latest snapshot was taken while requests were still there."""
    models = {
        name: replace(each, phases=dict.fromkeys(each.phases, PhaseState(0, 0)), kv=None)
        for name, each in state.models.items()
    }
    replicas = tuple(
        replace(each, state=each.state and _idle(each.state)) for each in state.replicas
    )
    return replace(state, active=0, waiting_for_memory=0, models=models, replicas=replicas)
