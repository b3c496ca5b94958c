"""The form in which the model was trained to get its text, and the size of its passages."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sentencepiece import SentencePieceProcessor

from workbench.errors import WorkbenchError
from workbench.models.autoregressive.passage import Passage
from workbench.models.families.pocket.config import PocketConfig
from workbench.models.loading.hub import Locate
from workbench.models.loading.tokenizer import dummy_encoder, read_tokenizer
from workbench.text.segments import Word

TARGET_TOKENS = 50  # beyond it, the model may skip words
_MAX_CLAUSE_TOKENS = 80  # a longer clause is halved, to bound a passage's memory
MAX_TEXT_TOKENS = _MAX_CLAUSE_TOKENS + 16  # with what `prepare` adds
_FEW_WORDS = 4
_STOPS, _PAUSES, _CLOSERS = ".!?…", ",;:-\u2013\u2014", "\"'”\u2019)]»"
_MARK_AFTER_STOP = re.compile(rf"(?<=[{_STOPS}])\s*[,;:]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def max_frames(tokens: int, frame_rate: float) -> int:
    """The makers' limit on a passage: 2 s, and a third of a second for each token."""
    return math.ceil((tokens / 3 + 2) * frame_rate)


def _read_encoder(config: PocketConfig, locate: Locate | None) -> Callable[[str], list[int]]:
    table = config.flow_lm.lookup_table
    if locate is None:
        return dummy_encoder(r"\w{1,6}|\S", table.n_bins)
    encode: Callable[[str], list[int]]
    if (path := locate(table.file)).suffix == ".json":
        tokenizer = read_tokenizer(path)
        size, encode = tokenizer.get_vocab_size(), lambda text: tokenizer.encode(text).ids
    else:
        try:
            pieces = SentencePieceProcessor(str(path))
        except (OSError, RuntimeError) as error:
            raise WorkbenchError(f"Cannot read {str(path)!r}. Fetch it again.") from error
        size, encode = pieces.vocab_size(), pieces.encode
    if size != table.n_bins:
        raise WorkbenchError(
            f"{str(path)!r} has {size:,} tokens, and the model has {table.n_bins:,}. "
            "Use the tokenizer that came with its weights."
        )
    return encode


class TextTokenizer:
    def __init__(self, config: PocketConfig, locate: Locate | None) -> None:
        self._config, self._encode = config, _read_encoder(config, locate)
        self._replacements = str.maketrans(config.replace_characters)

    def _clean(self, text: str) -> str:
        text = " ".join(_SURROGATE.sub("", text).translate(self._replacements).split())
        if self._replacements:  # a quote that is removed may leave a comma after a stop
            text = _MARK_AFTER_STOP.sub("", text)
        return text.replace(";", ",") if self._config.remove_semicolons else text

    def prepare(self, text: str) -> str:
        """Make a passage look like a sentence."""
        config, text = self._config, self._clean(text)
        if config.capitalize_first_letter:
            text = text[:1].upper() + text[1:]
        body = text.rstrip(_CLOSERS + " ")
        if config.append_terminal_punctuation and body and body[-1] in _PAUSES:
            text = f"{body.rstrip(_PAUSES + ' ')}.{text[len(body) :].strip()}"
        elif config.append_terminal_punctuation and body and body[-1] not in _STOPS:
            text += "."
        is_padded = config.pad_with_spaces_for_short_inputs and len(text.split()) <= _FEW_WORDS
        return " " * 8 + text if is_padded else text

    def encode(self, text: str) -> list[int]:
        return self._encode(self.prepare(text) or ".")[:MAX_TEXT_TOKENS]

    def frames_after_end(self, text: str) -> int:
        """Count the frames that are kept from the one at which the model signals its end."""
        usual = 5 if len(self._clean(text).split()) <= _FEW_WORDS else 3
        return self._config.model_recommended_frames_after_eos or usual

    def count(self, words: Sequence[Word]) -> int:
        passage = Passage()
        for word in words:
            passage.add(word)
        return len(self._encode(self._clean(passage.text)))

    def divide(self, sentence: Sequence[Word]) -> Iterator[Sequence[Word]]:
        """Give the parts that a passage takes whole: the sentence, or if it is long its clauses."""
        if self.count(sentence) <= TARGET_TOKENS:
            yield sentence
            return
        start = 0
        for end, word in enumerate(sentence, 1):
            if end == len(sentence) or self._clean(word.spoken).endswith((",", ";", ":")):
                yield from self._halved(sentence[start:end])
                start = end

    def _halved(self, words: Sequence[Word]) -> Iterator[Sequence[Word]]:
        text = words[0].spoken
        if self.count(words) <= _MAX_CLAUSE_TOKENS or len(words) == len(text) == 1:
            yield words
            return
        if len(words) == 1:
            word, half = words[0], len(text) // 2
            words = replace(word, spoken=text[:half]), replace(word, spoken=text[half:], typed="")
        yield from self._halved(words[: len(words) // 2])
        yield from self._halved(words[len(words) // 2 :])
