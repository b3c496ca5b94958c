"""The `.wbrun` file: a zip of `result.json` and the runs' audio."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from workbench.errors import WorkbenchError
from workbench.files import reading
from workbench.lab.results import Bench, Capacity, Comparison, Result
from workbench.lab.run import Run

FORMAT = 1
MAX_UNPACKED_BYTES = 1 << 30
_INDEX = "result.json"


class _Search(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    target_s: PositiveFloat
    profile: str | None
    untuned_rate: float | None


class _Stored(BaseModel):
    format: Literal[1]
    kind: Literal["bench", "compare", "capacity"]
    is_cancelled: bool
    problem: str
    search: _Search | None = None
    runs: list[Run] = Field(max_length=100)


def write(result: Result, file: BinaryIO) -> None:
    stored = {"format": FORMAT, "kind": result.kind, **vars(result)}
    if isinstance(result, Capacity):
        stored["search"] = vars(result)
    with zipfile.ZipFile(file, "w") as archive:
        index = _Stored.model_validate(stored).model_dump_json()
        archive.writestr(_INDEX, index, zipfile.ZIP_DEFLATED)
        for number, run in enumerate(result.runs):
            for place, clip in run.clips.items():
                archive.writestr(_clip_name(number, place), clip)


def open_file(path: Path) -> Result:
    with reading(path) as file:
        return read(file, repr(str(path)))


def read(file: BinaryIO, name: str, most_bytes: int = MAX_UNPACKED_BYTES) -> Result:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise WorkbenchError(f"{name} unpacks to over {most_bytes >> 20:,} MiB.")
            members = set(archive.namelist())
            # It may have been unpacked, and zipped again with its folder.
            index = min((m for m in members if m.rpartition("/")[2] == _INDEX), key=len)
            stored = _parse(archive.read(index), name)
            for number, run in enumerate(stored.runs):
                folder = index.removesuffix(_INDEX)
                run.clips = {
                    place: archive.read(member)
                    for place, served in enumerate(run.requests)
                    if served.chunks and (member := folder + _clip_name(number, place)) in members
                }
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
        raise WorkbenchError(
            f"{name} is not a recorded run, or it is cut short. Give a whole .wbrun file."
        ) from None
    shared = stored.runs, stored.is_cancelled, stored.problem
    if stored.kind == "capacity" and stored.search:
        return Capacity(*shared, **dict(stored.search))
    if stored.kind == "capacity" or not stored.runs:
        raise WorkbenchError(f"{name} is damaged: a part of it is missing.")
    return (Bench if stored.kind == "bench" else Comparison)(*shared)


def _parse(data: bytes, name: str) -> _Stored:
    written = json.loads(data)
    version = written.get("format") if isinstance(written, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise WorkbenchError(f"{name} has a later format than {FORMAT}. Upgrade TTS Workbench.")
    try:
        return _Stored.model_validate(written)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg'].lower()}"
    except WorkbenchError as error:  # from its load
        problem = str(error).rstrip(".")
    raise WorkbenchError(f"{name} is damaged: {problem}.")


def _clip_name(run: int, place: int) -> str:
    return f"audio/{run}-{place}.flac"
