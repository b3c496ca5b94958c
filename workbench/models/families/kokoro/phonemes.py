"""Converts espeak-ng's phonemes to the ids that Kokoro was trained on.

Kokoro writes each diphthong and affricate as one symbol, and has about fifty for English.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from workbench.text.espeak import TIE
from workbench.text.phonemes import Phonemes, phonemize
from workbench.text.segments import Segment

MAX_PHONEMES = 510
_PAD = 0

_SHARED = "a^ɪ>I a^ʊ>W e^ɪ>A ɔ^ɪ>Y d^ʒ>ʤ t^ʃ>ʧ"
_ENGLISH = f"""{_SHARED} e>A ɐ>ə ɚ>əɹ ɚɹ>əɹ ə^l>ᵊl r>ɹ x>k c\u0327>k ɬ>l ɾ>T ʔ>t ʲ> \u0303>
    n\u0329>ᵊn ˌn\u0329>ᵊn l\u0329>ᵊl m\u0329>ᵊm o>ɔ"""
_CHANGES = {
    "en-us": f"{_ENGLISH} o^ʊ>O ɜː>ɜɹ ɜːɹ>ɜɹ ɪ^ə>iə ː>",
    "en-gb": f"{_ENGLISH} ə^ʊ>Q e^ə>ɛː i^ə>ɪə",
}
_OTHERS = f"{_SHARED} o^ʊ>O ə^ʊ>Q d^z>ʣ t^s>ʦ s^s>S c\u0327>ç"

_SECONDARY_STRESS = "ˌ"
_STRESS = re.compile("[ˈˌ]")
_VOWEL = re.compile("[aeiouæɐɑɒɔəɚɛɜɪʊʌᵻ]")
# The pronoun I, and any capitalised word except five that Kokoro's own phonemizer leaves
# unstressed.
_TAKES_STRESS = re.compile(r"\W*(?:i\b|(?!(?i:a|an|the|to|in)\b)[A-Z])")


@dataclass(frozen=True, slots=True)
class PhonemeIds:
    """A segment, or a part of one that is short enough for the model."""

    ids: list[int]  # with a pad at each end
    spans: dict[int, range]  # the ids of each word that starts here, by its number


@cache
def _changes(language: str) -> tuple[dict[str, str], re.Pattern[str]]:
    pairs = _CHANGES.get(language, _OTHERS).replace("^", TIE).split()
    table = dict(pair.split(">") for pair in pairs)
    return table, re.compile("|".join([*sorted(table, key=len, reverse=True), "."]))


def to_phoneme_ids(
    segment: Segment, language: str, vocabulary: Mapping[str, int]
) -> list[PhonemeIds]:
    phonemes = phonemize(segment, language, tied=True)
    table, pattern = _changes(language)
    stressed = set(_vowels_to_stress(segment, phonemes)) if language in _CHANGES else set()
    ids: list[int] = []
    positions = []  # of each character's first id
    for found in pattern.finditer(phonemes.symbols.rstrip()):
        positions += [len(ids)] * len(found[0])
        symbols = table.get(found[0], found[0])
        if found.start() in stressed:
            symbols = _SECONDARY_STRESS + symbols
        ids += [vocabulary[symbol] for symbol in symbols if symbol in vocabulary]
    positions += [len(ids)] * (len(phonemes.symbols) + 1 - len(positions))
    spans = [(positions[span.start], positions[span.stop]) for span in phonemes.spans]
    return [
        PhonemeIds(
            [_PAD, *ids[first:last], _PAD],
            {
                number: range(start - first + 1, min(stop, last) - first + 1)
                for number, (start, stop) in enumerate(spans)
                if first <= start < last or start == last == len(ids)
            },
        )
        for first, last in _parts(ids, vocabulary[" "])
    ]


def _vowels_to_stress(segment: Segment, phonemes: Phonemes) -> Iterator[int]:
    """Where English words need a stress mark that espeak-ng leaves out.

    Kokoro was trained with a mark on "I" and on most words that open a sentence. Without one, it
    gives the word so few frames that "I have sent it" is heard as "Have sent it".
    """
    for word, span in zip(segment.words, phonemes.spans, strict=True):
        within = phonemes.symbols, span.start, span.stop
        vowel = _VOWEL.search(*within)
        if vowel and _TAKES_STRESS.match(word.spoken) and not _STRESS.search(*within):
            yield vowel.start()


def _parts(ids: list[int], space: int) -> Iterator[tuple[int, int]]:
    """Split at spaces what is too long for the model, as spelled-out letters can be."""
    first = 0
    while len(ids) - first > MAX_PHONEMES:
        limit = first + MAX_PHONEMES
        last = next((at for at in range(limit, first, -1) if ids[at - 1] == space), limit)
        yield first, last
        first = last
    if ids:
        yield first, len(ids)
