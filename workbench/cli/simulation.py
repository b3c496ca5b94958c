"""`workbench calibrate` and `workbench size`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import workbench
from workbench.cli import options
from workbench.cli.groups import with_groups
from workbench.cli.lab_options import MultipliedTrafficOptions, refuse_given
from workbench.cli.lab_output import progress_bar
from workbench.cli.tables import print_table, printable
from workbench.defaults import CALIBRATION_S, SIMULATED, TARGET_S
from workbench.files import check_writable

_MACHINE = Path("machine.yaml")
_TARGET_MS = round(1000 * TARGET_S)


@with_groups
def calibrate(
    run: Annotated[
        Path | None, Argument(help="A .wbrun file to take the costs from, with no measuring.")
    ] = None,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")] = _MACHINE,
    force: options.Force = False,
    also: Annotated[list[str] | None, Option(help="A further model. Repeatable.")] = None,
    ask: Annotated[bool, Option("--ask", help="Measure the language model too.")] = False,
    language_model: Annotated[
        str | None, Option(help="The hub id or folder of a language model to measure too.")
    ] = None,
    voice: options.Voice = None,
    seconds: Annotated[
        float, Option(min=1, max=3600, help="For each model. A slow one takes longer.")
    ] = CALIBRATION_S,
    engine: options.EngineOptions,
) -> None:
    """Measure what steps cost on this device, for `--device sim:FILE` on any machine."""
    check_writable(output, "a calibration's", (".yaml", ".yml"), force)
    own: dict[str, Any] = {"voice": voice, "language_model": language_model}
    if run:
        given = {**vars(engine), **own, "also": also or None, "ask": ask or None}
        refuse_given(given, "has no effect on a recorded run")
        found = workbench.calibrate(run)
    else:
        with workbench.Engine(**engine.given() | own) as ours, progress_bar() as hooks:
            models, asks = [ours.model, *(also or ())], ask or bool(language_model)
            found = workbench.calibrate(
                ours, models=models, language_model=asks, seconds=seconds, **hooks
            )
    found.save(output, overwrite=force)
    rows = [
        [name, phase.value, f"{cost.steps:,}", str(cost.largest_batch), f"{cost.deviation:.0%}"]
        for name, model in found.models.items()
        for phase, cost in model.steps.items()
    ]
    device = shlex.quote(f"{SIMULATED}{output}")
    print_table(["Model", "Phase", "Steps measured", "Largest batch", "Spread"], rows)
    print(f"\nWrote {output}. Simulate {found.machine} with --device {device}")


@with_groups
def size(
    model: Annotated[str, Argument(help="A name from `workbench models`, or a profile.")],
    *,
    gpu: Annotated[
        list[str],
        Option(help="Such as L4 or H100, or a card's or a calibration's file. Repeat to compare."),
    ],
    listeners: Annotated[
        int | None, Option(help="How many calls there are at once. A --trace can say it instead.")
    ] = None,
    target_ms: Annotated[
        float, Option(min=1, max=600_000, help="The target for p95 first audio.")
    ] = _TARGET_MS,
    speech_share: Annotated[
        float, Option(help="The share of a call in which the model speaks, up to 1.")
    ] = 1,
    price: Annotated[
        list[float] | None, Option(help="Of one device, an hour. Give one for each --gpu.")
    ] = None,
    profile: options.Profile = None,
    dtype: options.Dtype = None,
    outputs: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            help="Repeatable. .yaml for the profile to use, .html for the graph, or .json.",
        ),
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
    traffic: MultipliedTrafficOptions,
) -> None:
    """Say how many GPUs some listeners or a trace need, by simulation. Exits with 1 if none do."""
    from workbench.lab.saving import save_bytes
    from workbench.lab.sizing_files import SUFFIXES, encode

    for path in outputs or ():
        check_writable(path, "a sizing's", SUFFIXES, force)
    load = traffic.load()
    with progress_bar() as hooks:
        found = workbench.size(
            model,
            gpu,
            listeners,
            target_s=target_ms / 1000,
            speech_share=speech_share,
            price=price or None,
            load=load,
            profile=profile,
            dtype=dtype,
            voice=next(iter(load.voices), None),
            **hooks,
        )
    if as_json:
        print(json.dumps(found.figures, indent=2))
    else:
        print(f"{printable(found.verdict)}\n")
        print_table(*found.table)
        print("", *map(printable, found.findings), sep="\n")
        if found.devices:
            print(f"\nThe profile for {found.best.name}:\n{found.best.profile}", end="")
    for path in outputs or ():
        if data := encode(found, path):
            print(f"Wrote {save_bytes(data, path, force)}.", file=sys.stderr)
        else:
            print(f"No device would do, so there is no profile for {path}.", file=sys.stderr)
    raise typer.Exit(0 if found.devices else 1)
