"""`workbench check`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from workbench.cli import options
from workbench.cli.tables import printable
from workbench.clock import clock
from workbench.defaults import CHECK_MINUTES, DEFAULT_WHISPER


def check(
    model: Annotated[
        str | None, Argument(help="A model to verify. Its weights must be on this machine.")
    ] = None,
    device: options.RealDevice = None,
    dtype: options.Dtype = None,
    voices_dir: options.VoicesDir = None,
    whisper_model: Annotated[str, Option(help="Whisper's hub id or folder.")] = DEFAULT_WHISPER,
    minutes: Annotated[
        float, Option(min=1, max=600, help="The time limit. What does not fit in it is skipped.")
    ] = CHECK_MINUTES,
    as_json: options.Json = False,
) -> None:
    """Prove the engine on this machine: parity with the CPU, speed and memory. It needs no network.

    It prints a report to paste into a bug, and exits with 1 if a check fails.
    """
    start_s = clock()
    from workbench.check.markdown import to_markdown, without_private
    from workbench.check.run import run_check

    def progress(note: str) -> None:
        print(f"{clock() - start_s:4.0f} s  {printable(note)}", file=sys.stderr, flush=True)

    report = run_check(
        model,
        device=device,
        dtype=dtype,
        voices_dir=voices_dir,
        whisper=whisper_model,
        time_s=60 * minutes - (clock() - start_s),
        progress=progress,
    )
    report = without_private(report)
    print(report.model_dump_json(indent=2) if as_json else to_markdown(report))
    if report.failed:
        raise typer.Exit(1)
