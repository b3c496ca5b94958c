"""What the lab's commands share at the terminal: progress, Ctrl-C, printing and saving."""

import json
import math
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from workbench.cli.lab_options import OutputOptions
from workbench.cli.stopping import carry_on
from workbench.cli.tables import print_table, printable
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.lab.results import CapacityResult, Result

_CURVE_WIDTH = 44


def check_outputs(output: OutputOptions, has_profile: bool = False) -> None:
    from workbench.lab.saving import PROFILE_SUFFIXES, check_output, no_profile
    from workbench.lab.transcription import check_installed

    for path in output.outputs or ():
        check_output(path, output.force)
        if path.suffix.lower() in PROFILE_SUFFIXES and not has_profile:
            raise no_profile()
    if output.listen:
        check_installed()


def refuse_audio(output: OutputOptions) -> None:
    """Raise for an option that needs sound, before a simulated run that would make none."""
    from workbench.audio.files import AUDIO_SUFFIXES
    from workbench.lab.saving import no_audio

    if output.listen:
        raise no_audio("--listen")
    for path in output.outputs or ():
        if path.suffix.lower() in AUDIO_SUFFIXES:
            raise no_audio(repr(str(path)))


@contextmanager
def progress_bar() -> Iterator[dict[str, Any]]:
    """Yields the lab's `progress` and `cancel` arguments. Ctrl-C cancels, and a second exits."""
    console, cancel, logged_tenth = Console(stderr=True), threading.Event(), -1
    columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False))

    def interrupt(*_: object) -> None:
        cancel.set()
        restore()

    def restore() -> None:
        for stop, handler in before.items():
            signal.signal(stop, handler)

    def show(share: float, note: str) -> None:
        nonlocal logged_tenth
        bar.update(task, completed=share, description=printable(note))
        if not console.is_terminal and int(10 * share) > logged_tenth:  # a log gets each tenth
            logged_tenth = int(10 * share)
            print(f"{share:4.0%} {printable(note)}", file=sys.stderr, flush=True)

    before = {stop: signal.signal(stop, interrupt) for stop in (signal.SIGINT, signal.SIGTERM)}
    quiet = not console.is_terminal
    try:
        with Progress(
            *columns, console=console, transient=True, refresh_per_second=2, disable=quiet
        ) as bar:
            task = bar.add_task("", total=1)
            yield {"progress": show, "cancel": cancel}
    finally:
        restore()


def save_and_print(result: "Result", output: OutputOptions, is_new: bool = True) -> None:
    """Does all that it can before it raises. `is_new` is false for a result read from a file."""
    from workbench.lab.saving import PROFILE_SUFFIXES

    problems, written, is_cancelled = [], [], False
    if output.listen and not (result.is_cancelled and is_new):
        try:
            with progress_bar() as hooks:
                result.check_listening(output.whisper_model, **hooks)
            is_cancelled = hooks["cancel"].is_set()
        except KeyboardInterrupt:
            carry_on()
            is_cancelled = True
        except WorkbenchError as error:
            problems.append(str(error))
    for path in output.outputs or ():
        try:
            written += result.save(path, overwrite=output.force)
        except WorkbenchError as error:
            if not (result.is_cancelled and path.suffix.lower() in PROFILE_SUFFIXES):
                problems.append(str(error))
    if output.as_json:
        print(json.dumps(result.figures, indent=2))
    else:
        _print(result)
    for path in written:
        print(f"Wrote {path}.", file=sys.stderr)
    if is_new:
        problems, is_cancelled = [*problems, result.problem], is_cancelled or result.is_cancelled
    if any(problems):
        raise WorkbenchError(printable(" ".join(filter(None, problems))))
    if is_cancelled:
        raise typer.Exit(128 + signal.SIGINT)


def _print(result: "Result") -> None:
    from workbench.lab.results import CapacityResult

    print(f"{printable(result.verdict)}\n")
    print_table(*result.table)
    if isinstance(result, CapacityResult) and len(result.runs) > 1:
        print("", *_draw_curve(result), sep="\n")
    print("", *map(printable, result.findings), sep="\n")


def _draw_curve(result: "CapacityResult") -> Iterator[str]:
    from workbench.lab.capacity_trials import p95
    from workbench.lab.formatting import duration, times

    def bar_length(seconds: float) -> int:
        """A bar's length, on a scale from a thirtieth of the target to thirty times it."""
        decades = math.log10(max(seconds, 1e-6) / result.target_s)
        return round(_CURVE_WIDTH * min(1, max(0.03, 0.5 + decades / 3)))

    basis = f"Simulated ({result.basis}): " if result.is_simulated else ""
    yield f"{basis}p95 first audio against load, on a log scale. | is {duration(result.target_s)}."
    middle = bar_length(result.target_s)
    for run in result.runs:
        bar = ("█" * bar_length(p95(run, "first_audio_s"))).ljust(_CURVE_WIDTH)
        label = f"{rate:g}/s" if (rate := run.load.offered_rate) else "alone"
        label = f"{times(run.load.multiple)}×" if run.load.replayed else label
        yield f"{label:>9} {bar[:middle]}|{bar[middle:]}".rstrip()
