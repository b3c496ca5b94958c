"""Reads the requests of a `.wbrun` file as a trace's rows."""

import zipfile
import zlib
from datetime import datetime
from itertools import compress
from typing import BinaryIO

from pydantic import BaseModel, Field

from workbench.errors import WorkbenchError
from workbench.lab.request_result import RequestResult
from workbench.lab.traces.rows import Rows, find_callers, note_left_out

_MAX_JSON_BYTES = 1 << 30


class _Run(BaseModel):
    """Only the parts of a saved run that are traffic, so that its records need no checking."""

    name: str
    started: datetime
    requests: list[RequestResult]
    unscored: list[RequestResult] = []


class _Result(BaseModel):
    kind: str
    runs: list[_Run] = Field(min_length=1)


def read_recorded(file: BinaryIO, source: str) -> tuple[Rows, list[str]]:
    """A history's runs follow each other. Those of a comparison or a search repeat one traffic."""
    result, notes = _read(file, source), []
    runs = result.runs
    if result.kind != "history" and len(runs) > 1:
        runs = [max(runs, key=lambda run: len(run.requests))]
        notes.append(f"Of its {len(result.runs)} runs, this is {runs[0].name}.")
    placed = [
        (each, run.started.timestamp() - runs[0].started.timestamp() + each.planned_s)
        for run in runs
        for each in sorted([*run.requests, *run.unscored], key=lambda each: each.planned_s)
    ]
    is_callers, left_out = find_callers([each.id for each, _ in placed])
    placed = [*compress(placed, is_callers)]
    spoken = [(each, at_s) for each, at_s in placed if each.speaks and each.num_chars]
    notes += left_out + note_left_out(len(placed), len(spoken), source)
    return Rows.of_requests(*zip(*spoken, strict=True)), notes


def _read(file: BinaryIO, source: str) -> _Result:
    try:
        with zipfile.ZipFile(file) as archive:
            names = (n for n in archive.namelist() if n.rpartition("/")[2] == "result.json")
            member = archive.getinfo(min(names, key=len))
            if member.file_size > _MAX_JSON_BYTES:
                raise WorkbenchError(f"{source} unpacks to over {_MAX_JSON_BYTES >> 20:,} MiB.")
            return _Result.model_validate_json(archive.read(member))
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        raise WorkbenchError(
            f"{source} is not a whole .wbrun file with a run in it. "
            "If it is a spreadsheet, save it as CSV."
        ) from None
