"""Reads the times that people give for a history."""

import math
import re
from datetime import date, datetime, time, timedelta

from workbench.errors import WorkbenchError

When = datetime | timedelta | float | str | None
_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|m|min|h|d)(?: ago)?")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(:\d\d(?:\.\d+)?)?")
_UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_LATEST = 1e11  # in the year 5138


def to_epoch(given: When, now: float) -> float | None:
    """Seconds since 1970. A time with no zone is local, and one with no date is the latest such."""
    if given is None:
        return None
    try:
        found = _read(given, now)
    except (ValueError, OverflowError, OSError):
        found = math.nan
    if not abs(found) < _LATEST:
        raise WorkbenchError(
            f"Bad time {repr(given)[:60]}. Give a clock time such as 14:03, a date and a time "
            "such as '2025-06-30 14:03', an age such as 10m or 2h, or seconds since 1970."
        )
    return found


def to_window(since: When, until: When, now: float) -> tuple[float, float]:
    """Its start and end. It may end at a clock time that is still to come today."""
    start, end = to_epoch(since, now), to_epoch(until, now)
    start, end = -math.inf if start is None else start, math.inf if end is None else end
    if start > end and isinstance(until, str) and _CLOCK.fullmatch(until.strip()):
        coming = datetime.fromtimestamp(end) + timedelta(days=1)
        end = coming.timestamp() if coming.date() == date.fromtimestamp(now) else end
    if start > end:
        raise WorkbenchError("That window ends before it starts. Give the earlier time first.")
    return start, end


def _read(given: object, now: float) -> float:
    if isinstance(given, datetime):
        return given.timestamp()
    if isinstance(given, timedelta):
        return now - abs(given.total_seconds())
    if isinstance(given, int | float) and not isinstance(given, bool):
        return float(given)
    if not isinstance(given, str):
        return math.nan
    text = given.strip()
    if age := _AGE.fullmatch(text.lower()):
        return now - float(age[1]) * _UNITS_S[age[2]]
    if clock := _CLOCK.fullmatch(text):
        of_day = time.fromisoformat(f"{clock[1]:0>2}:{clock[2]}{clock[3] or ''}")
        today = datetime.combine(datetime.fromtimestamp(now), of_day)
        return (today if today.timestamp() <= now else today - timedelta(days=1)).timestamp()
    if re.fullmatch(r"\d{9,11}(\.\d+)?", text):
        return float(text)
    return datetime.fromisoformat(text).timestamp()


def to_span(given: str | None, now: float) -> tuple[float, float]:
    """What a moment means: the whole minute if it has no seconds, and else 5 s on each side."""
    if (at := to_epoch(given, now)) is None:
        return -math.inf, math.inf
    clock = _CLOCK.search(str(given))
    return (at, at + 60) if clock and not clock[3] else (at - 5, at + 5)
