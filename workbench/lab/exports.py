"""Exports runs for other programs: CSV for a spreadsheet, and a trace for Perfetto."""

import csv
import io
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from workbench.lab.frame_types import steps_in
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run
from workbench.lab.traces.rows import hangs_up_s

_SECONDS = "planned_s first_audio_s first_audible_s underrun_s audio_s ended_s".split()
_TEXTS = "voice text transcript error basis simulated_on".split()
_LABELS = "id model tags priority chars time".split()  # only a history has the time
_REPLAY = "hang_up_s text_s realtime speaks".split()
_FIRST_REQUEST_TRACK = 10_000

_TraceEvent = dict[str, Any]


def to_csv(runs: Sequence[Run]) -> bytes:
    """A row for each request. The byte order mark tells Excel that it is UTF-8."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["run", "request", "outcome", *_SECONDS, "smooth", *_TEXTS, *_LABELS, *_REPLAY])
    for run in runs:
        heard = run.listening.transcripts if run.listening else {}
        for index, request in enumerate([*run.requests, *run.unscored]):
            seconds = [getattr(request, name) for name in _SECONDS]
            texts = [request.voice or "", request.text, heard.get(index, ""), request.error]
            texts += [run.basis, run.simulated.label if run.simulated else ""]
            texts += [
                request.id,
                request.model,
                json.dumps(request.tags, ensure_ascii=False) if request.tags else "",
            ]
            row = [_as_text(run.name), index, request.outcome]
            row += [f"{s:.4f}" if math.isfinite(s) else "" for s in seconds]
            row += [int(request.is_smooth), *map(_as_text, texts)]
            row += [request.priority, request.num_chars, _time(run, request)]
            row += ["" if s is None else f"{s:.4f}" for s in (hangs_up_s(request), request.text_s)]
            writer.writerow([*row, int(request.realtime), int(request.speaks)])
    return file.getvalue().encode("utf-8-sig", errors="replace")


def _time(run: Run, request: RequestResult) -> str:
    if not run.is_history:
        return ""
    return datetime.fromtimestamp(run.epoch + request.planned_s, UTC).isoformat("T", "milliseconds")


def _as_text(cell: str) -> str:
    """Quote a cell that looks like a formula, which a spreadsheet would run."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def to_trace(runs: Sequence[Run]) -> bytes:
    """Chrome's trace events, which Perfetto opens. Each run is a process."""
    events = [
        {"pid": pid, **event} for pid, run in enumerate(runs, start=1) for event in _run_events(run)
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()


def _run_events(run: Run) -> Iterator[_TraceEvent]:
    label = f"Simulated ({run.simulated.label}): " if run.simulated else ""
    yield {"ph": "M", "name": "process_name", "args": {"name": label + run.name}}
    yield from _step_events(run)
    for frame in run.frames:
        memory = frame["memory"]
        kind = "GPU memory" if memory["kind"] == "gpu" else "process RAM"
        kind += f" ({run.basis})" if run.simulated else ""
        counters = {"queue depth": frame["queue"], kind: {"bytes": memory["allocated_bytes"]}}
        for name, values in counters.items():
            yield {"ph": "C", "name": name, "ts": _us(frame["now_s"]), "args": values}
    for index, request in enumerate([*run.requests, *run.unscored]):
        yield _track(track := _FIRST_REQUEST_TRACK + index, f"request {index}")
        details = request.model_dump(include={"id", "text", "serial", "error", "priority", "tags"})
        for name, start_s, end_s in request.spans():
            yield _slice(track, name, start_s, end_s, details if name == "waiting" else {})


def _step_events(run: Run) -> Iterator[_TraceEvent]:
    """Slices of one track may not overlap, so an elastic model's steps take several tracks."""
    busy_until_s: dict[int, float] = defaultdict(lambda: -math.inf)
    for step in sorted(steps_in(run.frames), key=lambda step: step["start_s"]):
        track = 1
        while busy_until_s[track] > step["start_s"]:
            track += 1
        busy_until_s[track] = step["end_s"]
        details = {
            "reason": step["reason"],
            "batch": len(step["rows"]),
            "units": sum(row[1] for row in step["rows"]),
            "serials": [row[0] for row in step["rows"]],
        }
        name = "language model" if step["writes"] else step["phase"]
        yield _slice(track, name, step["start_s"], step["end_s"], details)
    for track in busy_until_s:
        yield _track(track, f"steps {track}")


def _track(track: int, name: str) -> _TraceEvent:
    return {"ph": "M", "name": "thread_name", "tid": track, "args": {"name": name}}


def _slice(
    track: int, name: str, start_s: float, end_s: float, details: _TraceEvent
) -> _TraceEvent:
    start, length = _us(start_s), _us(end_s) - _us(start_s)
    return {"ph": "X", "tid": track, "name": name, "ts": start, "dur": length, "args": details}


def _us(seconds: float) -> int:
    return max(0, round(seconds * 1e6))
