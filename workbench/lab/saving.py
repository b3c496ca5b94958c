"""Writes a result in the format that a file's name asks for."""

import glob
import io
import json
import os
import re
from collections.abc import Callable
from pathlib import Path

from workbench.audio.encoder import encode_audio
from workbench.audio.files import AUDIO_SUFFIXES
from workbench.errors import WorkbenchError
from workbench.files import check_path, replacing
from workbench.lab import archive
from workbench.lab.exports import to_csv, to_trace
from workbench.lab.report import to_html
from workbench.lab.results import Capacity, Result

PROFILE_SUFFIXES = (".yaml", ".yml")


def _to_archive(result: Result) -> bytes:
    archive.write(result, file := io.BytesIO())
    return file.getvalue()


def _to_profile(result: Result) -> bytes:
    if not (isinstance(result, Capacity) and result.profile):
        raise no_profile()
    return result.profile.encode()


FORMATS: dict[str, Callable[[Result], bytes]] = {
    ".wbrun": _to_archive,
    ".html": to_html,
    ".csv": to_csv,
    ".trace.json": to_trace,
    ".json": lambda result: json.dumps(result.figures, indent=2).encode(),
    **dict.fromkeys(PROFILE_SUFFIXES, _to_profile),
}


def no_profile() -> WorkbenchError:
    return WorkbenchError("Only a search for capacity whose tuning ran to its end has a profile.")


def check_output(path: Path, overwrite: bool) -> None:
    """Refuse a name before minutes are spent on what would go in it."""
    check_path(path, "a result's", [*FORMATS, *AUDIO_SUFFIXES])
    if not os.access(path.parent, os.W_OK):
        raise WorkbenchError(f"Cannot write {str(path)!r}: its folder is read-only.")
    taken = [path] if os.path.lexists(path) else []
    if path.suffix.lower() in AUDIO_SUFFIXES:
        taken += path.parent.glob(f"{glob.escape(path.stem)}-[1-9]-*{path.suffix}")
    if taken and not overwrite:
        raise WorkbenchError(
            f"{str(taken[0])!r} exists. Choose another name, or give overwrite=True (--force)."
        )


def save(result: Result, path: Path, overwrite: bool) -> list[Path]:
    check_output(path, overwrite)
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return _save_worst(result, path, overwrite)
    write = next(write for end, write in FORMATS.items() if path.name.lower().endswith(end))
    with replacing(path, overwrite=overwrite) as file:
        file.write(write(result))
    return [path]


def _save_worst(result: Result, path: Path, overwrite: bool) -> list[Path]:
    written = []
    for number, run in enumerate(result.notable, start=1):
        if audio := run.worst_audio():
            label = re.sub(r"\W+", "-", run.name).strip("-")[:40]
            own = path.with_stem(f"{path.stem}-{number}-{label}")
            written.append(own if len(result.notable) > 1 else path)
            with replacing(written[-1], overwrite=overwrite) as file:
                encode_audio(file, path.suffix, [audio.samples], audio.sample_rate)
    if not written:
        raise WorkbenchError(f"No request had any audio, so {str(path)!r} was not written.")
    return written
