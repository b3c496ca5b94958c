"""Text to tokens, from tekken.json. A user's text never gives a control token."""

from base64 import b64decode
from pathlib import Path

import regex
from tokenizers.models import BPE

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.configs import read_json
from workbench.models.loading.tokenizer import Encode, dummy_encoder

_BEFORE_VOICE = ("<s>", "[BEGIN_AUDIO]")
_AFTER_VOICE = "[NEXT_AUDIO_TEXT]"
_AFTER_TEXT = ("[REPEAT_AUDIO_TEXT]", "[BEGIN_AUDIO]")
_MARKERS = (*_BEFORE_VOICE, _AFTER_VOICE, *_AFTER_TEXT)
MARKER_ROWS = len(_MARKERS)


class TextTokenizer:
    def __init__(self, path: Path | None, vocabulary: int) -> None:
        """Without a `path`, each word and mark is one made-up token."""
        if path:
            self.encode, self._markers = _read_tekken(path, vocabulary)
        else:
            self.encode = dummy_encoder(r"\p{L}+|\S", vocabulary)
            self._markers = dict.fromkeys(_MARKERS, 0)

    def around_voice(self, tokens: list[int]) -> tuple[list[int], list[int]]:
        """Give the prompt's tokens before the voice's rows, and those after them."""
        ids = self._markers
        return (
            [ids[name] for name in _BEFORE_VOICE],
            [ids[_AFTER_VOICE], *tokens, *(ids[name] for name in _AFTER_TEXT)],
        )


def _read_tekken(path: Path, vocabulary: int) -> tuple[Encode, dict[str, int]]:
    """Give the encoder, and the ids of the markers. Bytes are written as Latin-1 characters."""
    data = read_json(path)
    try:
        config = data["config"]
        pattern = regex.compile(config["pattern"])
        size, first = config["default_vocab_size"], config["default_num_special_tokens"]
        used = data["vocab"][: size - first]  # the file has more tokens than the model
        ids = {b64decode(t["token_bytes"]).decode("latin-1"): first + t["rank"] for t in used}
        specials = {token["token_str"]: token["rank"] for token in data["special_tokens"]}
        markers = {name: specials[name] for name in _MARKERS}
        needed = [*markers.values(), *(ids[chr(byte)] for byte in range(256))]
        if not all(isinstance(n, int) and 0 <= n < vocabulary for n in (*needed, *ids.values())):
            raise ValueError(f"its tokens are not among the model's {vocabulary:,}")
    except (KeyError, TypeError, ValueError, regex.error) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise WorkbenchError(
            f"Cannot read {str(path)!r}: {problem}. Use the one that came with the weights."
        ) from error
    # Tekken lists no merges: two tokens merge at the rank of the token that they form.
    merges = [
        (token[:n], token[n:])
        for token in sorted(ids, key=ids.__getitem__)
        for n in range(1, len(token))
        if token[:n] in ids and token[n:] in ids
    ]
    bpe = BPE(ids, merges, ignore_merges=True)

    def encode(text: str) -> list[int]:
        pieces = (match[0].encode(errors="ignore") for match in pattern.finditer(text))
        return [token.id for piece in pieces for token in bpe.tokenize(piece.decode("latin-1"))]

    return encode, markers
