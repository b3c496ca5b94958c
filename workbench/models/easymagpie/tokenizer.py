"""Text to tokens. A user's text never gives a control token."""

import zlib
from pathlib import Path

import regex
from tokenizers import Tokenizer

from workbench.errors import WorkbenchError, one_line

_SURROGATE = regex.compile("[\ud800-\udfff]")
_PIECES = regex.compile(r" ?\w+|.")


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # it raises nothing narrower
        raise WorkbenchError(
            f"Cannot read {str(path)!r}: {one_line(error)}. Fetch the file again."
        ) from error
    tokenizer.encode_special_tokens = True
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class TextTokenizer:
    def __init__(self, path: Path, size: int) -> None:
        self._tokenizer = read_tokenizer(path)
        if self._tokenizer.get_vocab_size() > size:
            raise WorkbenchError(
                f"{str(path)!r} has more tokens than the model's {size:,}. Use the model's own."
            )

    def encode(self, text: str, is_whole: bool = True) -> list[int]:
        """No token crosses the tokenizer's own split, so only the last piece can still change."""
        found = self._tokenizer.encode(_SURROGATE.sub("", text), add_special_tokens=False)
        pieces = found.word_ids
        return list(found.ids if is_whole or not pieces else found.ids[: pieces.index(pieces[-1])])


class DummyTokenizer:
    """A token for each word or mark, which is about as many as a real one gives."""

    def __init__(self, size: int) -> None:
        self._size = size

    def encode(self, text: str, is_whole: bool = True) -> list[int]:
        pieces = _PIECES.findall(text)[: None if is_whole else -1]
        return [zlib.crc32(piece.encode(errors="ignore")) % self._size for piece in pieces]
