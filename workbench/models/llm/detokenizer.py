"""From tokens to pieces of text that will not change, with stop strings kept out."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


class Detokenizer:
    def __init__(self, tokenizer: Tokenizer, stops: Sequence[str]) -> None:
        self._tokenizer, self._stops = tokenizer, stops
        self._held = ""  # the end of the text, while it could be the start of a stop string
        self.pieces: list[str] = []
        self.rewind([])

    def decode(self, token: int) -> str:
        """Give the text that a token completes. A character waits for its last byte."""
        return self._stream.step(self._tokenizer, token) or ""

    def rewind(self, tokens: Sequence[int]) -> None:
        """Return `decode` to the state that it had after `tokens`."""
        self._stream: DecodeStream = DecodeStream(skip_special_tokens=True)
        for token in tokens:
            self.decode(token)

    def add(self, text: str) -> bool:
        """Append decoded text, and say whether a stop string has come."""
        self._held = held = self._held + text
        if found := [at for stop in self._stops if (at := held.find(stop)) >= 0]:
            self._held = held[: min(found)]
            return True
        starts = (n for n in range(len(held)) if any(s.startswith(held[n:]) for s in self._stops))
        self._release(next(starts, len(held)))
        return False

    def finish(self) -> None:
        self._release(len(self._held))

    def _release(self, count: int) -> None:
        if count:
            self.pieces.append(self._held[:count])
            self._held = self._held[count:]
