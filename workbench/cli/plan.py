"""`workbench plan`."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from workbench.cli import options
from workbench.cli.tables import print_table
from workbench.files import replacing
from workbench.sizes import show

if TYPE_CHECKING:
    from workbench.planning.planner import MemoryPlan


def plan(
    model: Annotated[str, Argument(help="A name from `workbench models`, or a profile.")],
    memory: Annotated[
        str | None, Option(help="Such as 24GiB. By default the profile's, or this machine's.")
    ] = None,
    device: Annotated[
        str | None,
        Option(help="cpu, cuda or sim:L4. Given a size, large models are planned for a GPU."),
    ] = None,
    dtype: options.Dtype = None,
    profile: options.Profile = None,
    voice: options.Voice = None,
    max_requests: Annotated[int | None, Option(min=1, help="As for the server.")] = None,
    mem_fraction_static: Annotated[
        float | None, Option(help="The share for the autoregressive stage's weights and KV pool.")
    ] = None,
    streams: Annotated[
        int | None, Option(min=1, max=10**6, help="It fits only if this many run at once.")
    ] = None,
    seconds: Annotated[
        int, Option(min=1, max=10**6, help="Seconds of speech in each stream.")
    ] = 10,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write a profile with the advice taken.")
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Say whether a model fits, with no GPU or weights. Exits with 1 if it does not."""
    from workbench.planning.planner import make_plan, with_fraction
    from workbench.planning.profiles import choose_profile
    from workbench.simulation.device import find_simulated

    given = {"memory": memory, "device": device, "dtype": dtype, "voice": voice}
    chosen = choose_profile(model, profile, max_requests=max_requests, **given)
    if simulated := find_simulated(chosen.settings.device):
        chosen = simulated.as_real(chosen)
    if mem_fraction_static is not None:
        chosen = with_fraction(chosen, mem_fraction_static)
    found = make_plan(chosen, streams, seconds)
    if output:
        with replacing(output, overwrite=force) as file:
            file.write(found.profile.encode())
    for warning in found.warnings:
        logging.warning("%s", warning)
    if as_json:
        print(json.dumps(found.as_json(), indent=2))
    else:
        _print(found)
        if output:
            is_advised = found.profile != found.planned_profile
            print(f"Wrote {output}{', with that advice taken' if is_advised else ''}.")
    raise typer.Exit(0 if found.fits else 1)


def _print(found: "MemoryPlan") -> None:
    print(f"{found.verdict}\n")
    rows = []
    for part in found.parts:
        share, note = part.bytes / found.budget_bytes, "estimated" if part.is_estimate else ""
        rows.append([part.name, show(part.bytes), f"{share:.1%}", note])
    print_table(["Part", "Size", "Share", ""], rows)
    print("", *found.findings, sep="\n")
