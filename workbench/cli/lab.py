"""`workbench bench`, `capacity` and `compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import workbench
from workbench.cli.groups import with_groups
from workbench.cli.lab_options import (
    CompareServerOptions,
    OutputOptions,
    PacedTrafficOptions,
    TargetOptions,
    TrafficOptions,
    refuse_given,
)
from workbench.cli.lab_output import check_outputs, progress_bar, refuse_audio, save_and_print
from workbench.cli.options import ServingOptions
from workbench.defaults import SIMULATED, TARGET_S, TRIAL_S, TRIALS

if TYPE_CHECKING:
    from workbench import Endpoint, Engine

_TUNED = Path("tuned.yaml")
_TARGET_MS = round(1000 * TARGET_S)


@with_groups
def bench(
    traffic: PacedTrafficOptions,
    output: OutputOptions,
    engine: ServingOptions,
    server: TargetOptions,
) -> None:
    """Put a load on the engine or on another server, and score how its listeners are served."""
    load = traffic.load()
    load.check_burst()  # before a model loads
    check_outputs(output)
    with server.open(engine) as target, progress_bar() as hooks:
        if target.simulated:
            refuse_audio(output)
        result = workbench.bench(target, load, model=_chosen_model(target, engine), **hooks)
    save_and_print(result, output)


@with_groups
def capacity(
    *,
    target_ms: Annotated[
        float, Option(min=1, max=600_000, help="The target for p95 first audio.")
    ] = _TARGET_MS,
    trial_s: Annotated[
        float | None,
        Option(
            min=1,
            max=3600,
            help=f"Seconds of arrivals at each load ({TRIAL_S:g}). Longer is safer.",
        ),
    ] = None,
    trials: Annotated[
        int, Option(min=1, max=30, help="Loads to try, or more if the limit is far off.")
    ] = TRIALS,
    tune: Annotated[
        bool,
        Option("--tune", help=f"Search settings too. Writes {_TUNED}, or the .yaml given to -o."),
    ] = False,
    traffic: TrafficOptions,
    output: OutputOptions,
    engine: ServingOptions,
    server: TargetOptions,
) -> None:
    """Find how many listeners this machine or another server can hold. It takes minutes."""
    from workbench.lab.saving import PROFILE_SUFFIXES

    paths = output.outputs or []
    if tune and not any(path.suffix.lower() in PROFILE_SUFFIXES for path in paths):
        output = replace(output, outputs=[*paths, _TUNED])
    load, target_s = traffic.load(), target_ms / 1000
    check_outputs(output, has_profile=tune)
    with server.open(engine) as target, progress_bar() as hooks:
        if target.simulated:
            refuse_audio(output)
        hooks["model"] = _chosen_model(target, engine)
        result = workbench.capacity(
            target, load, target_s=target_s, trial_s=trial_s, trials=trials, tune=tune, **hooks
        )
    save_and_print(result, output)


@with_groups
def compare(
    contenders: Annotated[
        list[str],
        Argument(help="Two to eight policies, profiles, models, servers' addresses or sim:GPUs."),
    ],
    traffic: PacedTrafficOptions,
    output: OutputOptions,
    engine: ServingOptions,
    server: CompareServerOptions,
) -> None:
    """Give policies, profiles, models, servers or simulated devices the same traffic.

    With no --rate, --concurrency or --trace, 32 requests come at a time.
    """
    from workbench.lab.bench import COMPARE_LOAD, is_url

    if traffic.rate is None and traffic.concurrency is None and traffic.trace is None:
        traffic = replace(traffic, concurrency=COMPARE_LOAD.concurrency)
    load = traffic.load()
    check_outputs(output)
    if all(map(is_url, contenders)):
        refuse_given({"model": engine.model}, "is ours, and a server's is --server-model")
        refuse_given(vars(engine), "has no effect on a server")
    elif not any(map(is_url, contenders)):
        server.check_unused("needs a server's address among the contenders")
        if all(each.startswith(SIMULATED) for each in contenders):
            refuse_given({"device": engine.device}, "has no effect when each contender is a device")
            refuse_audio(output)
        elif (engine.device or "").startswith(SIMULATED):
            refuse_audio(output)
    each = [server.endpoint(c, server.server_model) if is_url(c) else c for c in contenders]
    with progress_bar() as hooks:
        result = workbench.compare(each, load, **hooks, **engine.given())
    save_and_print(result, output)


def _chosen_model(target: "Engine | Endpoint", engine: ServingOptions) -> str | None:
    """`--model` takes the place of the models in a trace. A server has it already."""
    return target.model if engine.model and not isinstance(target, workbench.Endpoint) else None
