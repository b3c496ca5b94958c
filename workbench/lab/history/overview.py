"""A history's load, first audio and trouble over time, for the History tab's graphs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from workbench.lab.scoring import percentiles

OVERVIEW_COLUMNS = "session, at, has_listener, first_audio_s, audio_s, trouble"
_Row = tuple[int, float, bool, float | None, float, str]


def to_buckets(rows: Sequence[_Row], since: float, until: float, count: int) -> dict[str, Any]:
    """A request counts where it arrived. `listeners` is the mean number at once."""
    bucket_s = max(until - since, 0.001) / count
    buckets: list[list[_Row]] = [[] for _ in range(count)]
    playing_s = [0.0] * count
    for row in rows:
        _, at, has_listener, first_audio_s, audio_s, _ = row
        buckets[min(count - 1, int((at - since) / bucket_s))].append(row)
        if has_listener and first_audio_s is not None:
            start = (at + first_audio_s - since) / bucket_s
            end = min(count, start + audio_s / bucket_s)
            for index in range(int(start), min(count, int(end) + 1)):
                playing_s[index] += max(0.0, min(end, index + 1) - max(start, index))
    shown = [
        {"at": since + index * bucket_s, "listeners": playing_s[index], **_figures(own)}
        for index, own in enumerate(buckets)
    ]
    return {"since": since, "until": until, "bucket_s": bucket_s, "buckets": shown}


def _figures(rows: Sequence[_Row]) -> dict[str, Any]:
    first_s = percentiles(row[3] for row in rows if row[2] and row[3] is not None)
    troubles = Counter(row[5] for row in rows)
    return {
        "requests": len(rows),
        "first_audio_p50_s": first_s["p50"],
        "first_audio_p95_s": first_s["p95"],
        **{name: troubles[name] for name in ("late", "stuttered", "failed")},
    }
