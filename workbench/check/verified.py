"""The models whose speech has passed a check on this machine. Importing this needs no torch."""

import hashlib
import os
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from workbench.files import replacing
from workbench.lab.hardware import cpu_name
from workbench.models.catalog import CATALOG
from workbench.version import VERSION
from workbench.voicebank.store import home

_MOST_BYTES = 16_384
_Shown = Annotated[str, Field(max_length=300, pattern=r"^\P{Cc}*$")]


class Subject(BaseModel):
    """What was checked. A record holds only while all of these are the same."""

    model: str
    source: str
    device_name: _Shown
    dtype: _Shown
    cpu: str = Field(default_factory=cpu_name)  # machines may share a home folder
    workbench: str = VERSION

    @property
    def path(self) -> Path:
        key = repr([getattr(self, name) for name in Subject.model_fields])
        return _folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"


class Verification(Subject):
    format: Literal[1] = 1
    voice: _Shown
    word_error_rate: Annotated[float, Field(ge=0, le=1)]
    day: date = Field(default_factory=date.today)

    @property
    def sentence(self) -> str:
        return (
            f"Verified on this machine on {self.day}: real weights on {self.device_name} in "
            f"{self.dtype}, with {self.word_error_rate:.0%} word errors in the voice {self.voice}."
        )


def _folder() -> Path:
    return home() / "verified"


def source_of(model: str) -> str:
    """The hub id or the full path of a model's weights."""
    if model in CATALOG:
        return CATALOG[model].source
    return os.path.realpath(path) if os.path.exists(path := os.path.expanduser(model)) else model


def remember(record: Verification) -> None:
    with suppress(OSError):  # writing will say what is wrong
        _folder().mkdir(parents=True, exist_ok=True)
    with replacing(record.path) as file:
        file.write(record.model_dump_json(indent=2).encode())


def forget(subject: Subject) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        subject.path.unlink()


def verifications(model: str) -> list[Verification]:
    """List the model's records on any of this machine's devices. Damaged files are ignored."""
    found, wanted = [], (model, source_of(model), cpu_name(), VERSION)
    with suppress(OSError):
        for path in sorted(filter(os.path.isfile, _folder().glob("*.json"))):
            with suppress(OSError, ValidationError), path.open("rb") as file:
                each = Verification.model_validate_json(file.read(_MOST_BYTES))
                if (each.model, each.source, each.cpu, each.workbench) == wanted:
                    found += [each] if each.path == path else []
    return found


def verified_note(model: str, device: str, dtype: str) -> str:
    """Give the sentence for a model that was verified on an engine's device and dtype, or ""."""
    records = [each for each in verifications(model) if each.dtype == dtype]
    name = _device_name(device) if records else None
    return next((each.sentence for each in records if each.device_name == name), "")


def _device_name(device: str) -> str | None:
    """This must not start CUDA: on ZeroGPU, and with replicas, it belongs to other processes."""
    if device == "cpu":
        return cpu_name()
    cuda = sys.modules["torch"].cuda
    return cuda.get_device_name(device) if cuda.is_initialized() else None
