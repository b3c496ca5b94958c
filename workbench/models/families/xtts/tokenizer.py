"""Cleaned text to tokens."""

from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.models.families.xtts.config import TEXT_TOKENS
from workbench.models.loading.tokenizer import read_tokenizer


class TextTokenizer:
    def __init__(self, path: Path | None, dummy_size: int = TEXT_TOKENS) -> None:
        """Without a `path`, every two characters are one made-up token."""
        self._tokenizer = read_tokenizer(path) if path else None
        self.size, self.start, self.stop = dummy_size, 0, 0
        if self._tokenizer:
            ids = self._tokenizer.get_vocab()
            if missing := sorted({"[START]", "[STOP]", "[SPACE]"} - ids.keys()):
                raise WorkbenchError(
                    f"{str(path)!r} lacks {missing[0]}. Use XTTS's own vocab.json."
                )
            self.size, self.start, self.stop = max(ids.values()) + 1, ids["[START]"], ids["[STOP]"]

    def encode(self, text: str, language_tag: str) -> list[int]:
        if self._tokenizer is None:
            return [0, *(ord(letter) % self.size for letter in text[::2])]
        return list(self._tokenizer.encode(f"[{language_tag}]{text.replace(' ', '[SPACE]')}").ids)
