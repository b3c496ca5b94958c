"""What the lab hands back: its runs, and what they come to."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, ClassVar

from workbench.defaults import DEFAULT_WHISPER, TARGET_S
from workbench.files import as_path
from workbench.lab import tables
from workbench.lab.control import Control, OnProgress
from workbench.lab.listening import check_runs
from workbench.lab.run import Run
from workbench.lab.tables import Table, duration, share
from workbench.lab.words import counted

if TYPE_CHECKING:
    import pandas
    import plotly.graph_objects as go

SMOOTH_SHARE = 0.99
_WIDE_GAP = 1.1


@dataclass(repr=False)
class Result(ABC):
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
    def verdict(self) -> str: ...

    @property
    def table(self) -> Table:
        return tables.side_by_side(self.runs)

    @property
    def _ending(self) -> dict[str, Any]:
        return {"is_cancelled": self.is_cancelled, "problem": self.problem or None}

    @property
    def notable(self) -> list[Run]:
        """The runs that are worth hearing and replaying."""
        return self.runs

    @property
    def findings(self) -> list[str]:
        if not self.runs:
            return []
        lines = [f"It stopped early. {self.problem}"] if self.problem else []
        lines.append(f"Load: {self.notable[0].load.describe()}.")
        for describe in (lambda run: [f"{tables.conditions(run)}."], tables.remarks):
            said = [[*describe(run)] for run in self.notable]
            if all(each == said[0] for each in said):
                lines += said[0]
            else:
                pairs = zip(self.notable, said, strict=True)
                lines += [f"{run.name}: {line}" for run, each in pairs for line in each]
        return lines

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each scored request of each run. A time that never came is infinite."""
        from workbench.lab.display import to_dataframe

        return to_dataframe(self)

    def plot(self) -> "go.Figure":
        """First audio against load for a capacity, and otherwise each listener's wait."""
        from workbench.lab.display import to_figure

        return to_figure(self)

    def _ipython_display_(self) -> None:
        from workbench.lab.display import show

        show(self)

    def _repr_html_(self) -> str:
        from workbench.lab.display import to_table

        return to_table(self)

    def check_listening(
        self,
        model: str | os.PathLike[str] = DEFAULT_WHISPER,
        *,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Have Whisper transcribe the audio. The figures then have a `word_error_rate`."""
        check_runs(self.notable, os.fspath(model), Control(progress, cancel))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> list[Path]:
        """In the format that the name's ending gives. Audio is a file for each run."""
        from workbench.lab.saving import save

        return save(self, as_path(path, "The path"), overwrite)

    @staticmethod
    def open(path: str | os.PathLike[str]) -> "Result":
        """From a `.wbrun` file. No model is loaded."""
        from workbench.lab.archive import open_file

        return open_file(as_path(path, "The path"))


@dataclass(repr=False)
class Bench(Result):
    kind = "bench"

    @property
    def figures(self) -> dict[str, Any]:
        return self.runs[0].figures

    @property
    def verdict(self) -> str:
        f = self.figures
        if not f["requests"]:
            return "It was cancelled before any request had ended."
        gist = f"{f['x_realtime']:.1f}× real time, {_gist(self.runs[0])}."
        if self.is_cancelled:
            return f"It was cancelled with {f['unfinished']} unfinished. Without those: {gist}"
        return gist


@dataclass(repr=False)
class Comparison(Result):
    kind = "compare"

    @property
    def figures(self) -> dict[str, Any]:
        return {"runs": [run.figures for run in self.runs], **self._ending}

    @property
    def verdict(self) -> str:
        if self.is_cancelled:
            return "It was cancelled before every run had ended."
        return " ".join(f"{run.name}: {_gist(run)}." for run in self.runs)


@dataclass(repr=False)
class Capacity(Result):
    """Its runs are the trials, from the lightest load. The first has one request at a time."""

    kind = "capacity"
    target_s: float = TARGET_S
    profile: str | None = None  # the best that tuning found
    untuned_rate: float | None = None

    def passes(self, run: Run) -> bool:
        return meets(run, self.target_s)

    @property
    def best(self) -> Run | None:
        return next((run for run in self.runs[::-1] if run.load.rate and self.passes(run)), None)

    @property
    def rate(self) -> float:
        return (self.best and self.best.load.rate) or 0.0

    @property
    def limit(self) -> Run | None:
        """The lightest load above the capacity, or else requests alone if they miss the target."""
        misses = [run for run in self.runs if not self.passes(run)]
        above = [run for run in misses if (run.load.rate or 0) > self.rate]
        return next(iter(above if self.best else above or misses), None)

    @property
    def notable(self) -> list[Run]:
        return [run for run in (self.best, self.limit) if run] or self.runs

    @property
    def bottleneck(self) -> str | None:
        """Where the limit is: memory if requests waited for it, else the phase with most time."""
        run = self.limit or self.best
        if not (run and (phases := run.figures["phases"])):
            return None
        if run.figures["waited_for_memory"] > 0.05 * len(run.requests):
            return "memory"
        return str(max(phases, key=lambda phase: phases[phase]["total_s"]))

    @property
    def figures(self) -> dict[str, Any]:
        best = self.best
        return {
            "capacity_per_s": self.rate,
            "listeners": self.rate * best.figures["mean_heard_s"] if best else 0.0,
            "target_s": self.target_s,
            "missed_per_s": self.limit and self.limit.load.rate,
            "bottleneck": self.bottleneck,
            "word_error_rate": best.figures["word_error_rate"] if best else None,
            "profile": self.profile,
            "untuned_per_s": self.untuned_rate,
            **self._ending,
            "curve": [
                {
                    "rate": run.load.rate,
                    "meets_target": self.passes(run),
                    "served_well": run.served_well(self.target_s),
                    **run.figures,
                }
                for run in self.runs
            ],
        }

    @property
    def _is_close(self) -> bool:
        return bool(self.limit and (self.limit.load.rate or 0) <= _WIDE_GAP * self.rate)

    @property
    def verdict(self) -> str:
        target = f"p95 first audio within {duration(self.target_s)} and 99% of streams smooth"
        if not self.best:
            cause = "It was cancelled before any" if self.is_cancelled else "No"
            return f"{cause} rate of arrivals met the target: {target}."
        least = "" if self._is_close else "at least "
        listeners = round(self.figures["listeners"])
        crowd = f"about {counted(listeners, 'listener')}" if listeners else "less than one listener"
        return (
            f"It holds {least}{self.rate:.3g} requests a second, or {crowd} at once, with {target}."
        )

    @property
    def table(self) -> Table:
        return tables.by_load(self.runs, self.passes, self.target_s)

    @property
    def findings(self) -> list[str]:
        return [*self._explain(), *super().findings]

    def _explain(self) -> Iterator[str]:
        if self.is_cancelled and self.best:
            yield "The search was cancelled, so the capacity may be higher."
        if self.best and self.limit and not self._is_close:
            yield f"It misses at {self.limit.name}. More trials would narrow that gap."
        if self.best and _growth_s(self.best) > self.target_s / 4:
            yield "Waits were still growing, so this load may not last. Try longer trials."
        run = self.limit or self.best
        if run and not run.load.rate:
            yield "Even a request that is alone misses the target."
        elif run and not self.best and not self.is_cancelled and self.passes(self.runs[0]):
            yield f"Requests meet it alone, and miss it at {run.name}, the lightest load tried."
        if self.bottleneck == "memory":
            yield "The bottleneck is memory: requests waited for it. Raise the budget."
        elif run and self.bottleneck:
            part = run.figures["phases"][self.bottleneck]["share"]
            yield f"The bottleneck is the {self.bottleneck} phase, with {part:.0%} of the work."
        if self.untuned_rate is not None and self.rate > self.untuned_rate:
            yield f"That is with the tuned profile. Untuned, it held {self.untuned_rate:.3g}."
        elif self.untuned_rate is not None:
            yield "No other setting did clearly better, so the profile has the present ones."


def _growth_s(run: Run) -> float:
    """Of first audio, from the first third of a run to the last."""
    waits_s = [each.first_audio_s for each in run.requests] or [0.0]
    third = -(-len(waits_s) // 3)
    return median(waits_s[-third:]) - median(waits_s[:third])


def _gist(run: Run) -> str:
    first = duration(run.figures["first_audio_s"]["p95"])
    return f"p95 first audio {first}, {share(run.figures['smooth_share'])} smooth"


def p95(run: Run, figure: str) -> float:
    found = run.figures[figure]["p95"]
    return float("inf" if found is None else found)


def meets(run: Run, target_s: float) -> bool:
    return p95(run, "first_audio_s") <= target_s and run.figures["smooth_share"] >= SMOOTH_SHARE
