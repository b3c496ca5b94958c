"""The `workbench` command. Heavy imports wait until a subcommand needs them."""

import io
import logging
import sys

import typer

from workbench.cli import lab, simulation, voices, why
from workbench.cli.check import check
from workbench.cli.convert import convert
from workbench.cli.family_options import WithFamilyOptions
from workbench.cli.models import models
from workbench.cli.plan import plan
from workbench.cli.replay import replay
from workbench.cli.say import say
from workbench.cli.serve import serve
from workbench.cli.stopping import stop_promptly
from workbench.errors import WorkbenchError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.callback(invoke_without_command=True)(serve)
app.command(cls=WithFamilyOptions)(say)
app.command()(models)
app.command()(plan)
app.command()(check)
app.command()(lab.bench)
app.command()(lab.capacity)
app.command()(lab.compare)
app.command()(simulation.calibrate)
app.command()(simulation.size)
app.command()(replay)
app.command()(why.why)
app.command()(why.history)
app.command()(convert)
app.add_typer(voices.app, name="voices")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every locale can write every letter
        is_ascii = sys.stdout.encoding == "ascii"
        sys.stdout.reconfigure(encoding="utf-8" if is_ascii else None, errors="backslashreplace")
    logging.basicConfig(format="workbench: warning: %(message)s")
    stop_promptly()
    try:
        app(prog_name="workbench")
    except WorkbenchError as error:
        print(f"workbench: {error}", file=sys.stderr)
        sys.exit(2)
