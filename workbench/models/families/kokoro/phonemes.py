"""Converts a segment to the phonemes that Kokoro was trained on, and to their ids.

Kokoro writes each diphthong and affricate as one symbol, and has about fifty for English.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

from workbench.models.families.kokoro.english import Reading, look_up, unlisted
from workbench.text.espeak import TIE, each_to_ipa
from workbench.text.phonemes import Phonemes, phonemize
from workbench.text.segments import Segment
from workbench.text.sounds.ipa import check_known

OPENING_CHARS = (160,)  # the limit for a request's first segment
MAX_PHONEMES = 510
_PAD = 0

_SHARED = "a^ɪ>I a^ʊ>W e^ɪ>A ɔ^ɪ>Y d^ʒ>ʤ t^ʃ>ʧ"
_ENGLISH = f"""{_SHARED} e>A ɐ>ə ɚ>əɹ ɚɹ>əɹ ə^l>ᵊl r>ɹ x>k c\u0327>k ɬ>l ɾ>T ʔ>t ʲ> \u0303>
    n\u0329>ᵊn ˌn\u0329>ᵊn l\u0329>ᵊl m\u0329>ᵊm o>ɔ"""
_CHANGES = {
    "en-us": f"{_ENGLISH} o^ʊ>O ɜː>ɜɹ ɜːɹ>ɜɹ ɪ^ə>iə ɪə>iə ː>",
    "en-gb": f"{_ENGLISH} ə^ʊ>Q e^ə>ɛː i^ə>ɪə iə>ɪə",
}
_OTHERS = f"{_SHARED} o^ʊ>O ə^ʊ>Q d^z>ʣ t^s>ʦ s^s>S c\u0327>ç"
_MARKS = " ,.;:!?"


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


def transcribe(segment: Segment, language: str) -> Phonemes:
    """A segment's phonemes in Kokoro's symbols. `language` is espeak-ng's, such as `en-gb`."""
    phonemes = _convert(phonemize(segment, language, tied=True), language)
    return _with_lexicon(segment, phonemes, language) if language in _CHANGES else phonemes


def _convert(phonemes: Phonemes, language: str) -> Phonemes:
    table, pattern = _changes(language)
    symbols, positions = "", []  # where each of espeak-ng's characters went
    for found in pattern.finditer(phonemes.symbols.rstrip()):
        positions += [len(symbols)] * len(found[0])
        symbols += table.get(found[0], found[0]).replace(TIE, "")
    positions += [len(symbols)] * (len(phonemes.symbols) + 1 - len(positions))
    spans = [range(positions[span.start], positions[span.stop]) for span in phonemes.spans]
    return Phonemes(symbols, spans, phonemes.fixed)


def _with_lexicon(segment: Segment, phonemes: Phonemes, language: str) -> Phonemes:
    edges = [0, *(span.start for span in phonemes.spans[1:]), len(phonemes.symbols)]
    readings, marks = [], []
    for at, (word, (start, stop)) in enumerate(zip(segment.words, pairwise(edges), strict=True)):
        sounds = phonemes.symbols[start:stop].rstrip(_MARKS)
        marks.append(phonemes.symbols[start + len(sounds) : stop].replace(" ", ""))
        spoken, is_fixed = ("", True) if word.ipa else (word.spoken, at in phonemes.fixed)
        readings.append(Reading(spoken, sounds.strip(), bool(marks[-1]), is_fixed))
    texts = [*unlisted(readings, language)]
    alone = _each_alone(texts, language) if texts else {}
    symbols, spans = "", []
    for sounds, mark in zip(look_up(readings, alone, language), marks, strict=True):
        symbols += " " if symbols and sounds else ""
        spans.append(range(len(symbols), len(symbols) + len(sounds)))
        symbols += sounds + mark
    return Phonemes(symbols, spans, phonemes.fixed)


def _each_alone(texts: list[str], language: str) -> dict[str, str]:
    """A word in lower case goes first. Without it, espeak-ng takes "AP" for a shouted "ap"."""
    said = each_to_ipa([f"understandably {text}" for text in texts], language, tied=True)
    own = (Phonemes(unicodedata.normalize("NFD", ipa).partition(" ")[2], ()) for ipa in said)
    return {text: _convert(each, language).symbols for text, each in zip(texts, own, strict=True)}


def to_phoneme_ids(
    segment: Segment, language: str, vocabulary: Mapping[str, int]
) -> list[PhonemeIds]:
    phonemes = transcribe(segment, language)
    check_known(segment.words, phonemes.symbols, phonemes.spans, vocabulary)
    ids = [vocabulary[symbol] for symbol in phonemes.symbols if symbol in vocabulary]
    positions = [0, *accumulate(symbol in vocabulary for symbol in phonemes.symbols)]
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
