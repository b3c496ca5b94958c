"""From tokens to pieces of text that will not change, with stop strings kept out."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


class Detokenizer:
    def __init__(self, tokenizer: Tokenizer, stops: Sequence[str]) -> None:
        self._tokenizer, self._stops = tokenizer, stops
        self._stream = DecodeStream(
            skip_special_tokens=True
        )  # it waits for a character's last byte
        self._held = ""
        self.pieces: list[str] = []

    def add(self, token: int) -> bool:
        """Whether a stop string has come."""
        self._held += self._stream.step(self._tokenizer, token) or ""
        if found := [at for stop in self._stops if (at := self._held.find(stop)) >= 0]:
            self._held = self._held[: min(found)]
            return True
        starts = range(len(self._held) + 1)
        self._release(
            next(
                (n for n in starts if any(s.startswith(self._held[n:]) for s in self._stops)),
                starts[-1],
            )
        )
        return False

    def finish(self) -> None:
        self._release(len(self._held))

    def _release(self, count: int) -> None:
        if count:
            self.pieces.append(self._held[:count])
            self._held = self._held[count:]
