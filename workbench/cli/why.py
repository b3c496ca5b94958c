"""`workbench why` and `workbench history`: questions about what a server has recorded."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

from typer import Argument, Option

import workbench
from workbench.cli import options
from workbench.cli.groups import with_groups
from workbench.cli.lab_options import OutputOptions
from workbench.cli.lab_output import check_outputs, save_and_print
from workbench.cli.tables import print_table, printable
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.lab.request_result import RequestResult
    from workbench.lab.run import Run

_LISTED = 5
_MINUTE_S = 60.0
_Folder = Annotated[
    Path | None,
    Option("--history-dir", help="The server's folder, if it is not the default one."),
]


def why(
    request_id: Annotated[str | None, Argument(help="From x-request-id, or the log.")] = None,
    *,
    at: Annotated[
        str | None, Option(help="A time such as 14:03. It explains who waited longest just then.")
    ] = None,
    file: Annotated[Path | None, Option(help="Read a .wbrun file, not the history.")] = None,
    folder: _Folder = None,
    what_if: Annotated[
        bool, Option(help="Replay that minute in simulation, to find what would have helped.")
    ] = True,
    device: Annotated[
        str | None, Option(help="Simulate this, such as sim:L4, and not the recorded hardware.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Explain why a recorded request was late, stuttered or failed."""
    from workbench.lab.formatting import clock_time
    from workbench.lab.why import what_if as replays
    from workbench.lab.why.explanation import explain

    if request_id is None and at is None:
        raise WorkbenchError("Give a request's id, or a time such as --at 14:03.")
    if file and folder:
        raise WorkbenchError("Give --file or --history-dir, not both.")
    (run, request), *others = _find(request_id, at, file, folder)
    found = explain(run, request)
    shown: dict[str, Any] = {**found.view(), "at": run.epoch + request.planned_s, "what_if": None}
    shown["others"] = [each.id for _, each in others]
    if not as_json:
        print(printable(f"{found.id}, {request.model}, at {clock_time(shown['at'])}"))
        print(printable(found.summary), end="\n\n")
        print_table(["Cause", "Time", ""], [[*row] for row in found.rows()])
        for other_run, each in others:
            print(printable(f"Also {each.id}: {explain(other_run, each).summary}"), flush=True)
    if what_if:
        try:
            answer = replays.what_if(run, request, device, None)
        except WorkbenchError as error:
            if device:
                raise
            answer = replays.WhatIf(f"It could not be replayed. {error}", run.basis)
        shown["what_if"] = answer.view()
        if not as_json:
            print(f"\n{printable(answer.summary)}", end="\n\n" if answer.trials else "\n")
            if answer.trials:
                print_table(*answer.table)
    if as_json:
        print(json.dumps(shown, indent=2))


def _find(
    request_id: str | None, at: str | None, file: Path | None, folder: Path | None
) -> list[tuple["Run", "RequestResult"]]:
    """The request that is asked about, and at a time the next worst too."""
    from workbench.lab.history.query import History
    from workbench.lab.history.times import to_span
    from workbench.lab.why.moments import worst_between

    if file:
        runs = workbench.Result.open(file).runs
        latest = max((run.epoch + r.ended_s for run in runs for r in run.everyone), default=0.0)
        since, until = to_span(at, latest)
    else:
        history = History.open(folder)
        since, until = to_span(at, history.now)
        latest_with = partial(history.find, since=at and since, until=at and until, limit=1)
        if request_id is None:
            runs = history.near(since, until, _MINUTE_S).runs
        # The header has the id percent-encoded.
        elif summaries := latest_with(request_id) or latest_with(unquote(request_id)):
            request_id = summaries[0].id
            runs = history.around(summaries[0], _MINUTE_S).runs
        else:
            runs = []
    return worst_between(runs, request_id, since, until)[:_LISTED]


@with_groups
def history(
    *,
    since: Annotated[str, Option(help="A time such as 14:00, or an age such as 10m.")] = "1h",
    until: Annotated[str | None, Option(help="Likewise. By default, the present.")] = None,
    folder: _Folder = None,
    output: OutputOptions,
) -> None:
    """Sum up a stretch of a server's recorded traffic, or save it to replay."""
    from workbench.lab.history.query import History

    check_outputs(output, has_profile=False)
    save_and_print(History.open(folder).result(since, until), output, is_new=False)
