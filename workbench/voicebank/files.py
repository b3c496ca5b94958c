"""A baked voice as a file: float32 tensors in safetensors, with its details in the header."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from workbench.audio.loudness import Lufs
from workbench.errors import WorkbenchError, one_line
from workbench.files import replacing
from workbench.models.contract import VoiceData

SUFFIX = ".safetensors"
FORMAT, FORMAT_VERSION = "tts-workbench-voice", 1
MAX_BYTES = 64_000_000
_READ_ERRORS = (OSError, ValueError, TypeError, safetensors.SafetensorError)

_LOUDNESS, _LOUDNESS_TYPE = "loudness_lufs", TypeAdapter[float | None](Lufs | None)

_ShortText = Annotated[str, Field(max_length=1000)]


class VoiceDetails(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    name: _ShortText
    model: _ShortText
    description: _ShortText = ""
    source: _ShortText = ""  # the recipe or the file that it was made from
    licence: _ShortText = ""


class VoiceHeader(VoiceDetails):
    language: _ShortText
    network: _ShortText
    sha256: str
    saved_by: _ShortText = ""  # the id of a private server's visitor; empty for the owner


@dataclass(frozen=True, slots=True)
class BakedVoice:
    details: VoiceDetails
    data: VoiceData


def digest(data: VoiceData) -> str:
    hasher = hashlib.sha256(json.dumps([data.language, data.network]).encode())
    for key, tensor in sorted(data.tensors.items()):
        hasher.update(json.dumps([key, tensor.shape]).encode() + tensor.astype("<f4").tobytes())
    return hasher.hexdigest()


def write_voice(path: Path, voice: BakedVoice, *, overwrite: bool, saved_by: str = "") -> None:
    data = voice.data
    header = VoiceHeader(
        **voice.details.model_dump(),
        language=data.language,
        network=data.network,
        sha256=digest(data),
        saved_by=saved_by,
    )
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), **header.model_dump()}
    if data.loudness_lufs is not None:
        metadata[_LOUDNESS] = repr(data.loudness_lufs)
    tensors = {key: np.ascontiguousarray(tensor) for key, tensor in data.tensors.items()}
    with replacing(path, overwrite=overwrite) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def read_voice(path: Path) -> BakedVoice:
    try:
        if not os.path.isfile(path):
            raise WorkbenchError(f"There is no file {str(path)!r}. Check the path.")
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it has more than {MAX_BYTES // 10**6} MB")
        with safetensors.safe_open(path, "numpy") as file:
            header = _parse_header(metadata := file.metadata() or {}, path)
            lufs = _LOUDNESS_TYPE.validate_python(metadata.get(_LOUDNESS))
            keys = file.keys()
            if any(file.get_slice(key).get_dtype() != "F32" for key in keys):
                raise ValueError("its tensors are not float32")
            tensors = {key: file.get_tensor(key) for key in keys}
        data = VoiceData(tensors, header.language, header.network, lufs)
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("its tensors are not finite")
        if digest(data) != header.sha256:
            raise ValueError("its checksum does not match")
    except _READ_ERRORS as error:
        problem = "its details are wrong" if isinstance(error, ValidationError) else one_line(error)
        raise damaged(path, problem) from error
    return BakedVoice(VoiceDetails(**header.model_dump()), data)


def read_header(path: Path) -> VoiceHeader | None:
    """None if the header cannot be read. `read_voice` raises an error that says why."""
    with suppress(WorkbenchError, *_READ_ERRORS):
        if os.path.isfile(path):
            with safetensors.safe_open(path, "numpy") as file:
                return _parse_header(file.metadata() or {}, path)
    return None


def _parse_header(metadata: dict[str, str], path: Path) -> VoiceHeader:
    if metadata.get("format") != FORMAT:
        raise ValueError("it was not saved by TTS Workbench")
    if (version := int(metadata.get("format_version", ""))) > FORMAT_VERSION:
        raise WorkbenchError(
            f"The voice file {str(path)!r} has format version {version}, and this release reads "
            f"up to {FORMAT_VERSION}. Upgrade TTS Workbench."
        )
    return VoiceHeader.model_validate(metadata)


def damaged(path: Path, problem: str) -> WorkbenchError:
    return WorkbenchError(
        f"The voice file {str(path)!r} is damaged or is not a baked voice ({problem}). "
        "Bake or export it again."
    )
