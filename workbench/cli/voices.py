"""`workbench voices`."""

import json
import logging
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import workbench
from workbench.cli import options
from workbench.cli.tables import print_table
from workbench.text.segments import primary_language

if TYPE_CHECKING:
    from workbench import VoiceBank
    from workbench.models.contract import Voice

app = typer.Typer(
    help="List, bake, edit, remove, restore, export and import voices.", no_args_is_help=True
)

_FILE_SUFFIXES = (".bin", ".pt", ".npy")
_WhichModel = Annotated[str | None, Option(help="Needed if several models have that name.")]
_AnyModel = Annotated[str | None, Option(help="Every model in the catalog if not given.")]


@app.command("list")
def list_(
    model: _AnyModel = None,
    language: Annotated[str, Option(help="Only this language, such as en or en_GB.")] = "",
    voices_dir: options.VoicesDir = None,
    as_json: options.Json = False,
) -> None:
    """List saved, curated and built-in voices."""
    from workbench.models.catalog import CATALOG

    bank, found = workbench.VoiceBank(voices_dir=voices_dir), []
    for name in [model] if model else CATALOG:
        try:
            found += [voice for voice in bank.list(name) if voice not in found]
        except workbench.WorkbenchError as error:
            if model or not (voices_dir is None or voices_dir.is_dir()):
                raise
            logging.warning("%s's voices are left out. %s", name, error)
    wanted = language.lower().replace("-", "_")
    codes = sorted({primary_language(voice.language) for voice in found if voice.language})
    found = [voice for voice in found if _speaks(voice.language, wanted)]
    if language and not found:
        logging.warning("No voice has the language %r. Give one of: %s.", language, " ".join(codes))
    if as_json:
        print(json.dumps([asdict(voice) for voice in found], indent=2))
        return
    for name in dict.fromkeys(voice.model for voice in found):
        rows = [[v.name, v.language, _about(v)] for v in found if v.model == name]
        print_table([f"Voices of {name}", "Language", "About"], rows)
        print()


def _about(voice: "Voice") -> str:
    facts = [
        voice.kind,
        f"{len(voice.speakers)} speakers" if voice.speakers else "",
        f"{voice.download_bytes / 1e6:.0f} MB to download" if voice.download_bytes else "",
        voice.problem or voice.description,
    ]
    return "; ".join(filter(None, facts))


def _speaks(language: str, wanted: str) -> bool:
    """Matches whole parts of the code, so that `ka` does not match `kab`."""
    return not wanted or f"{language.lower().replace('-', '_')}_".startswith(f"{wanted}_")


@app.command()
def bake(
    name: Annotated[str, Argument(help="The name to save it under.")],
    source: Annotated[str, Argument(help="A voice, a blend, seed:N, a voice file or a clip.")],
    model: Annotated[str, Option(help="A catalog name, a hub id or a folder.")] = "kokoro",
    transcript: Annotated[
        str, Option(help="The clip's words. With them, the model also copies its manner.")
    ] = "",
    language: Annotated[str | None, Option(help="The source's language by default.")] = None,
    description: Annotated[str, Option(help="Shown in lists of voices.")] = "",
    licence: Annotated[str, Option(help="The terms of its use, kept in its file.")] = "",
    force: options.Force = False,
    voices_dir: options.VoicesDir = None,
    device: options.RealDevice = None,
    load_format: options.LoadFormat = None,
) -> None:
    """Compute a voice once, and save it under a name."""
    from workbench.audio.clips import SUFFIXES

    is_file = os.path.isfile(source) or source.lower().endswith(_FILE_SUFFIXES + SUFFIXES)
    bank = workbench.VoiceBank(
        model, voices_dir=voices_dir, device=device, load_format=load_format or "auto"
    )
    voice = bank.bake(
        name,
        Path(source) if is_file else source,
        transcript=transcript,
        language=language,
        description=description,
        licence=licence,
        overwrite=force,
    )
    print(f"Saved {voice.name}, for the model {model}.")


@app.command()
def edit(
    name: Annotated[str, Argument(help="A saved voice.")],
    new_name: Annotated[str | None, Option("--name", help="Rename it.")] = None,
    description: Annotated[str | None, Option(help="Shown in lists of voices.")] = None,
    model: _WhichModel = None,
    load_format: options.LoadFormat = None,
) -> None:
    """Rename a saved voice, or change its description."""
    if new_name is None and description is None:
        raise workbench.WorkbenchError("Say what to change: --name, --description or both.")
    bank = _open_bank(model, load_format)
    print(f"Saved {bank.edit(name, new_name=new_name, description=description, model=model).name}.")


@app.command()
def remove(
    name: Annotated[str, Argument(help="A saved voice.")],
    model: _WhichModel = None,
    forever: Annotated[
        bool, Option("--forever", help="Keep no copy, and delete its earlier versions.")
    ] = False,
    load_format: options.LoadFormat = None,
) -> None:
    """Remove a saved voice."""
    _open_bank(model, load_format).remove(name, model=model, forever=forever)
    undo = "" if forever else " `workbench voices restore` brings it back."
    print(f"Removed {name}.{undo}")


@app.command()
def history(
    model: _AnyModel = None,
    load_format: options.LoadFormat = None,
) -> None:
    """List the replaced and removed voices that can be restored."""
    from workbench.models.catalog import CATALOG

    bank = _open_bank(model, load_format)
    rows = []
    for name in [model] if model else CATALOG:
        for voice in bank.history(name):
            when = f"{voice.replaced_at.astimezone():%Y-%m-%d %H:%M}"
            about = "; ".join(filter(None, [voice.description, voice.source]))
            rows.append([voice.name, name, str(voice.version), when, about])
    if rows:
        print_table(["Voice", "Model", "Version", "Replaced or removed", "About"], rows)
    else:
        print("No replaced or removed voice is kept.")


@app.command()
def restore(
    name: Annotated[str, Argument(help="A voice that was replaced or removed.")],
    model: _WhichModel = None,
    version: Annotated[int, Option(help="From `workbench voices history`. 1 is the latest.")] = 1,
    load_format: options.LoadFormat = None,
) -> None:
    """Bring back an earlier voice. The current one is kept as an earlier version."""
    _open_bank(model, load_format).restore(name, model=model, version=version)
    print(f"Restored {name}.")


def _open_bank(
    model: str | None, load_format: str | None, voices_dir: Path | None = None
) -> "VoiceBank":
    return workbench.VoiceBank(model, voices_dir=voices_dir, load_format=load_format or "auto")


@app.command()
def export(
    name: Annotated[str, Argument(help="A name from `workbench voices list`.")],
    file: Annotated[Path, Argument(help="The .safetensors file to write.")],
    model: Annotated[
        str | None, Option(help="By default the model that has this voice, or else kokoro.")
    ] = None,
    force: options.Force = False,
    voices_dir: options.VoicesDir = None,
    load_format: options.LoadFormat = None,
) -> None:
    """Write a voice to one .safetensors file."""
    from workbench.voicebank import store
    from workbench.voicebank.cards import read_cards

    if model is None and not store.find(name) and name not in read_cards():
        model = "kokoro"
    bank = _open_bank(model, load_format, voices_dir)
    print(f"Wrote {bank.export(name, file, model=model, overwrite=force)}.")


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help="A file from `workbench voices export`.")],
    name: Annotated[str | None, Option(help="The name in the file if not given.")] = None,
    force: options.Force = False,
) -> None:
    """Save a voice that was exported."""
    voice = workbench.VoiceBank().import_(file, name=name, overwrite=force)
    print(f"Saved {voice.name}, for the model {voice.model}.")
