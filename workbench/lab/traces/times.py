"""Reads a trace's times: seconds, epochs, times of day, or dates in the usual forms."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from itertools import product
from typing import Literal

import numpy as np

from workbench.lab.traces.numbers import is_number, read_numbers
from workbench.lab.traces.rows import Seconds
from workbench.lab.traces.table import Column

DateOrder = Literal["dmy", "mdy", "ymd"]
_DAY_S = 86_400
_ADVICE = "Give seconds, an epoch, or a date such as 2025-01-31 14:03:22."
_PER_SECOND = {"ms": 1e3, "millis": 1e3, "milliseconds": 1e3, "us": 1e6, "ns": 1e9}
_EPOCH_SIZES = (1e8, 1e11, 1e14, 1e17)  # from which a number is an epoch in s, ms, µs and ns
_YEAR_2200_S = 7.3e9
_SPREADSHEET_DAYS = (40_000, 55_000)  # 2009 to 2050
_CLOCK = re.compile(r"(?<!\d)(\d\d?):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?![\d:]|[.,]\d)")
_HALF_DAY = re.compile(r"\s*([ap])\.?\s?m\b\.?", re.IGNORECASE)
_ZONE = re.compile(r"\s*(?:Z|UTC|GMT)?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?:\s*UTC)?(?![\w:])", re.I)
_WEEKDAY = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|t)\b|\bat\b", re.I
)
_NAMED_MONTHS = [
    order.replace("b", month).replace("Y", year)
    for order, month, year in product(("%d %b %Y", "%b %d %Y", "%Y %b %d"), "bB", "Yy")
]


def read_times(
    column: Column, day: Column | None, order: DateOrder | None
) -> tuple[Seconds, list[str]]:
    """Seconds from the earliest, and notes. `day` is a column of dates beside the times of day."""
    if "" in column.cells:
        raise column.bad_cell("", _ADVICE)
    if is_number(column.cells[0]):
        return _from_numbers(column), []
    if re.fullmatch(r"\d\d:\d\d[.,]\d", column.cells[0]):
        raise column.bad(
            0, "A spreadsheet has dropped its hour. Format the column as yyyy-mm-dd hh:mm:ss.000."
        )
    if day and _CLOCK.match(column.cells[0]):
        joined = [f"{a} {b}" for a, b in zip(day.cells, column.cells, strict=True)]
        column = replace(column, title=f"{day.title} and {column.title}", cells=joined)
    return _from_dates(column, order)


def in_seconds(values: Seconds, unit: str) -> Seconds:
    return values / _PER_SECOND.get(unit, 1)


def _from_numbers(column: Column) -> Seconds:
    values = read_numbers(column, _ADVICE)
    if np.isnan(values).any():
        raise column.bad(int(np.isnan(values).argmax()), _ADVICE)
    usual = float(np.sort(values)[(len(values) - 1) // 2])
    size = int(np.searchsorted(_EPOCH_SIZES, usual, "right"))
    per_second = _PER_SECOND.get(column.unit, 1000.0 ** max(0, size - 1))
    is_epoch = usual / per_second >= _EPOCH_SIZES[0]
    is_odd = (np.abs(values / per_second) >= _EPOCH_SIZES[0]) != is_epoch
    if (is_odd := is_odd | (np.abs(values / per_second) > _YEAR_2200_S)).any():
        problem = "That is no time near the other rows'. Give them all in one unit."
        raise column.bad(int(is_odd.argmax()), problem)
    if is_epoch and all(re.fullmatch(r"\d[.,]?\d{0,6}E\+?\d+", c, re.I) for c in column.cells):
        raise column.bad(0, "A spreadsheet has rounded it. Format the column as a plain number.")
    low, high = _SPREADSHEET_DAYS
    if not column.unit and low < values.min() and values.max() < min(high, values.min() + 366):
        fine = next((c for c in column.cells if re.search(r"[.,]\d{5}", c)), None)
        if fine is not None:
            raise column.bad_cell(
                fine,
                "That may be a spreadsheet's count of days. Format the column as dates, "
                "or name it time_s if it is in seconds.",
            )
    return np.round((values - float(values.min())) / per_second, 6)


def _from_dates(column: Column, order: DateOrder | None) -> tuple[Seconds, list[str]]:
    """Each cell is a time of day and the text around it, which few rows differ in."""
    arounds: dict[tuple[str, str], int] = {}
    kinds, clocks, has_seconds, has_clock = [], [], False, False
    for cell in column.cells:
        before, *found = _CLOCK.split(cell, maxsplit=1)
        hours, minutes, seconds, after = found or ("0", "0", None, "")
        has_clock, has_seconds = has_clock or bool(found), has_seconds or bool(seconds)
        kinds.append(arounds.setdefault((before, after), len(arounds)))
        clocks.append(f"{hours} {minutes} {seconds or 0}")
    parts = np.array(" ".join(clocks).replace(",", ".").split(), float).reshape(-1, 3)
    kind, first_rows = np.array(kinds), np.unique(kinds, return_index=True)[1].tolist()

    halves, offsets_s, dates = zip(*(_around(*each) for each in arounds), strict=True)
    if len({offset_s is None for offset_s in offsets_s}) > 1:
        odd = [offset_s is None for offset_s in offsets_s].index(offsets_s[0] is not None)
        raise column.bad(first_rows[odd], "Give every row a time zone, or none.")
    half = np.array(halves)[kind]
    hour = np.where(half == "", parts[:, 0], parts[:, 0] % 12 + 12 * (half == "p"))
    if any(dates) and (hour > 24).any():
        raise column.bad(int((hour > 24).argmax()), _ADVICE)
    days = _days(column, dict(zip(dates[::-1], first_rows[::-1], strict=True)), order)
    starts_s = [
        (days[text] - days[dates[0]]) * _DAY_S - (offset_s or 0)
        for text, offset_s in zip(dates, offsets_s, strict=True)
    ]
    at_s = np.array(starts_s)[kind] + 3600 * hour + 60 * parts[:, 1] + parts[:, 2]
    notes = []
    if not any(dates) and (next_day := _after_midnight(at_s)).any():
        at_s += _DAY_S * next_day
        notes.append("Its times have no dates, and were taken to pass midnight.")
    if not has_seconds and len(np.unique(at_s)) < len(at_s):
        name, step_s = ("minute", 60) if has_clock else ("day", _DAY_S)
        at_s = _spread(at_s, step_s)
        notes.append(f"Its times have no seconds, so each {name}'s requests are spread evenly.")
    return np.round(at_s - at_s.min(), 6), notes


def _around(before: str, after: str) -> tuple[str, int | None, str]:
    """From the text around a time of day: "a" or "p", the zone's offset, and the date."""
    half, offset_s = "", None
    if found := _HALF_DAY.match(after):
        half, after = found[1].lower(), after[found.end() :]
    if (zone := _ZONE.match(after)) and zone[0].strip():
        offset_s = 3600 * int(zone[2] or 0) + 60 * int(zone[3] or 0)
        offset_s, after = -offset_s if zone[1] == "-" else offset_s, after[zone.end() :]
    return half, offset_s, _WEEKDAY.sub("", f"{before} {after}").strip(" ,:[]")


def _days(column: Column, first_rows: Mapping[str, int], order: DateOrder | None) -> dict[str, int]:
    """Each date's day number. One order of day and month must suit them all."""
    if [*first_rows] == [""]:
        return {"": 0}
    texts = sorted(first_rows, key=first_rows.__getitem__)
    readings: dict[str, dict[str, int]] = {
        name: {} for name in ([order] if order else _orders(texts))
    }
    for text in texts:
        days = {name: _day(text, name) for name in readings}
        readings = {name: readings[name] for name, day in days.items() if day}
        if not readings:
            is_date = any(_day(text, name) for name in ("dmy", "mdy"))
            other = "Its day and month are in another order than expected."
            raise column.bad(first_rows[text], other if is_date else _ADVICE)
        for name, reading in readings.items():
            reading[text] = days[name]
    for text in texts:
        if len({reading[text] - reading[texts[0]] for reading in readings.values()}) > 1:
            raise column.bad(
                first_rows[text],
                "The order of its day and month is unclear. "
                f"Give --date-order (date_order) as {' or '.join(readings)}.",
            )
    return next(iter(readings.values()))


def _orders(texts: list[str]) -> list[str]:
    if all("." in text for text in texts):
        return ["dmy"]
    return ["dmy", "mdy", "ymd"] if all("-" in text for text in texts) else ["dmy", "mdy"]


def _day(text: str, order: str) -> int:
    """Its day number, or 0 if it is no date. `order` is for three numbers that do not show it."""
    words = re.findall(r"\d+|[A-Za-z]+", text)
    if len(words) == 3 and all(map(str.isdecimal, words)):
        named = dict(zip("ymd" if len(words[0]) == 4 else order, words, strict=True))
        with suppress(ValueError, OverflowError):
            year = int(named["y"]) + (2000 if len(named["y"]) <= 2 else 0)
            return date(year, int(named["m"]), int(named["d"])).toordinal()
    for form in _NAMED_MONTHS:
        with suppress(ValueError):
            return datetime.strptime(" ".join(words), form).toordinal()
    return 0


def _after_midnight(at_s: Seconds) -> np.ndarray:
    """Rows early in the day, if the file starts late and has nothing for half a day between."""
    ranked_s = np.sort(at_s)
    gaps_s = np.diff(ranked_s, append=ranked_s[-1])
    last_early_s = ranked_s[gaps_s.argmax()]
    is_split = gaps_s.max() > _DAY_S / 2 and at_s[0] > last_early_s and ranked_s[-1] < _DAY_S
    return np.asarray((at_s <= last_early_s) & is_split)


def _spread(at_s: Seconds, step_s: float) -> Seconds:
    order = np.argsort(at_s, kind="stable")
    _, first, group, size = np.unique(at_s[order], True, True, True)
    spread_s = at_s.copy()
    spread_s[order] += step_s * (np.arange(len(at_s)) - first[group]) / size[group]
    return spread_s
