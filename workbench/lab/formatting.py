"""Formats the lab's durations, percentages and counts."""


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
