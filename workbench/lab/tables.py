"""Tables and notes for runs, the same in a terminal, on the page and in a report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from workbench.lab.formatting import counted, duration, percent, times
from workbench.lab.load import Load
from workbench.lab.run import Run
from workbench.lab.scoring import listeners
from workbench.scheduler.work import Phase
from workbench.sizes import show

_TIMES = {
    "First audio": "first_audio_s",
    "First audible audio": "first_audible_s",
    "Underruns in a stream": "underrun_s",
    "All waiting": "wait_s",
}
SIMULATED_NOTES = {
    "calibrated": "Nothing was measured here: steps took the times of an earlier calibration.",
    "estimated": "Nothing was measured: step times are estimated from the card's data sheet.",
}


class ResultTable(NamedTuple):
    columns: list[str]
    rows: list[list[str]]


def side_by_side(runs: Sequence[Run]) -> ResultTable:
    columns = [dict(_cells(run.figures)) for run in runs]
    labels = dict.fromkeys(label for column in sorted(columns, key=len)[::-1] for label in column)
    rows = [[label, *(column.get(label, "–") for column in columns)] for label in labels]
    return ResultTable(["", *(run.name for run in runs)], rows)


def by_load(runs: Sequence[Run], passes: Callable[[Run], bool], target_s: float) -> ResultTable:
    columns = ["Load, a second", "First audio p50", "p95", "Smooth", "Served well", "Failed", ""]
    if runs and runs[0].load.trace:
        columns[0] = "Traffic, a second"
    if runs and runs[0].simulated:
        columns[-1] = runs[0].basis.title()
    rows = [
        [
            _offered(run.load),
            *(duration(run.figures["first_audio_s"][level]) for level in ("p50", "p95")),
            percent(run.figures["smooth_share"]),
            percent(run.served_well(target_s)),
            f"{run.figures['failed']} of {len(run.requests)}",
            "meets it" if passes(run) else "misses it",
        ]
        for run in runs
    ]
    return ResultTable(columns, rows)


def _offered(load: Load) -> str:
    if not (rate := load.offered_rate):
        return "alone"
    return f"{times(load.multiple)}×, {rate:.3g}" if load.replayed else f"{rate:.3g}"


def _cells(f: dict[str, Any]) -> Iterator[tuple[str, str]]:
    def spread(key: str) -> str:
        return " / ".join(map(duration, f[key].values()))

    if not f["requests"]:
        return
    if simulated := f["simulated"]:
        yield "Simulated, not measured", f"{simulated['device']}, {simulated['basis']}"
    yield "Requests, failed, hung up", f"{f['requests']}, {f['failed']}, {f['hung_up']}"
    for label, key in _TIMES.items():
        if f[key] and not (simulated and key == "first_audible_s"):  # it makes no sound
            yield f"{label}, p50 / p95 / p99", spread(key)
    yield "Smooth streams", f"{percent(f['smooth_share'])} ({counted(f['underruns'], 'underrun')})"
    for name, own in f["classes"].items():
        yield f"{name}: requests, failed", f"{own['requests']}, {own['failed']}"
        first = " / ".join(map(duration, own["first_audio_s"].values()))
        yield f"{name}: first audio, p50 / p95 / p99", first
        yield f"{name}: smooth streams", percent(own["smooth_share"])
    yield "× real time", f"{f['x_realtime']:.1f}"
    yield "Requests a second", f"{f['requests_per_s']:.3g}"
    if simulated and simulated["hopeful"] and simulated["cautious"]:
        yield from _range_cells([simulated["hopeful"], simulated["cautious"]])
    if f["inter_token_s"]["p50"] is not None:
        yield f"Inter-token latency ({f['token']}s), p50 / p95 / p99", spread("inter_token_s")
    for phase in Phase if f["phases"] else ():
        p = f["phases"][phase]
        yield f"{phase.title()} batch, mean / max", f"{p['mean_batch']:.1f} / {p['max_batch']}"
        step = f"{duration(p['mean_step_s'])}, {p['share']:.0%}"
        yield f"{phase.title()} step, share of work", step
    if (peak := f["peak_memory"]) and peak["bytes"]:
        kind = "GPU memory" if peak["kind"] == "gpu" else "process RAM"
        scope = ", all replicas" if f["settings"].get("replicas") else ""
        yield f"Peak {kind}{scope}", show(peak["bytes"])
    if f["word_error_rate"] is not None:
        yield "Word error rate", f"{f['word_error_rate']:.1%}"


def _range_cells(ends: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    rows = {
        "First audio p95": [duration(end["first_audio_s"]["p95"]) for end in ends],
        "Smooth streams": [percent(end["smooth_share"]) for end in ends],
        "× real time": [f"{end['x_realtime']:.1f}" for end in ends],
    }
    return ((f"{label}, hopeful to cautious", " to ".join(cells)) for label, cells in rows.items())


def caveats(run: Run) -> Iterator[str]:
    """The caveats that a reader needs before trusting a run's figures."""
    figures = run.figures
    if ages_s := run.unfinished_s:
        yield (
            "It was cancelled, and the figures leave out "
            f"{counted(len(ages_s), 'unfinished request')}, up to {duration(max(ages_s))} old."
        )
    yield from run.load.trace.notes if run.load.trace else ()
    if classes := figures["classes"]:
        yield f"By class: {'; '.join(map(_describe_class, classes, classes.values()))}."
    if unheard := len(run.requests) - len(listeners(run.requests)):
        yield f"The waits leave out {counted(unheard, 'request')} that nobody listened to."
    is_streamed = run.load.tokens_per_s or any(each.text_s for each in run.requests)
    if is_streamed and "url" in run.settings:
        yield "The route takes whole texts, so first audio includes the time to write all of each."
    if run.simulated:
        yield SIMULATED_NOTES[run.simulated.basis]
    if run.is_noise:
        yield "The weights are dummies: the times are real, and the audio is noise."
    if caveat := run.settings.get("dummy_caveat"):
        yield str(caveat)
    for error, count in figures["errors"].items():
        yield f"{count} failed: {error}"
    if not run.is_history and (count := figures.get("other_requests")):
        yield f"{counted(count, 'other request')} used the engine meanwhile."
    if count := figures.get("waited_for_memory"):
        yield f"{counted(count, 'request')} waited for memory."
    if heard := run.listening:
        errors = f"{counted(heard.errors, 'error')} in {counted(heard.words, 'word')}"
        clips = counted(len(heard.transcripts), "clip")
        yield f"{heard.model} heard {errors} of {clips}, or {heard.rate:.1%}."


def _describe_class(name: str, f: dict[str, Any]) -> str:
    first, smooth = duration(f["first_audio_s"]["p95"]), percent(f["smooth_share"])
    return f"{name} ({f['requests']}) had p95 first audio {first}, {smooth} smooth"


def describe_setup(run: Run) -> str:
    settings, hardware = run.settings, run.hardware
    if "url" in settings:
        return f"{settings['url']}, driven from {hardware.get('cpu')}"
    chosen = ", ".join(str(settings.get(key)) for key in ("model", "dtype", "policy"))
    if memory := settings.get("memory"):
        chosen += f", memory: {memory}"
    if replicas := settings.get("replicas"):
        chosen += f", replicas: {replicas}"
    if run.simulated:
        return f"{chosen}, on a simulated device ({run.simulated.label})"
    return f"{chosen}, on {hardware.get('gpu') or hardware.get('cpu')}"
