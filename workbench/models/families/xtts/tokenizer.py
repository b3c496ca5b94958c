"""Cleaned text to tokens."""

from abc import ABC, abstractmethod
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.models.loading.tokenizer_file import read_tokenizer

_DUMMY_CHARS = 2  # to a token


class TextTokenizer(ABC):
    size: int
    start: int
    stop: int

    @abstractmethod
    def encode(self, text: str, tag: str) -> list[int]:
        """`tag` names the language."""


class MakersTokenizer(TextTokenizer):
    def __init__(self, path: Path) -> None:
        self._tokenizer = read_tokenizer(path)
        ids = self._tokenizer.get_vocab()
        if missing := sorted({"[START]", "[STOP]", "[SPACE]"} - ids.keys()):
            raise WorkbenchError(f"{str(path)!r} lacks {missing[0]}. Use XTTS's own vocab.json.")
        self.size, self.start, self.stop = max(ids.values()) + 1, ids["[START]"], ids["[STOP]"]

    def encode(self, text: str, tag: str) -> list[int]:
        return list(self._tokenizer.encode(f"[{tag}]{text.replace(' ', '[SPACE]')}").ids)


class DummyTokenizer(TextTokenizer):
    def __init__(self, size: int) -> None:
        self.size, self.start, self.stop = size, 0, 0

    def encode(self, text: str, tag: str) -> list[int]:
        return [0, *(ord(letter) % self.size for letter in text[::_DUMMY_CHARS])]
