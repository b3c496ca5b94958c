"""Reads a column of numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

import numpy as np

from workbench.lab.traces.rows import Seconds
from workbench.lab.traces.table import Column

MISSING = frozenset(["", *"- null NULL None none nan NaN NA N/A n/a #N/A \\N".split()])
_SPACES = " \u00a0\u202f'’"  # which only ever group digits


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+"
    return re.compile(rf"[+−-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", f",{_SPACES}"),
    ",": str.maketrans(",−", ".-", f".{_SPACES}"),
}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def read_numbers(column: Column, advice: str, is_whole: bool = False) -> Seconds:
    """NaN where a cell is empty. One decimal mark must suit the whole column."""
    cells = [cell for cell in column.cells if cell not in MISSING]
    marks = [mark for mark, pattern in _NUMBER.items() if all(map(pattern.fullmatch, cells))]
    if not marks:
        misfits = (_first_misfit(column, pattern) for pattern in _NUMBER.values())
        index = max(misfits)
        is_mixed = is_number(column.cells[index])
        raise column.bad(index, "Earlier rows have another decimal mark." if is_mixed else advice)
    readings = {mark: _read(column.cells, mark) for mark in marks}
    whole = {mark: read for mark, read in readings.items() if not (read % 1 > 0).any()}
    readings = whole if is_whole and whole else readings
    values, *others = readings.values()
    if others and len(differing := np.flatnonzero(np.abs(values - others[0]) > 0)):
        usual = "," if column.separator == ";" else "."
        if usual not in column.cells[differing[0]]:
            problem = "That may be a decimal or thousands. Save it with no thousands separator."
            raise column.bad(int(differing[0]), problem)
        values = readings[usual]
    return values


def _first_misfit(column: Column, pattern: re.Pattern[str]) -> int:
    cells = enumerate(column.cells)
    return next(n for n, cell in cells if cell not in MISSING and not pattern.fullmatch(cell))


def _read(cells: Iterable[str], mark: str) -> Seconds:
    plain = "\n".join("nan" if cell in MISSING else cell for cell in cells)
    values = np.array(plain.translate(_TO_PLAIN[mark]).split("\n"), float)
    return np.clip(values, -1e300, 1e300)  # so that no arithmetic overflows
