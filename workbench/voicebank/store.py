"""Where saved voices are, and whose they are. Every process sees a change at once.

    voices/MODEL/NAME.safetensors                 a saved voice
    voices/MODEL/earlier/TIME/NAME.safetensors    one that was replaced or removed
    voices/NAME.safetensors                       one for the model that its header names

The first release saved every voice in the last form. Such files are read and replaced in place.
"""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import filelock
import platformdirs

from workbench.errors import WorkbenchError, one_line
from workbench.models.catalog import CATALOG
from workbench.voicebank.files import SUFFIX, read_header

EARLIER = "earlier"
_LOCK_WAIT_S = 30
_NAME = re.compile(r"\w(?:[\w -]{0,58}\w)?")
_DEVICES = re.compile(r"con|prn|aux|nul|(?:com|lpt)\d", re.I)  # Windows opens no such file


@dataclass(frozen=True, slots=True)
class VisitorFolder:
    """On a public server, one visitor's own store, which takes the place of the owner's."""

    folder: Path
    shared: Mapping[str, Path]  # the owner's voices that the visitor may also use


# Every route of a public server sets it, and it follows the request into tasks and threads.
visitor_folder: ContextVar[VisitorFolder | None] = ContextVar("visitor_folder", default=None)
# The id of a private server's visitor, who shares the owner's folder. It is empty for the owner.
guest: ContextVar[str] = ContextVar("guest", default="")


def shared_voices() -> Mapping[str, Path]:
    return own.shared if (own := visitor_folder.get()) else {}


def home() -> Path:
    """The folder for the user's own data."""
    given = os.environ.get("WORKBENCH_HOME")
    return Path(given).expanduser() if given else platformdirs.user_data_path("tts-workbench")


def root() -> Path:
    if own := visitor_folder.get():
        return own.folder
    return home() / "voices"


def folder_name(family: str, network: str = "") -> str:
    """Such as `kokoro`, or `qwen3-tts.base-1024-wide`. Either part may come from a file."""
    parts = (re.sub(r"[^a-z0-9]+", "-", part.lower())[:100] for part in (family, network) if part)
    return ".".join(parts)


def family_of(folder: str) -> str:
    return folder.partition(".")[0]


def _is_name(name: str) -> bool:
    # Marks are parts of letters in many scripts, and a file name has 255 bytes.
    letters = "".join(char for char in name if unicodedata.category(char)[0] != "M")
    return bool(_NAME.fullmatch(letters)) and len(name) <= 60 and not _DEVICES.fullmatch(name)


def normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def check_name(name: object) -> str:
    if isinstance(name, str) and _is_name(normalized := normalize_name(name)):
        return normalized
    raise WorkbenchError(
        f"{repr(name)[:80]} cannot be a voice's name. "
        "Use up to 60 letters, digits, spaces, _ and -, with a letter or a digit at each end."
    )


def files_in(folder: Path, subfolders: str = "") -> list[tuple[str, Path]]:
    """The voice files, each with its name. `subfolders` is a pattern that ends in a slash."""
    paths = sorted(folder.glob(f"{subfolders}*{SUFFIX}"))
    named = ((unicodedata.normalize("NFC", path.stem), path) for path in paths)
    return [(name, path) for name, path in named if _is_name(name)]


def file_in(folder: Path, name: str) -> Path | None:
    """The file of exactly that name, also where the file system ignores case."""
    if not _is_name(name):
        return None
    forms = [unicodedata.normalize(form, f"{name}{SUFFIX}") for form in ("NFC", "NFD")]
    if not any(os.path.isfile(folder / form) for form in forms):
        return None
    try:
        listed = os.listdir(folder)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {str(folder)!r}: {one_line(error)}.") from error
    return next((folder / form for form in forms if form in listed), None)


def saved_files() -> list[tuple[str, Path]]:
    """The saved voices of all models."""
    known = set(map(folder_name, CATALOG.names()))
    filed = [each for each in files_in(root(), "*/") if family_of(each[1].parent.name) in known]
    return [*filed, *files_in(root())]


def earlier_files() -> list[tuple[str, Path]]:
    """The replaced and removed voices of all models."""
    return files_in(root(), f"*/{EARLIER}/*/")


def find(name: str, family: str = "") -> Path | None:
    """A saved voice of that family, or of any if none is given. No model need be opened."""
    name = normalize_name(name)
    for path in (path for each, path in saved_files() if each == name):
        if not family or ((header := read_header(path)) and header.model == family):
            return path
    return None


@contextmanager
def write_lock() -> Iterator[None]:
    """One change at a time, among all threads and processes. Readers take no lock."""
    try:
        root().mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root() / "changes.lock", timeout=_LOCK_WAIT_S):
            yield
    except filelock.Timeout:
        raise WorkbenchError(
            f"Another process has been changing the voices in {str(root())!r} for "
            f"{_LOCK_WAIT_S} s. Try again when it has ended."
        ) from None
    except OSError as error:
        raise WorkbenchError(
            f"Cannot change the voices in {str(root())!r}: {one_line(error)}. "
            "Set WORKBENCH_HOME to a folder that you can write to."
        ) from error
