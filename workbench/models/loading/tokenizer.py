"""Tokenizers on the `tokenizers` library, and made-up ones for dummy weights."""

import re
import zlib
from collections.abc import Callable
from pathlib import Path

import regex
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.hub import Locate

Encode = Callable[[str], list[int]]
SURROGATE = re.compile("[\ud800-\udfff]")  # which the library refuses
# Qwen's pre-tokenizer. No token spans two pieces, so more text can change only the last piece.
QWEN_PIECE = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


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


def qwen_encoder(locate: Locate | None, dummy_vocabulary: int) -> Encode:
    """Read Qwen's byte-level BPE, which has no control tokens. Without `locate`, make one up."""
    if locate is None:
        return dummy_encoder(QWEN_PIECE, dummy_vocabulary)
    vocabulary, merges = locate("vocab.json"), locate("merges.txt")
    try:
        tokenizer = Tokenizer(models.BPE.from_file(str(vocabulary), str(merges)))
    except Exception as error:  # the library raises plain Exception
        raise WorkbenchError(
            f"Cannot read {str(vocabulary)!r} or merges.txt: {one_line(error)}."
        ) from error
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(QWEN_PIECE), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return lambda text: tokenizer.encode(SURROGATE.sub("", text)).ids
