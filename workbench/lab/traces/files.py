"""Reads a trace from a file of any of its kinds, which its content tells apart."""

import io
from dataclasses import replace
from typing import get_args

import chardet

from workbench.errors import WorkbenchError, unknown_name
from workbench.files import as_path, reading
from workbench.lab.traces.log import read_log
from workbench.lab.traces.recorded import read_recorded
from workbench.lab.traces.times import DateOrder
from workbench.lab.traces.trace import Trace

MAX_BYTES = 512 << 20
_ZIP = b"PK\x03\x04"


def read_trace(given: object, date_order: DateOrder | None) -> Trace:
    """The trace is named without its folder, since people share runs."""
    if date_order not in (None, *get_args(DateOrder)):
        raise unknown_name("date order", str(date_order), get_args(DateOrder))
    path = as_path(given, "The trace")
    source = repr(str(path))
    with reading(path) as file:
        data = b"" if (is_large := path.stat().st_size > MAX_BYTES) else file.read(MAX_BYTES + 1)
    if is_large or len(data) > MAX_BYTES:  # a pipe has no size
        raise WorkbenchError(f"{source} has over {MAX_BYTES >> 20} MiB. Give a part of it.")
    if data.startswith(_ZIP):
        rows, notes = read_recorded(io.BytesIO(data), source)
    else:
        rows, notes = read_log(_decode(data, source), source, date_order)
    trace = Trace.of(rows, path.name.encode(errors="replace").decode(), tuple(notes))
    return replace(trace, has_one_model=len(set(rows.columns.get("model", ()))) == 1)


def _decode(data: bytes, source: str) -> str:
    """All of it is looked at, since a log's first accent may be in its last row."""
    era, size = chardet.EncodingEra.MODERN_WEB, len(data) or 1
    if not (encoding := chardet.detect(data, encoding_era=era, max_bytes=size)["encoding"]):
        raise WorkbenchError(f"{source} is a binary file. Give a CSV, JSON Lines or .wbrun file.")
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read().rstrip("\0\x1a")
