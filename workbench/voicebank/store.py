"""The user's saved voices, a file each. Every process sees a change at once."""

import os
import re
import unicodedata
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from workbench.errors import WorkbenchError, one_line
from workbench.voicebank.files import SUFFIX

_NAME = re.compile(r"\w(?:[\w -]{0,58}\w)?")
_DEVICES = re.compile(r"con|prn|aux|nul|(?:com|lpt)\d", re.I)  # Windows opens no such file


@dataclass(frozen=True, slots=True)
class Locker:
    """One visitor's voices, which take the place of the user's."""

    folder: Path
    lent: Mapping[str, Path]  # those of the user's that the visitor may hear too


# Every route of a public server sets it, and it follows the request into tasks and threads.
locker: ContextVar[Locker | None] = ContextVar("locker", default=None)


def _lent() -> Mapping[str, Path]:
    return own.lent if (own := locker.get()) else {}


def _folder() -> Path:
    if own := locker.get():
        return own.folder
    home = os.environ.get("WORKBENCH_HOME")
    root = Path(home).expanduser() if home else platformdirs.user_data_path("tts-workbench")
    return root / "voices"


def _is_name(name: str) -> bool:
    # Marks are parts of letters in many scripts, and a file name has 255 bytes.
    letters = "".join(char for char in name if unicodedata.category(char)[0] != "M")
    return bool(_NAME.fullmatch(letters)) and len(name) <= 60 and not _DEVICES.fullmatch(name)


def check_name(name: object) -> str:
    if isinstance(name, str) and _is_name(composed := unicodedata.normalize("NFC", name.strip())):
        return composed
    raise WorkbenchError(
        f"{repr(name)[:80]} cannot be a voice's name. "
        "Use up to 60 letters, digits, spaces, _ and -, with a letter or a digit at each end."
    )


def saved() -> dict[str, Path]:
    names = {unicodedata.normalize("NFC", p.stem): p for p in sorted(_folder().glob(f"*{SUFFIX}"))}
    return {**_lent(), **{name: path for name, path in names.items() if _is_name(name)}}


def find(name: str) -> Path | None:
    name = unicodedata.normalize("NFC", name)
    path = _folder() / f"{name}{SUFFIX}"
    return path if _is_name(name) and os.path.isfile(path) else _lent().get(name)


def place_for(name: str) -> Path:
    try:
        _folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WorkbenchError(
            f"Cannot make the folder {str(_folder())!r}: {one_line(error)}. "
            "Set WORKBENCH_HOME to a folder that you can write to."
        ) from error
    return _folder() / f"{check_name(name)}{SUFFIX}"
