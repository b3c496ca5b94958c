"""Text files, however they were saved."""

import codecs
import re
from pathlib import Path
from typing import BinaryIO

from workbench.errors import WorkbenchError
from workbench.files import as_path, reading
from workbench.text.segmenter import MAX_TEXT_CHARS, check_length

_MAX_BYTES = 4 * MAX_TEXT_CHARS + 4
_MARKS = {  # UTF-32's begins as UTF-16's does, so it comes first
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DOCUMENTS = (b"%PDF-", b"{\\rtf")  # these can pass for text
_CONTROL = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f\ufffd]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_ACCENTS_ONLY = re.compile("[À-ÿ]{4}")


def read_text(path: Path) -> str:
    with reading(path := as_path(path, "The path")) as file:
        return read_stream(file, repr(str(path)))


def read_stream(file: BinaryIO, name: str) -> str:
    """It stops at the limit, so an endless pipe is refused too."""
    data = file.read(_MAX_BYTES + 1)
    text = decode_text(data, name)
    check_length(len(data) if len(data) > _MAX_BYTES else len(text))
    return text


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with each line end as a line feed."""
    wide = _wide_encoding(data)
    text = data.decode(wide, errors="replace") if wide else _decode_narrow(data)
    text = text.removeprefix("\ufeff").rstrip("\0\x1a")
    is_noise = len(_CONTROL.findall(text)) > 0.02 * len(text) or (data and not text.strip("\0"))
    if "\0" in text or data.startswith(_DOCUMENTS) or (is_noise and len(data) > 4):
        raise WorkbenchError(f"{name} is a binary file, not text. Save it as plain text in UTF-8.")
    if not wide and _is_another_code_page(data, text):
        raise WorkbenchError(f"{name} is in an encoding that is not known here. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = (data[start:4096:2].count(0) for start in (0, 1))
    if max(even, odd) > min(len(data), 4096) / 4 and min(even, odd) <= max(even, odd) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decode_narrow(data: bytes) -> str:
    """A UTF-8 file may have had a line of Windows-1252 pasted into it."""
    text = data.decode("utf-8", errors="surrogateescape")
    strays = len(_STRAY_BYTE.findall(text))
    if strays > len(data) - len(text):
        return data.decode("cp1252", errors="replace")
    return _STRAY_BYTE.sub(lambda m: bytes([ord(m[0]) & 255]).decode("cp1252", "replace"), text)


def _is_another_code_page(data: bytes, text: str) -> bool:
    """Russian or Greek that is taken for Windows-1252 comes out as words of accented letters."""
    return len(data) == len(text) and 4 * len(_ACCENTS_ONLY.findall(text)) > len(text) / 5
