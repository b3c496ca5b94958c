"""Reads text files in any common encoding."""

import re
from pathlib import Path
from typing import BinaryIO

import chardet

from workbench.errors import WorkbenchError
from workbench.files import as_path, reading
from workbench.text.segmenter import MAX_TEXT_CHARS, check_length

_MAX_BYTES = 4 * MAX_TEXT_CHARS + 4
# A terminal's colour codes and DOS's end mark are not spoken, and must not count as binary data.
_TEXT_CONTROLS = re.compile(rb"\x1b(?=\[)|\x1a\Z")


def read_text(path: Path) -> str:
    with reading(path := as_path(path, "The path")) as file:
        return read_stream(file, repr(str(path)))


def read_stream(file: BinaryIO, name: str) -> str:
    """Reads no further than the length limit, so an endless pipe is refused too."""
    data = file.read(_MAX_BYTES + 1)
    text = decode_text(data, name)
    check_length(len(data) if len(data) > _MAX_BYTES else len(text))
    return text


def decode_text(data: bytes, name: str) -> str:
    """The text in the encoding that chardet finds, with each line end as a line feed."""
    encoding = chardet.detect(
        _TEXT_CONTROLS.sub(b" ", data),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=_MAX_BYTES,  # a book's first accent may come after chardet's default window
    )["encoding"]
    if encoding is None:
        raise WorkbenchError(f"{name} is a binary file, not text. Save it as plain text in UTF-8.")
    text = data.decode(encoding, errors="replace").rstrip("\0\x1a")  # padding, or DOS's end mark
    if text.startswith("{\\rtf"):
        raise WorkbenchError(f"{name} is a Rich Text file. Save it as plain text in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
