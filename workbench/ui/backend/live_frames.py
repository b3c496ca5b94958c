"""The frames that the page is sent."""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, cast

from workbench.engine.engine import Engine
from workbench.lab.crowd import Crowd
from workbench.lab.frame_types import Frame, FrameEvent
from workbench.lab.frames import FrameMaker
from workbench.scheduler.records import Record, StepRecord, StepRow
from workbench.scheduler.work import Phase


def encode_frame(frame: Frame, engine: Engine, crowd: Crowd, **more: Any) -> str:
    controls = {"crowd": crowd.size, "policies": engine.policies}
    message = {"type": "frame", **controls, "policy_error": engine.policy_error, **frame, **more}
    return json.dumps(message, separators=(",", ":"))


class MergingFrameMaker(FrameMaker):
    """For hundreds of listeners: a request's generation steps in one frame become one row.

    Such an event also has the largest `batch` of its steps, and `is_merged` if they are several.
    """

    def _events(self, records: list[Record]) -> list[FrameEvent]:
        others: list[Record] = []
        steps: list[StepRecord] = []
        for record in records:
            if isinstance(record, StepRecord) and record.phase is Phase.GENERATION:
                steps.append(record)
            else:
                others.append(record)
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        units: Counter[int] = Counter()
        for index, step in enumerate(steps):
            for row in step.rows:
                first.setdefault(row.serial, index)
                last[row.serial] = index
                units[row.serial] += row.units
        groups: dict[tuple[int, int], list[StepRow]] = defaultdict(list)
        for serial, start in first.items():
            row = StepRow(serial, units[serial], 0.0, 0.0, 0.0)
            groups[start, last[serial]].append(row)
        events = super()._events(others)
        for (start, end), rows in groups.items():
            merged = replace(steps[end], start_s=steps[start].start_s, rows=tuple(rows))
            batch = max(len(step.rows) for step in steps[start : end + 1])
            more = {"batch": batch, "is_merged": start < end}
            events.append(cast(FrameEvent, {**self._event(merged), **more}))
        return events
