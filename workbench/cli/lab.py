"""`workbench bench`, `capacity` and `compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import workbench
from workbench.cli import options
from workbench.cli.groups import with_groups
from workbench.cli.lab_options import (
    SERVER_PANEL,
    Output,
    Pace,
    Server,
    Traffic,
    Url,
    open_target,
    refuse_given,
)
from workbench.cli.lab_output import attended, check_outputs, finish
from workbench.defaults import TARGET_S, TRIAL_S, TRIALS

_TUNED = Path("tuned.yaml")
_TARGET_MS = round(1000 * TARGET_S)


@with_groups
def bench(
    *,
    pace: Pace,
    traffic: Traffic,
    output: Output,
    engine: options.ServingOptions,
    url: Url = None,
    server: Server,
) -> None:
    """Put a load on the engine or on another server, and score how its listeners are served."""
    load = traffic.load(**pace.given())
    load.check_burst()  # before a model loads
    check_outputs(output)
    with open_target(url, server, engine) as target, attended() as control:
        result = workbench.bench(target, load, **control)
    finish(result, output)


@with_groups
def capacity(
    *,
    target_ms: Annotated[
        float, Option(min=1, max=600_000, help="The target for p95 first audio.")
    ] = _TARGET_MS,
    trial_s: Annotated[
        float, Option(min=1, max=3600, help="Seconds of arrivals at each load. Longer is surer.")
    ] = TRIAL_S,
    trials: Annotated[
        int, Option(min=1, max=30, help="Loads to try. A long climb to the limit adds some.")
    ] = TRIALS,
    tune: Annotated[
        bool,
        Option("--tune", help=f"Search settings too. Writes {_TUNED}, or the .yaml given to -o."),
    ] = False,
    traffic: Traffic,
    output: Output,
    engine: options.ServingOptions,
    url: Url = None,
    server: Server,
) -> None:
    """Find how many listeners this machine or another server can hold. It takes minutes."""
    from workbench.lab.saving import PROFILE_SUFFIXES

    paths = output.outputs or []
    if tune and not any(path.suffix.lower() in PROFILE_SUFFIXES for path in paths):
        output = replace(output, outputs=[*paths, _TUNED])
    load = traffic.load()
    check_outputs(output, has_profile=tune)
    with open_target(url, server, engine) as target, attended() as control:
        result = workbench.capacity(
            target,
            load,
            target_s=target_ms / 1000,
            trial_s=trial_s,
            trials=trials,
            tune=tune,
            **control,
        )
    finish(result, output)


@with_groups
def compare(
    contenders: Annotated[
        list[str], Argument(help="Two to eight policies, profiles, models or servers' addresses.")
    ],
    *,
    pace: Pace,
    traffic: Traffic,
    output: Output,
    engine: options.ServingOptions,
    server_model: Annotated[
        str | None, Option(help="The servers' name for a model.", rich_help_panel=SERVER_PANEL)
    ] = None,
    server: Server,
) -> None:
    """Give policies, profiles, models or servers the same traffic, and set them side by side.

    With no --rate or --concurrency, 32 requests come at a time.
    """
    from workbench.lab.bench import RUSH, is_url

    if pace.rate is None and pace.concurrency is None:
        pace = replace(pace, concurrency=RUSH.concurrency)
    load = traffic.load(**pace.given())
    check_outputs(output)
    if all(map(is_url, contenders)):
        refuse_given({"model": engine.model}, "is ours, and a server's is --server-model")
        refuse_given(vars(engine), "has no effect on a server")
    elif not any(map(is_url, contenders)):
        server.check_unused(why := "needs a server's address among the contenders")
        refuse_given({"server_model": server_model}, why)
    each = [server.endpoint(name, server_model) if is_url(name) else name for name in contenders]
    with attended() as control:
        result = workbench.compare(each, load, **control, **engine.given())
    finish(result, output)
