"""Builds the live view's frames from the engine's records.

Frames go to every visitor, so they hold serial numbers and figures: never text or request ids.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Container
from dataclasses import asdict
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, cast

from workbench.engine.snapshot import Snapshot
from workbench.lab.frame_types import (
    BudgetStats,
    EngineStats,
    Frame,
    FrameEvent,
    InterruptionEvent,
    MemoryStats,
    ReplicaStats,
    StepEvent,
)
from workbench.scheduler.records import (
    Arrival,
    Departure,
    Interruption,
    MemoryWait,
    Record,
    StepRecord,
)
from workbench.scheduler.work import Phase

if TYPE_CHECKING:
    from workbench.engine.engine import Engine

_RATE_WINDOW_S = 5.0
_LANGUAGE = "language"


class FrameBuilder:
    """`speech_models` has the name of every model that is not a language model."""

    def __init__(self, speech_models: Container[str], origin_s: float) -> None:
        self._speech_models, self._origin_s = speech_models, origin_s
        # For each replica: times, with the busy and audio seconds until each.
        self._recent: dict[int | None, deque[tuple[float, float, float]]] = defaultdict(deque)

    def frame(self, state: Snapshot, records: list[Record], now_s: float) -> Frame:
        steps = [record for record in records if isinstance(record, StepRecord)]
        replicas: list[ReplicaStats] = [
            {
                "reading": self._stats(each.state, steps, now_s, index) if each.state else None,
                "restarts": each.restarts,
            }
            for index, each in enumerate(state.replicas)
        ]
        frame: Frame = {
            **self._stats(state, steps, now_s, None),
            "dry": [(serial, round(dry_s, 4)) for serial, dry_s in state.dry_s.items()],
            "reported": [],
            "replicas": replicas,
            "now_s": self._time(now_s),
            "policy": state.policy,
            "models": [
                {
                    "name": PurePath(name).name,
                    "mode": each.mode,
                    "loaded_bytes": each.loaded_bytes,
                    "max_batch": dict(each.max_batch or {}),
                }
                for name, each in state.models.items()
                if each.mode
            ],
            "events": self._events(records),
        }
        if replicas:
            _add_up(frame, [each["reading"] for each in replicas if each["reading"]])
        return frame

    def _stats(
        self, state: Snapshot, steps: list[StepRecord], now_s: float, replica: int | None
    ) -> EngineStats:
        steps, recent = [step for step in steps if step.replica == replica], self._recent[replica]
        busy_s = sum(step.end_s - step.start_s for step in steps)
        recent.append((now_s, busy_s, sum(row.audio_s for step in steps for row in step.rows)))
        while recent[0][0] < now_s - _RATE_WINDOW_S:
            recent.popleft()
        _, busy_s, audio_s = map(sum, zip(*recent, strict=True))
        queue, batch, kv = self._series(state, steps)
        return {
            "active": state.active,
            "queue": queue,
            "batch": batch,
            "kv": kv,
            "memory": cast(MemoryStats, asdict(state.memory)),
            "budget": cast(BudgetStats, asdict(state.budget)),
            "waiting_for_memory": state.waiting_for_memory,
            "x_realtime": audio_s / busy_s if audio_s else None,
            "busy_share": min(1.0, busy_s / _RATE_WINDOW_S),
        }

    def _time(self, clock_s: float) -> float:
        return round(clock_s - self._origin_s, 4)

    def _series_name(self, model: str, phase: str) -> str:
        """The graph series of a phase. A language model has one series for all of its phases."""
        return phase if model in self._speech_models else _LANGUAGE

    def _series(self, state: Snapshot, steps: list[StepRecord]) -> tuple[dict[str, Any], ...]:
        queue: Counter[str] = Counter(dict.fromkeys([*Phase, _LANGUAGE], 0))
        kv: dict[str, Counter[str]] = defaultdict(Counter)
        for model, each in state.models.items():
            for phase, now in each.phases.items():
                queue[self._series_name(model, phase)] += now.queue_depth
            if each.kv and each.kv.reserved_tokens:
                kv[self._series_name(model, Phase.GENERATION)].update(
                    used=each.kv.used_tokens,
                    reserved=each.kv.reserved_tokens,
                    total=each.kv.total_tokens,
                )
        batch: dict[str, int | None] = dict.fromkeys(queue)
        for step in steps:  # queues fill and empty between two frames, so each frame gives the peak
            then: Counter[str] = Counter()
            for phase, depth in step.queue_depths.items():
                then[self._series_name(step.model, phase)] += depth
            queue |= then
            name = self._series_name(step.model, step.phase)
            batch[name] = max(batch[name] or 0, len(step.rows))
        return {name: queue[name] for name in batch}, batch, kv

    def _events(self, records: list[Record]) -> list[FrameEvent]:
        return [self._event(record) for record in records]

    def _event(self, record: Record) -> FrameEvent:
        if isinstance(record, StepRecord):
            event: StepEvent = {
                "kind": "step",
                "phase": record.phase.value,
                "writes": record.model not in self._speech_models,
                "reason": record.reason,
                "start_s": self._time(record.start_s),
                "end_s": self._time(record.end_s),
                "rows": [
                    (
                        row.serial,
                        row.units,
                        round(row.audio_s, 4),
                        round(row.underrun_s, 4),
                        self._time(row.dry_at_s),
                    )
                    for row in record.rows
                ],
            }
            if record.replica is not None:
                event["replica"] = record.replica
            if record.is_at_capacity:
                event["is_at_capacity"] = True
            return event
        if isinstance(record, Interruption):
            interruption: InterruptionEvent = {
                "kind": "interruption",
                "cause": record.cause,
                "start_s": self._time(record.start_s),
                "end_s": self._time(record.end_s),
            }
            if record.replica is not None:
                interruption["replica"] = record.replica
            return interruption
        serial, at_s = record.serial, self._time(record.at_s)
        if isinstance(record, Arrival):
            return {
                "kind": "arrival",
                "serial": serial,
                "at_s": at_s,
                "writes": record.model not in self._speech_models,
                "queued_s": self._time(max(record.at_s, record.queued_s)),
            }
        if isinstance(record, Departure):
            return {"kind": "departure", "serial": serial, "at_s": at_s, "reason": record.reason}
        kind: Literal["memory", "text"] = "memory" if isinstance(record, MemoryWait) else "text"
        return {"kind": kind, "serial": serial, "at_s": at_s, "is_waiting": record.is_waiting}


class FrameMaker(FrameBuilder):
    """The frames of a running engine."""

    def __init__(self, engine: "Engine", origin_s: float = 0.0) -> None:
        super().__init__(engine.entries, origin_s)
        self._engine = engine
        _, self._cursor = engine.records()

    def __call__(self) -> Frame:
        """A frame with the present state, and the events since the last call."""
        records, self._cursor = self._engine.records(self._cursor)
        frame = self.frame(self._engine.snapshot(), records, self._engine.clock())
        reported = self._engine.core.table.reported_dry_at_s()
        frame["reported"] = [(serial, self._time(at_s)) for serial, at_s in reported.items()]
        return frame


def _add_up(total: EngineStats, each: list[EngineStats]) -> None:
    """Total the replicas' step figures. A batch runs on one replica, so take the largest."""
    for name in total["queue"]:
        total["queue"][name] = sum(own["queue"][name] for own in each)
        total["batch"][name] = max(filter(None, (own["batch"][name] for own in each)), default=None)
    total["x_realtime"] = sum(own["x_realtime"] or 0 for own in each) or None
    total["busy_share"] = sum(own["busy_share"] for own in each) / max(1, len(each))
