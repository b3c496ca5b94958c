"""A segment's phonemes, and which of them belong to which word."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

from rapidfuzz.distance import Levenshtein

from workbench.text import espeak
from workbench.text.segments import Segment, Word
from workbench.text.tokens import OPENERS

_MARKS = {
    **{mark: mark for mark in ",.;:!?"},
    **dict.fromkeys("，、،—–", ","),
    **dict.fromkeys("。．…।॥۔։።", "."),
    **dict.fromkeys("；؛", ";"),
    **dict.fromkeys("？؟", "?"),
    "：": ":",
    "！": "!",
}
_ENDING = re.compile(f"([{''.join(_MARKS)}])[{''.join(_MARKS)}]*[\"'”’»)\\]」』）]*$")
_LONE_A = re.compile(r"(?<![\w'-])A(?![\w'-])")


@dataclass(frozen=True, slots=True)
class Phonemes:
    symbols: str  # IPA in decomposed form, with spaces and the marks , . ; : ! ?
    spans: Sequence[range]  # one for each word of the segment
    # The words, by index, whose sounds a rule or the user chose. No lexicon should replace them.
    fixed: frozenset[int] = frozenset()


def phonemize(segment: Segment, voice: str, tied: bool = False) -> Phonemes:
    """espeak-ng reads a clause at a time, since a word's sound depends on its neighbours."""
    clauses = list(_clauses(segment, voice.startswith("en")))
    texts = [" ".join(words) for words, _ in clauses]
    texts += [word for words, _ in clauses for word in words]
    said = [unicodedata.normalize("NFD", ipa) for ipa in espeak.each_to_ipa(texts, voice, tied)]
    symbols, alone = "", iter(said[len(clauses) :])
    spans: list[range] = []
    for (words, ending), ipa in zip(clauses, said, strict=False):
        places = _align(list(islice(alone, len(words))), ipa)
        spans += [range(len(symbols) + start, len(symbols) + end) for start, end in places]
        symbols += ipa + ending
    named = (at for at, word in enumerate(segment.words) if _name_letters(word) != word.spoken)
    return Phonemes(symbols, spans, frozenset(named if voice.startswith("en") else ()))


def _clauses(segment: Segment, is_english: bool) -> Iterator[tuple[list[str], str]]:
    """Each clause's words, with the punctuation and the space that follow the clause."""
    words = []
    for count, word in enumerate(segment.words, start=1):
        words.append(_name_letters(word) if is_english else word.spoken)
        ending = _ENDING.search(word.spoken) if word.boundary else None
        if ending or count == len(segment.words):
            mark = _MARKS[ending[1]] if ending else ""
            has_space = mark in (",", ";", ":") or count < len(segment.words)
            yield words, f"{mark} " if has_space else mark
            words = []


def _name_letters(word: Word) -> str:
    """espeak-ng takes a lone "A" for the article, even in "six A M" or "A. A. Milne"."""
    return word.spoken if word.typed.strip(OPENERS) == "A" else _LONE_A.sub("eigh", word.spoken)


def _align(alone: list[str], together: str) -> list[tuple[int, int]]:
    """Where each word lies in `together`, given its phonemes when said alone.

    Counting spaces would not do: espeak-ng joins "of the", and makes four words of "1984".
    """
    joined = " ".join(alone)
    moved = [len(together)] * (len(joined) + 2)
    for _, start, stop, to_start, to_stop in Levenshtein.opcodes(joined, together).as_list():
        for index in range(start, stop):
            moved[index] = min(to_start + index - start, to_stop)
    starts = [0, *accumulate(len(word) + 1 for word in alone)]
    places, end = [], 0
    for at, word in zip(starts, alone, strict=False):
        # In a joined pair such as "was a", the second word's first sound aligns with the space.
        start = max(end, together.rfind(" ", 0, moved[at]) + 1)
        end = moved[at + len(word)]
        places.append((start, end))
    return places
