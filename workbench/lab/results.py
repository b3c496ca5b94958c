"""The results of `bench`, `compare` and `capacity`: their runs, figures and verdicts."""

import json
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

from workbench.audio.files import AUDIO_SUFFIXES
from workbench.defaults import DEFAULT_WHISPER, TARGET_S
from workbench.files import as_path, reading
from workbench.lab import archive, exports, history_tables, report, saving, tables
from workbench.lab.capacity_trials import CapacityTrials, growth_s
from workbench.lab.formatting import counted, duration, percent, times
from workbench.lab.progress import OnProgress, ProgressTracker
from workbench.lab.run import Run
from workbench.lab.tables import ResultTable
from workbench.lab.transcription import check_runs
from workbench.lab.why.explanation import Explanation, explain, find_request
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S

if TYPE_CHECKING:
    import pandas
    import plotly.graph_objects as go

    from workbench.lab.why.what_if import WhatIf

_WIDE_GAP = 1.1


@dataclass(repr=False)
class Result(ABC):
    """What the lab measured. `verdict` is a sentence, and `findings` are the notes behind it."""

    kind: ClassVar[str]
    runs: list[Run]
    is_cancelled: bool = False
    problem: str = ""  # the error that stopped it, after some runs had ended

    def __repr__(self) -> str:
        return f"<Result of {self.kind}: {self.verdict}>"

    @property
    @abstractmethod
    def figures(self) -> dict[str, Any]:
        """What `--json` prints."""

    @property
    @abstractmethod
    def _verdict(self) -> str: ...

    @property
    def basis(self) -> str:
        """Whether its figures are "measured", "calibrated" or "estimated". A comparison can mix."""
        return " and ".join(dict.fromkeys(run.basis for run in self.runs)) or "measured"

    @property
    def is_simulated(self) -> bool:
        return any(run.simulated for run in self.runs)

    @property
    def verdict(self) -> str:
        devices = dict.fromkeys(run.simulated.label for run in self.runs if run.simulated)
        return f"Simulated ({'; '.join(devices)}). {self._verdict}" if devices else self._verdict

    @property
    def table(self) -> ResultTable:
        return tables.side_by_side(self.runs)

    @property
    def _ending(self) -> dict[str, Any]:
        return {
            "basis": self.basis,
            "is_simulated": self.is_simulated,
            "is_cancelled": self.is_cancelled,
            "problem": self.problem or None,
        }

    @property
    def notable(self) -> list[Run]:
        """The runs that are worth hearing and replaying."""
        return self.runs

    @property
    def findings(self) -> list[str]:
        if not self.runs:
            return []
        lines = [f"It stopped early. {self.problem}"] if self.problem else []
        return [*lines, f"Load: {self.notable[0].load.describe()}.", *self._run_notes()]

    def _run_notes(self) -> list[str]:
        lines: list[str] = []
        for describe in (lambda run: [f"{tables.describe_setup(run)}."], tables.caveats):
            said = [[*describe(run)] for run in self.notable]
            if said and all(each == said[0] for each in said):
                lines += said[0]
            else:
                pairs = zip(self.notable, said, strict=True)
                lines += [f"{run.name}: {line}" for run, each in pairs for line in each]
        return lines

    @property
    def _curve(self) -> dict[str, Any] | None:
        return None

    def view(self) -> dict[str, Any]:
        """The JSON that the Lab tab and the HTML report show."""
        return {
            "verdict": self.verdict,
            "basis": self.basis,
            "findings": self.findings,
            "table": self.table._asdict(),
            "curve": self._curve,
            "runs": [report.run_view(run) for run in self.notable],
            "smooth_underrun_s": SMOOTH_UNDERRUN_S,
        }

    def to_dataframe(self, table: str = "requests") -> "pandas.DataFrame":
        """A row for each of its "requests" or "steps", or for each reading of its "memory"."""
        from workbench.lab.dataframes import to_dataframe

        return to_dataframe(self.runs, table)

    def explain(self, request_id: str | int) -> Explanation:
        """Divide a request's wait and its gaps among causes. An int is its serial number.

        Raises `WorkbenchError` if it has no such request, or if the run is of another server.
        """
        return explain(*find_request(self.runs, request_id))

    def what_if(
        self, request_id: str | int, *, device: object = None, cancel: threading.Event | None = None
    ) -> "WhatIf":
        """Replay the minute around a request in simulation, under other settings.

        `device` is a simulated one. By default, step costs are fitted to the run's own steps, and
        it raises `WorkbenchError` if they are too few or its model is not in the catalog.
        """
        from workbench.lab.why.what_if import what_if

        return what_if(*find_request(self.runs, request_id), device, cancel)

    def plot(self) -> "go.Figure":
        """First audio against load for a capacity, and otherwise each listener's wait."""
        from workbench.lab.display import plot_capacity, plot_waits

        return plot_capacity(self.runs, **self._curve) if self._curve else plot_waits(self.runs)

    def _repr_html_(self) -> str:
        from workbench.lab.display import to_html_table

        return to_html_table(self.verdict, self.table, self.findings)

    def _ipython_display_(self) -> None:
        """The table and the figure are two outputs, since a notebook shows one kind from each."""
        from IPython.display import publish_display_data

        table = {"text/html": self._repr_html_(), "text/plain": repr(self)}
        publish_display_data(table)  # type: ignore[no-untyped-call]
        if any(run.requests for run in self.runs):
            self.plot().show()

    def check_listening(
        self,
        model: str | os.PathLike[str] = DEFAULT_WHISPER,
        *,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Have Whisper (a hub id or a folder) transcribe the audio, for a `word_error_rate`.

        Raises `WorkbenchError` if Whisper cannot load, or if the runs have no speech to check.
        """
        check_runs(self.notable, os.fspath(model), ProgressTracker(progress, cancel))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> list[Path]:
        """Write the format that the suffix names, and return the files: for audio, one a run.

        Raises `WorkbenchError` for an unknown suffix, or an existing file without `overwrite`.
        """
        saving.check_output(path := as_path(path, "The path"), overwrite)
        if path.suffix.lower() in AUDIO_SUFFIXES:
            return saving.save_worst_audio(self.notable, path, overwrite)
        return [saving.save_bytes(self._encode(path.name.lower()), path, overwrite)]

    def _encode(self, file_name: str) -> bytes:
        match file_name.split("."):
            case [*_, "wbrun"]:
                search = vars(self) if isinstance(self, CapacityResult) else None
                fields = {"format": archive.FORMAT, "kind": self.kind, "search": search}
                return archive.write(archive.StoredResult.model_validate(fields | vars(self)))
            case [*_, "html"]:
                return report.to_html(self.view())
            case [*_, "csv"]:
                return exports.to_csv(self.runs)
            case [_, *_, "trace", "json"]:
                return exports.to_trace(self.runs)
            case [*_, "json"]:
                return json.dumps(self.figures, indent=2).encode()
        if not (isinstance(self, CapacityResult) and self.profile):
            raise saving.no_profile()
        return self.profile.encode()

    @staticmethod
    def open(path: str | os.PathLike[str]) -> "Result":
        """Read a `.wbrun` file, with no model. Raises `WorkbenchError` if it is damaged."""
        with reading(path := as_path(path, "The path")) as file:
            return read_result(file, repr(str(path)))


@dataclass(repr=False)
class BenchResult(Result):
    kind = "bench"

    @property
    def figures(self) -> dict[str, Any]:
        return self.runs[0].figures

    @property
    def _verdict(self) -> str:
        f = self.figures
        if not f["requests"]:
            return "It was cancelled before any request had ended."
        summary = f"{f['x_realtime']:.1f}× real time, {_summary(self.runs[0])}."
        if self.is_cancelled:
            return f"It was cancelled with {f['unfinished']} unfinished. Without those: {summary}"
        return summary


@dataclass(repr=False)
class CompareResult(Result):
    kind = "compare"

    @property
    def figures(self) -> dict[str, Any]:
        return {"runs": [run.figures for run in self.runs], **self._ending}

    @property
    def _verdict(self) -> str:
        if self.is_cancelled:
            return "It was cancelled before every run had ended."
        return " ".join(f"{run.name}: {_summary(run)}." for run in self.runs)


@dataclass(repr=False)
class HistoryResult(Result):
    """Real traffic. It has a run for each start of the engine, and none if nothing came."""

    kind = "history"

    @property
    def figures(self) -> dict[str, Any]:
        runs = [run.figures for run in self.runs]
        return {**history_tables.count_trouble(self.runs), "runs": runs, **self._ending}

    @property
    def _verdict(self) -> str:
        return history_tables.verdict(self.runs)

    @property
    def findings(self) -> list[str]:
        cut = [self.problem] if self.problem else []
        return [*cut, *history_tables.findings(self.runs), *self._run_notes()]


@dataclass(repr=False)
class CapacityResult(CapacityTrials, Result):
    """`runs` are the trials, from the lightest load. The first has one request at a time."""

    kind = "capacity"
    target_s: float = TARGET_S
    profile: str | None = None  # the YAML of the best settings that tuning found
    untuned_rate: float | None = None
    rate_range: tuple[float, float] | None = None  # of an estimate: cautious, and hopeful

    @property
    def notable(self) -> list[Run]:
        return [run for run in (self.best, self.limit) if run] or self.runs

    @property
    def figures(self) -> dict[str, Any]:
        best = self.best
        return {
            "capacity_per_s": self.rate,
            "capacity_range_per_s": self.rate_range and [*self.rate_range],
            "multiple": self.multiple,
            "multiple_range": self.multiple_range,
            "listeners": self.rate * self.heard_s,
            "listeners_range": self.rate_range and [r * self.heard_s for r in self.rate_range],
            "target_s": self.target_s,
            "missed_per_s": self.limit.load.offered_rate if self.limit else None,
            "bottleneck": self.bottleneck,
            "word_error_rate": best.figures["word_error_rate"] if best else None,
            "profile": self.profile,
            "untuned_per_s": self.untuned_rate,
            **self._ending,
            "curve": [
                {
                    "rate": run.load.offered_rate,
                    "meets_target": self.passes(run),
                    "served_well": run.served_well(self.target_s),
                    **run.figures,
                }
                for run in self.runs
            ],
        }

    @property
    def _curve(self) -> dict[str, Any]:
        points = [
            {
                "rate": run.load.offered_rate or 0,
                "passes": self.passes(run),
                **run.figures["first_audio_s"],
            }
            for run in self.runs
        ]
        return {"points": points, "target_s": self.target_s, "rate_range": self.rate_range}

    @property
    def _is_close(self) -> bool:
        return bool(self.limit and (self.limit.load.offered_rate or 0) <= _WIDE_GAP * self.rate)

    @property
    def _verdict(self) -> str:
        target = f"p95 first audio within {duration(self.target_s)} and 99% of streams smooth"
        if not self.best:
            cause = "It was cancelled before any" if self.is_cancelled else "No"
            return f"{cause} rate of arrivals met the target: {target}.{self._range}"
        least = "" if self._is_close else "at least "
        listeners = round(self.figures["listeners"])
        crowd = f"about {counted(listeners, 'listener')}" if listeners else "less than one listener"
        least += f"{times(self.multiple)} times this traffic: " if self.multiple else ""
        return (
            f"It holds {least}{self.rate:.3g} requests a second, or {crowd} at once, with {target}."
        ) + self._range

    @property
    def _range(self) -> str:
        if self.rate_range is None:
            return ""
        (low, high), (few, many) = self.rate_range, self.figures["listeners_range"]
        crowd = f"{few:,.0f} to {many:,.0f} listeners"
        if ends := self.multiple_range:
            return f" The range is {times(ends[0])} to {times(ends[1])} times, or {crowd}."
        return f" The range is {low:.3g} to {high:.3g} a second, or {crowd}."

    @property
    def table(self) -> ResultTable:
        return tables.by_load(self.runs, self.passes, self.target_s)

    @property
    def findings(self) -> list[str]:
        return [*self._explain(), *super().findings]

    def _explain(self) -> Iterator[str]:
        if self.is_cancelled and self.best:
            yield "The search was cancelled, so the capacity may be higher."
        if self.best and self.limit and not self._is_close:
            yield f"It misses at {self.limit.name}. More trials would narrow that gap."
        if self.best and growth_s(self.best) > self.target_s / 4:
            yield "Waits were still growing, so this load may not last. Try longer trials."
        run = self.limit or self.best
        if run and not run.load.offered_rate:
            yield "Even a request that is alone misses the target."
        elif run and not self.best and not self.is_cancelled and self.passes(self.runs[0]):
            yield f"Requests meet it alone, and miss it at {run.name}, the lightest load tried."
        if self.bottleneck == "memory":
            advice = "Raise the budget, or a KV pool's max_running_requests."
            yield f"The bottleneck is memory: requests waited for it. {advice}"
        elif run and self.bottleneck:
            part = run.figures["phases"][self.bottleneck]["share"]
            yield f"The bottleneck is the {self.bottleneck} phase, with {part:.0%} of the work."
        if self.untuned_rate is not None and self.rate > self.untuned_rate:
            held = f"{self.untuned_rate:.3g} requests a second"
            yield f"That is with the tuned profile. Untuned, it held {held}."
        elif self.untuned_rate is not None:
            yield "No other setting did clearly better, so the profile has the present ones."


def read_result(file: BinaryIO, name: str, most_bytes: int = archive.MAX_UNPACKED_BYTES) -> Result:
    stored = archive.read(file, name, most_bytes)
    shared = stored.runs, stored.is_cancelled, stored.problem
    if stored.kind == "capacity" and stored.search:
        return CapacityResult(*shared, **dict(stored.search))
    if stored.kind == "history":
        return HistoryResult(*shared)
    return (BenchResult if stored.kind == "bench" else CompareResult)(*shared)


def _summary(run: Run) -> str:
    first = duration(run.figures["first_audio_s"]["p95"])
    if (ends := run.simulated) and ends.hopeful and ends.cautious:
        best, worst = (duration(end.first_audio_s["p95"]) for end in (ends.hopeful, ends.cautious))
        first += f" (from {best} to {worst})"
    return f"p95 first audio {first}, {percent(run.figures['smooth_share'])} smooth"
