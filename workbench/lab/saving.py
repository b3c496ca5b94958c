"""Checks the name of a result's file, and writes the file."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from workbench.audio.encoder import encode_to_bytes
from workbench.audio.files import AUDIO_SUFFIXES
from workbench.errors import WorkbenchError
from workbench.files import already_exists, check_writable, replacing
from workbench.lab.run import Run

PROFILE_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = (".wbrun", ".html", ".csv", ".trace.json", ".json", *PROFILE_SUFFIXES, *AUDIO_SUFFIXES)


def no_profile() -> WorkbenchError:
    return WorkbenchError("Only a search for capacity whose tuning ran to its end has a profile.")


def no_audio(what: str) -> WorkbenchError:
    return WorkbenchError(
        f"A simulated device makes no sound, so there is nothing for {what}. "
        "Leave that out, or use a real device."
    )


def check_output(path: Path, overwrite: bool) -> None:
    check_writable(path, "a result's", _SUFFIXES, overwrite)
    if path.suffix.lower() in AUDIO_SUFFIXES and not overwrite:
        for taken in path.parent.glob(f"{glob.escape(path.stem)}-[1-9]-*{path.suffix}"):
            raise already_exists(taken)


def save_bytes(data: bytes, path: Path, overwrite: bool) -> Path:
    with replacing(path, overwrite=overwrite) as file:
        file.write(data)
    return path


def save_worst_audio(runs: Sequence[Run], path: Path, overwrite: bool) -> list[Path]:
    """Each run's worst-served request. With several runs, each file's name has its run's."""
    if runs and all(run.simulated for run in runs):
        raise no_audio(repr(str(path)))
    written = []
    for number, run in enumerate(runs, start=1):
        if audio := run.worst_audio():
            label = re.sub(r"\W+", "-", run.name).strip("-")[:40]
            target = path.with_stem(f"{path.stem}-{number}-{label}") if len(runs) > 1 else path
            data = encode_to_bytes(audio.samples, audio.sample_rate, path.suffix)
            written.append(save_bytes(data, target, overwrite))
    if not written:
        raise WorkbenchError(f"No request had any audio, so {str(path)!r} was not written.")
    return written
