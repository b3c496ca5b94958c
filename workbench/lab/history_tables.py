"""The verdict, table and findings of a stretch of real traffic."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from workbench.defaults import TARGET_S
from workbench.lab.formatting import clock_time, counted, duration
from workbench.lab.run import Run
from workbench.lab.scoring import percentiles
from workbench.lab.why.explanation import explain


def count_trouble(runs: Sequence[Run]) -> dict[str, int]:
    """Each request counts once, under the worst that happened to it."""
    scored = [each for run in runs for each in run.requests]
    heard = [each for each in scored if not each.is_failed]
    others = [each for run in runs for each in run.unscored]
    return {
        "requests": len(scored) + len(others),
        "late": sum(each.is_smooth and each.first_audio_s > TARGET_S for each in heard),
        "stuttered": sum(not each.is_smooth for each in heard),
        "failed": len(scored) - len(heard) + sum(each.outcome == "failed" for each in others),
    }


def verdict(runs: Sequence[Run]) -> str:
    if not runs:
        return "No request was recorded in that time."
    counts = count_trouble(runs)
    start = min(run.epoch + each.planned_s for run in runs for each in run.everyone)
    end = max(run.epoch + each.ended_s for run in runs for each in run.everyone)
    first, last = clock_time(start), clock_time(end)
    zone = datetime.fromtimestamp(end).astimezone().tzname()
    span = f"from {first} to {last.removeprefix(first[:11])} {zone}"
    waits_s = [each.first_audio_s for run in runs for each in run.requests if not each.is_failed]
    p95 = f"p95 first audio {duration(percentiles(waits_s)['p95'])}, " if waits_s else ""
    trouble = ", ".join(f"{counts[name]} {name}" for name in ("late", "stuttered", "failed"))
    return f"{counted(counts['requests'], 'request')} {span}: {p95}{trouble}."


def findings(runs: Sequence[Run]) -> Iterator[str]:
    waited = [(each.waited_s, run, each) for run in runs for each in run.requests]
    if waited:
        _, run, worst = max(waited, key=lambda found: found[0])
        yield f"The longest wait was that of {worst.id}. {explain(run, worst).summary}"
    if count := sum(len(run.unscored) for run in runs):
        yield (
            f"The table leaves out {counted(count, 'request')}: those that were still running, "
            "had no listener, or were dropped before their audio was due."
        )
    if count := sum(not run.has_steps_of(each) for run in runs for each in run.everyone):
        yield f"The steps of {counted(count, 'request')} are not here, nor in the graphs."
