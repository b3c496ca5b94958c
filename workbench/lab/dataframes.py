"""Runs as pandas tables. Import it lazily, since it is slow."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas

from workbench.errors import unknown_name
from workbench.lab.frame_types import steps_in
from workbench.lab.run import Run
from workbench.scheduler.work import Phase

_TIMES = ("planned_s", "first_audio_s", "first_audible_s", "underrun_s", "wait_s", "audio_s")
_FACTS = ("is_smooth", "outcome", "error", "voice", "text")
_LABELS = ("id", "serial", "model", "priority", "tags")
_QUEUES = [*(phase.value for phase in Phase), "language"]
_Rows = Iterator[tuple[float, tuple[Any, ...]]]  # each row's time in the run, and its cells


def _requests(run: Run) -> _Rows:
    """A time that never came is infinite."""
    rows = [*((each, True) for each in run.requests), *((each, False) for each in run.unscored)]
    for each, is_scored in sorted(rows, key=lambda row: row[0].planned_s) if run.unscored else rows:
        cells = {name: getattr(each, name) for name in (*_TIMES, *_FACTS, *_LABELS)}
        cells |= {"first_audible_s": None} if run.is_history else {}
        yield each.planned_s, (run.load.rate, *cells.values(), each.num_chars, is_scored)


def _steps(run: Run) -> _Rows:
    models = {each.serial: each.model for each in run.everyone}
    for step in steps_in(run.frames):
        serials, units, audio_s, *_ = zip(*step["rows"], strict=True)
        times = step["start_s"], step["end_s"], step["end_s"] - step["start_s"]
        what = models.get(serials[0], ""), step["phase"], step["reason"], step.get("replica")
        yield times[0], (*times, *what, len(serials), sum(units), sum(audio_s), [*serials])


def _memory(run: Run) -> _Rows:
    for frame in run.frames:
        memory, budget = frame["memory"], frame["budget"]
        held = memory["kind"], memory["allocated_bytes"], memory["reserved_bytes"]
        kv = (sum(each[part] for each in frame["kv"].values()) for part in ("used", "total"))
        queues = (frame["queue"].get(name, 0) for name in _QUEUES)
        counts = frame["active"], frame["waiting_for_memory"], *queues
        yield frame["now_s"], (frame["now_s"], *held, budget["total_bytes"], *kv, *counts)


_TABLES = {
    "requests": (_requests, ["rate", *_TIMES, *_FACTS, *_LABELS, "chars", "is_scored"]),
    "steps": (
        _steps,
        "start_s end_s seconds model phase reason replica batch units audio_s serials".split(),
    ),
    "memory": (
        _memory,
        [
            *"at_s kind allocated_bytes reserved_bytes budget_bytes kv_used_tokens".split(),
            *("kv_total_tokens", "active", "waiting_for_memory"),
            *(f"{name}_queue" for name in _QUEUES),
        ],
    ),
}


def to_dataframe(runs: Sequence[Run], table: str) -> pandas.DataFrame:
    """`time` is in UTC, and only a history has it."""
    if not isinstance(table, str) or table not in _TABLES:
        raise unknown_name("table", str(table), _TABLES)
    read, columns = _TABLES[table]
    rows = [
        (
            run.name,
            *cells,
            run.epoch + at_s if run.is_history else None,
            run.basis,
            run.simulated.label if run.simulated else "",
        )
        for run in runs
        for at_s, cells in read(run)
    ]
    frame = pandas.DataFrame(rows, columns=["run", *columns, "time", "basis", "simulated_on"])
    frame["time"] = pandas.to_datetime(frame["time"].astype(float), unit="s", utc=True)
    return frame.astype(dict.fromkeys(frame.columns.intersection(["rate", *_TIMES]), float))
