"""Text to tokens, from tekken.json. A user's text never gives a control token."""

from abc import ABC, abstractmethod
from base64 import b64decode
from itertools import pairwise
from pathlib import Path

import regex

from workbench.errors import WorkbenchError, one_line
from workbench.models.autoregressive.dummy import dummy_tokens
from workbench.models.loading.configs import read_json

_BEFORE_VOICE = ("<s>", "[BEGIN_AUDIO]")
_AFTER_VOICE = "[NEXT_AUDIO_TEXT]"
_AFTER_TEXT = ("[REPEAT_AUDIO_TEXT]", "[BEGIN_AUDIO]")
_MARKERS = (*_BEFORE_VOICE, _AFTER_VOICE, *_AFTER_TEXT)
MARKER_ROWS = len(_MARKERS)


class TextTokenizer(ABC):
    _markers: dict[str, int]

    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    def around_voice(self, tokens: list[int]) -> tuple[list[int], list[int]]:
        """The prompt for those tokens: what goes before the voice's rows, and what after."""
        ids = self._markers
        return (
            [ids[name] for name in _BEFORE_VOICE],
            [ids[_AFTER_VOICE], *tokens, *(ids[name] for name in _AFTER_TEXT)],
        )


class Tekken(TextTokenizer):
    """Byte-pair encoding with no list of merges: a pair's priority is the rank of its union."""

    def __init__(self, path: Path, vocabulary: int) -> None:
        data = read_json(path)
        try:
            config = data["config"]
            self._pieces = regex.compile(config["pattern"])
            size, first = config["default_vocab_size"], config["default_num_special_tokens"]
            used = data["vocab"][: size - first]  # the file has more than the model knows
            self._ids = {b64decode(t["token_bytes"]): first + t["rank"] for t in used}
            specials = {token["token_str"]: token["rank"] for token in data["special_tokens"]}
            self._markers = {name: specials[name] for name in _MARKERS}
            ids = [*self._markers.values(), *(self._ids[bytes([n])] for n in range(256))]
            if not all(0 <= n < vocabulary for n in (*ids, *self._ids.values())):
                raise ValueError(f"its tokens are not among the model's {vocabulary:,}")
        except (KeyError, TypeError, ValueError, regex.error) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
            raise WorkbenchError(
                f"Cannot read {str(path)!r}: {problem}. Use the one that came with the weights."
            ) from error

    def encode(self, text: str) -> list[int]:
        pieces = (match[0].encode(errors="ignore") for match in self._pieces.finditer(text))
        return [self._ids[part] for piece in pieces for part in self._merge(piece)]

    def _merge(self, piece: bytes) -> list[bytes]:
        ids = self._ids
        if piece in ids:  # even if no chain of merges leads to it
            return [piece]
        parts = [bytes([byte]) for byte in piece]
        while pairs := [
            (ids[a + b], n) for n, (a, b) in enumerate(pairwise(parts)) if a + b in ids
        ]:
            _, n = min(pairs)
            parts[n : n + 2] = [parts[n] + parts[n + 1]]
        return parts


class DummyTokenizer(TextTokenizer):
    """A token for each word and mark, which is about as many as the real one gives."""

    def __init__(self, vocabulary: int) -> None:
        self._markers, self._vocabulary = dict.fromkeys(_MARKERS, 0), vocabulary

    def encode(self, text: str) -> list[int]:
        return dummy_tokens(regex.findall(r"\p{L}+|\S", text), self._vocabulary)
