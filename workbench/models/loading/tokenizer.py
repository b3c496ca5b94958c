"""Tokenizers: from a file of the `tokenizers` library, or made up for dummy weights."""

import re
import zlib
from collections.abc import Callable
from pathlib import Path

import regex
from tokenizers import Tokenizer

from workbench.errors import WorkbenchError, one_line

Encode = Callable[[str], list[int]]
SURROGATE = re.compile("[\ud800-\udfff]")  # which the library refuses


def read_tokenizer(path: Path) -> Tokenizer:
    """Read a tokenizer, and turn off any padding or truncation that the file asks for."""
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises plain Exception
        raise WorkbenchError(
            f"Cannot read {str(path)!r}: {one_line(error)}. Fetch it again."
        ) from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def dummy_encoder(pattern: str, vocabulary: int) -> Encode:
    """Give a made-up token for each match of `pattern`, so that prompts have realistic lengths."""
    return lambda text: [
        zlib.crc32(piece.encode(errors="ignore")) % vocabulary
        for piece in regex.findall(pattern, text)
    ]
