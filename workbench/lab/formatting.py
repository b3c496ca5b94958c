"""Formats the lab's durations, percentages and counts."""

from datetime import datetime


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "never"
    if seconds < 0.9995:
        return f"{seconds * 1000:.{1 if 0 < seconds < 0.01 else 0}f} ms"
    return f"{seconds:.2f} s"


def percent(share: float) -> str:
    """Never rounded up, so that a miss does not read as 99% or 100%."""
    return f"{int(1000 * share + 1e-6) / 10:g}%"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def time_span(seconds: float) -> str:
    """A time that may be as long as days."""
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def clock_time(epoch: float) -> str:
    """The date and the time, in the local zone."""
    return datetime.fromtimestamp(epoch).isoformat(" ", "seconds")


def times(multiple: float) -> str:
    return f"{float(f'{multiple:.3g}'):,.10g}"
