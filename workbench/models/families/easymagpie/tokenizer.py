"""Text to tokens. A user's text never gives a control token."""

from pathlib import Path

from tokenizers import Tokenizer

from workbench.errors import WorkbenchError
from workbench.models.loading.tokenizer import SURROGATE, dummy_encoder, read_tokenizer

_DUMMY_PIECE = r" ?\w+|."


def read_plain_tokenizer(path: Path) -> Tokenizer:
    tokenizer = read_tokenizer(path)
    tokenizer.encode_special_tokens = True
    return tokenizer


class TextTokenizer:
    def __init__(self, path: Path | None, size: int) -> None:
        """Without a `path`, each word and mark is one made-up token."""
        self._tokenizer, self._size = read_plain_tokenizer(path) if path else None, size
        if self._tokenizer and self._tokenizer.get_vocab_size() > size:
            raise WorkbenchError(
                f"{str(path)!r} has more tokens than the model's {size:,}. Use the model's own."
            )

    def encode(self, text: str, is_whole: bool = True) -> list[int]:
        """Unless `is_whole`, leave out the last word's tokens, which more text could change."""
        if self._tokenizer is None:
            return dummy_encoder(_DUMMY_PIECE, self._size)(text)[: None if is_whole else -1]
        found = self._tokenizer.encode(SURROGATE.sub("", text), add_special_tokens=False)
        words = found.word_ids
        return list(found.ids if is_whole or not words else found.ids[: words.index(words[-1])])
