"""Figures for autoregressive models. A frame counts as a token."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.device import describe
from benchmarks.harness import Figures
from workbench.scheduler.records import Record, StepRecord
from workbench.scheduler.work import Phase


class Timed(NamedTuple):
    """One request, in seconds from the start of the round."""

    arrival_s: float  # as planned
    token_times_s: list[float]


def score(requests: Sequence[Timed], wall_s: float) -> Figures:
    gaps = np.concatenate([np.diff(times) for _, times in requests])
    tokens = sum(len(times) for _, times in requests)
    return {
        "tokens": tokens,
        "tokens_per_s": tokens / wall_s,
        "requests_per_s": len(requests) / wall_s,
        "first_token_p50_s": float(np.median([times[0] - at_s for at_s, times in requests])),
        "inter_token_p50_s": float(np.median(gaps)),
        "inter_token_p95_s": float(np.percentile(gaps, 95)),
    }


def token_times(records: Iterable[Record], start_s: float) -> dict[int, list[float]]:
    """By serial number."""
    times = defaultdict(list)
    for record in records:
        if isinstance(record, StepRecord) and record.phase is Phase.GENERATION:
            for row in record.rows:
                times[row.serial].append(record.end_s - start_s)
    return times


def report(rows: dict[str, Figures], device: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"machine": describe(device), **rows}, indent=2))
        return
    print(f"{describe(device):<44}tokens   a second  requests/s  first token  between, p50 / p95")
    for name, f in rows.items():
        print(
            f"{name:<44}{f['tokens']:6.0f}{f['tokens_per_s']:11.1f}{f['requests_per_s']:12.3f}"
            f"{f['first_token_p50_s']:11.2f} s{f['inter_token_p50_s'] * 1e3:10.0f} /"
            f"{f['inter_token_p95_s'] * 1e3:5.0f} ms"
        )
