"""Text to tokens. A user's text never gives a control token."""

from pathlib import Path

import regex
from tokenizers import Tokenizer

from workbench.errors import WorkbenchError
from workbench.models.autoregressive.dummy import dummy_tokens
from workbench.models.loading.tokenizer_file import SURROGATE, read_tokenizer

_PIECES = regex.compile(r" ?\w+|.")


def read_plain_tokenizer(path: Path) -> Tokenizer:
    tokenizer = read_tokenizer(path)
    tokenizer.encode_special_tokens = True
    return tokenizer


class TextTokenizer:
    def __init__(self, path: Path, size: int) -> None:
        self._tokenizer = read_plain_tokenizer(path)
        if self._tokenizer.get_vocab_size() > size:
            raise WorkbenchError(
                f"{str(path)!r} has more tokens than the model's {size:,}. Use the model's own."
            )

    def encode(self, text: str, is_whole: bool = True) -> list[int]:
        """No token crosses the tokenizer's own split, so only the last piece can still change."""
        found = self._tokenizer.encode(SURROGATE.sub("", text), add_special_tokens=False)
        pieces = found.word_ids
        return list(found.ids if is_whole or not pieces else found.ids[: pieces.index(pieces[-1])])


class DummyTokenizer:
    """A token for each word or mark, which is about as many as a real one gives."""

    def __init__(self, size: int) -> None:
        self._size = size

    def encode(self, text: str, is_whole: bool = True) -> list[int]:
        return dummy_tokens(_PIECES.findall(text)[: None if is_whole else -1], self._size)
