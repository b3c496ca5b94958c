"""Reads a log of requests, in CSV or JSON Lines, as a trace's rows."""

import ast
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench.errors import WorkbenchError
from workbench.lab.traces.numbers import MISSING, read_numbers
from workbench.lab.traces.rows import Rows, Seconds, find_callers, note_left_out, stand_in_chars
from workbench.lab.traces.table import TAG_PREFIX, Column, read_table
from workbench.lab.traces.times import DateOrder, in_seconds, read_times
from workbench.labels import MAX_PRIORITY, check_tags

MAX_CHARS = 100_000
_MAX_WAIT_S = 86_400
_HANG_UP_S = 1.0  # after its first audio, for a row that only says that it hung up
_FLAGS = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "0"], False
)
_NEXT_TAG = re.compile(r"[,;|&]\s*(?=[^,;|&=]+=)")
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+@-])")
_TAGS_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_T = TypeVar("_T")


def read_log(text: str, source: str, date_order: DateOrder | None) -> tuple[Rows, list[str]]:
    """Its rows, and notes on how it was read."""
    table = read_table(text, source)
    given = table.columns
    if is_export := "run" in given and ("planned" in given or given["time"].title == "planned_s"):
        given = _as_exported(given, source)
    at_s, notes = read_times(given["time"], given.get("date"), date_order)
    columns, is_spoken = _texts(given)
    for name in given.keys() & {"voice", "language", "model"}:
        columns[name] = _each(given[name], lambda cell: None if cell in MISSING else cell)
    if column := given.get("priority"):
        columns["priority"] = _whole_numbers(column, -MAX_PRIORITY, MAX_PRIORITY)
    if column := given.get("hangs_up_s"):
        columns["hangs_up_s"] = _hang_ups(column)
    elif column := given.get("outcome"):
        columns["hangs_up_s"] = _each(column, {"hung up": _HANG_UP_S}.get)
    if column := given.get("text_s"):
        columns["text_s"] = np.nan_to_num(_seconds(column))
    if column := given.get("realtime"):
        columns["realtime"] = _each(column, _is_true)
    if tags := _tags(given):
        columns["tags"] = tags
    if table.ignored and not is_export:
        notes.append(f"These columns are not used: {', '.join(table.ignored)[:200]}.")
    if column := given.get("speaks"):
        is_spoken &= _each(column, _is_true)
    if "chars" in columns and {"audio_s", "outcome"} <= given.keys():
        timed = columns["chars"], np.nan_to_num(_seconds(given["audio_s"])), given["outcome"].cells
        columns["chars"] = [*map(stand_in_chars, *timed)]
    left_out, count = list[str](), len(at_s)
    if column := given.get("id"):
        is_callers, left_out = find_callers(column.cells)
        is_spoken, count = is_spoken & is_callers, int(is_callers.sum())
    if left_out := left_out + note_left_out(count, int(is_spoken.sum()), source):
        at_s = at_s[is_spoken]
        columns = {name: np.asarray(cells, object)[is_spoken] for name, cells in columns.items()}
    return Rows.in_order(at_s, columns), notes + left_out


def _as_exported(given: dict[str, Column], source: str) -> dict[str, Column]:
    """The lab's own CSV. Only a history has clock times, and only its runs follow each other."""
    given = dict(given)
    if "planned" in given and not any(given["time"].cells):
        given["time"] = given["planned"]
    if given["time"].title == "planned_s" and len(set(given["run"].cells)) > 1:
        raise WorkbenchError(f"{source} has several runs. Keep one, or give the .wbrun file.")
    for name in given.keys() & {"text", "voice", "model"}:
        cells = _each(given[name], lambda cell: _FORMULA_GUARD.sub("", cell))
        given[name] = replace(given[name], cells=cells)
    return given


def _each(column: Column, read: Callable[[str], _T]) -> list[_T]:
    """Each different cell is read once, and the rows that have it share the result."""
    values = {}
    for cell in dict.fromkeys(column.cells):
        try:
            values[cell] = read(cell)
        except WorkbenchError as error:
            raise column.bad_cell(cell, str(error)) from None
    return [values[cell] for cell in column.cells]


def _texts(given: dict[str, Column]) -> tuple[dict[str, Any], NDArray[np.bool_]]:
    """Their columns, and which rows have anything to speak."""
    columns: dict[str, Any] = {}
    is_empty = np.ones(len(given["time"].cells), bool)
    if text := given.get("text"):
        lengths = np.fromiter(map(len, text.cells), int)
        _refuse(text, lengths > MAX_CHARS, f"A text may have {MAX_CHARS:,} characters.")
        columns["text"], is_empty = text.cells, lengths == 0
    if (chars := given.get("chars")) and is_empty.any():
        columns["chars"] = _whole_numbers(chars, 0, MAX_CHARS)
        is_empty &= columns["chars"] == 0
    return columns, ~is_empty


def _refuse(column: Column, is_bad: NDArray[np.bool_], problem: str) -> None:
    if is_bad.any():
        raise column.bad(int(is_bad.argmax()), problem)


def _whole_numbers(column: Column, low: int, high: int) -> NDArray[np.int64]:
    advice = f"Give a whole number from {low:,} to {high:,}."
    values = np.nan_to_num(read_numbers(column, advice, is_whole=True))
    _refuse(column, (values < low) | (values > high) | (values % 1 > 0), advice)
    return values.astype(np.int64)


def _seconds(column: Column) -> Seconds:
    advice = f"Give a number of seconds, from 0 to {_MAX_WAIT_S:,}."
    values = in_seconds(read_numbers(column, advice), column.unit)
    _refuse(column, (values < 0) | (values > _MAX_WAIT_S), advice)
    return values


def _hang_ups(column: Column) -> Sequence[float | None]:
    """Seconds, or yes and no. Under a title with no unit, 1 and 0 alone are yes and no."""
    said = {cell.lower() for cell in set(column.cells) - MISSING}
    is_timed = column.unit or "after" in column.title.lower()
    if said <= _FLAGS.keys() and not (is_timed and said <= {"0", "1"}):
        return _each(column, lambda cell: _HANG_UP_S if _FLAGS.get(cell.lower()) else None)
    return [None if seconds != seconds else seconds for seconds in _seconds(column).tolist()]


def _is_true(cell: str) -> bool:
    """An empty cell is true."""
    if cell not in MISSING and cell.lower() not in _FLAGS:
        raise WorkbenchError("Give true or false.")
    return _FLAGS.get(cell.lower(), True)


def _tags(given: dict[str, Column]) -> list[dict[str, str]]:
    """From a `tags` column, and from columns such as `tag.plan`."""

    def one(name: str) -> Callable[[str], dict[str, str]]:
        return lambda cell: check_tags({} if cell in MISSING else {name: cell})

    readers = {f: one(f.removeprefix(TAG_PREFIX)) for f in given if f.startswith(TAG_PREFIX)}
    readers |= {"tags": _parse_tags} if "tags" in given else {}
    if len(readers) < 2:
        return [tags for field, read in readers.items() for tags in _each(given[field], read)]

    @cache
    def merged(*cells: str) -> dict[str, str]:
        parts = (read(cell) for read, cell in zip(readers.values(), cells, strict=True))
        return check_tags({name: value for part in parts for name, value in part.items()})

    rows: list[dict[str, str]] = []
    try:
        for cells in zip(*(given[field].cells for field in readers), strict=True):
            rows.append(merged(*cells))
    except WorkbenchError as error:
        raise given[next(iter(readers))].bad(len(rows), str(error)) from None
    return rows


def _parse_tags(cell: str) -> dict[str, str]:
    """A JSON object or list, or `plan=paid, team=a`. A name alone has an empty value."""
    if cell in MISSING:
        return {}
    parts = _NEXT_TAG.split(cell) if "=" in cell else re.split(r"[,;|]", cell)
    if cell.startswith(("{", "[")):
        try:
            if cell[1:2] == "'":  # as pandas writes a dict or a list
                cell = json.dumps(ast.literal_eval(cell))
            parts = _TAGS_DECODER.decode(cell)
        except (ValueError, RecursionError, SyntaxError, TypeError, MemoryError):
            raise WorkbenchError('Give tags as plan=paid, or as {"plan": "paid"}.') from None
    if isinstance(parts, dict):
        kept = ((name, value) for name, value in parts.items() if value is not None)
        return check_tags({n: v if isinstance(v, str) else json.dumps(v) for n, v in kept})
    pairs = (str(part).partition("=") for part in parts if part)
    return check_tags({name.strip(): value.strip() for name, _, value in pairs})
