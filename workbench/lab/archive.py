"""The `.wbrun` file: a zip of `result.json` and the runs' audio."""

import io
import json
import zipfile
import zlib
from typing import BinaryIO, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from workbench.errors import WorkbenchError
from workbench.lab.run import Run

# Format 2 adds simulated runs, which a reader of format 1 would show as measurements.
# Format 3 adds histories, priorities, tags, traces, and the events that explain a wait.
FORMAT = 3
MAX_RUNS = 100
MAX_UNPACKED_BYTES = 1 << 30
_JSON_NAME = "result.json"


class _SearchFields(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    target_s: PositiveFloat
    profile: str | None
    untuned_rate: float | None
    rate_range: tuple[float, float] | None = None


class StoredResult(BaseModel):
    format: Literal[1, 2, 3]
    kind: Literal["bench", "compare", "capacity", "history"]
    is_cancelled: bool
    problem: str
    search: _SearchFields | None = None
    runs: list[Run] = Field(max_length=MAX_RUNS)


def write(stored: StoredResult) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(_JSON_NAME, stored.model_dump_json(), zipfile.ZIP_DEFLATED)
        for number, run in enumerate(stored.runs):
            for index, clip in run.clips.items():
                archive.writestr(_clip_name(number, index), clip)
    return file.getvalue()


def read(file: BinaryIO, name: str, most_bytes: int) -> StoredResult:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise WorkbenchError(f"{name} unpacks to over {most_bytes >> 20:,} MiB.")
            members = set(archive.namelist())
            # The file may have been unpacked, and zipped again with its folder.
            json_name = min((m for m in members if m.rpartition("/")[2] == _JSON_NAME), key=len)
            stored = _parse(archive.read(json_name), name)
            for number, run in enumerate(stored.runs):
                folder = json_name.removesuffix(_JSON_NAME)
                run.clips = {
                    index: archive.read(member)
                    for index, request in enumerate(run.requests)
                    if request.chunks and (member := folder + _clip_name(number, index)) in members
                }
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
        raise WorkbenchError(
            f"{name} is not a recorded run, or it is cut short. Give a whole .wbrun file."
        ) from None
    if not (
        stored.search if stored.kind == "capacity" else stored.runs or stored.kind == "history"
    ):
        raise WorkbenchError(f"{name} is damaged: a part of it is missing.")
    return stored


def _parse(data: bytes, name: str) -> StoredResult:
    written = json.loads(data)
    version = written.get("format") if isinstance(written, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise WorkbenchError(f"{name} has a later format than {FORMAT}. Upgrade TTS Workbench.")
    try:
        return StoredResult.model_validate(written)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg'].lower()}"
    except WorkbenchError as error:  # from the checks of a run's `Load`
        problem = str(error).rstrip(".")
    raise WorkbenchError(f"{name} is damaged: {problem}.")


def _clip_name(run: int, index: int) -> str:
    return f"audio/{run}-{index}.flac"
