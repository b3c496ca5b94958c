"""A segment's phonemes, and which of them belong to which word."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from rapidfuzz.distance import Levenshtein

from workbench.text import espeak
from workbench.text.segments import Boundary, Segment, primary_language
from workbench.text.sounds import english, ipa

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
_MAX_CLAUSE_CHARS = 500  # espeak-ng cuts a much longer clause, even inside [[phonemes]]
_ROUND_BRACKETS = str.maketrans("[]", "()")  # or espeak-ng would read [[text]] as its phonemes


@dataclass(frozen=True, slots=True)
class Phonemes:
    symbols: str  # IPA in decomposed form, with spaces and the marks , . ; : ! ?
    spans: Sequence[range]  # one for each word of the segment
    # The words, by index, whose sounds a rule or the user chose. No lexicon should replace them.
    fixed: frozenset[int] = frozenset()


def phonemize(
    segment: Segment, voice: str, tied: bool = False, *, use_rules: bool = True
) -> Phonemes:
    """espeak-ng reads a clause at a time, since a word's sound depends on its neighbours.

    Without `use_rules`, it also chooses the sounds of English heteronyms, letters and the like.
    """
    is_english = primary_language(voice) == "en"
    words = [replace(word, spoken=word.spoken.translate(_ROUND_BRACKETS)) for word in segment.words]
    is_american = espeak.is_american(voice)
    rewritten = english.rewrite(words, is_american) if is_english and use_rules else {}
    given = {
        index: ipa.to_espeak_notation(word.ipa, voice, tied)
        for index, word in enumerate(words)
        if word.ipa
    }
    rewritten |= {index: _stand_in(sounds) for index, sounds in given.items()}
    alone = [rewritten.get(index, word.spoken) for index, word in enumerate(words)]
    clauses = list(_clauses(segment, alone))
    texts = [*alone, *(" ".join(alone[index] for index in clause) for clause, _ in clauses)]
    said = [unicodedata.normalize("NFD", each) for each in espeak.each_to_ipa(texts, voice, tied)]
    symbols, spans = "", []
    for (clause, ending), together in zip(clauses, said[len(words) :], strict=True):
        places, done = _align(said[clause.start : clause.stop], together), 0
        for index, (start, end) in zip(clause, places, strict=True):
            symbols += together[done:start]
            sounds, done = given.get(index, together[start:end]), end
            spans.append(range(len(symbols), len(symbols) + len(sounds)))
            symbols += sounds
        symbols += together[done:] + ending
    return Phonemes(symbols, spans, frozenset(rewritten))


def _stand_in(sounds: str) -> str:
    """A word that holds the place of the user's IPA, so that "the" before a vowel is right."""
    return "[['ap]]" if ipa.starts_with_a_vowel(sounds) else "[[p'ap]]"


def _clauses(segment: Segment, texts: list[str]) -> Iterator[tuple[range, str]]:
    """The indexes of each clause's words, with the punctuation and the space that follow it."""
    first = 0
    for count, word in enumerate(segment.words, start=1):
        ending = _ENDING.search(word.spoken) if word.boundary else None
        is_full = sum(map(len, texts[first : count + 1])) > _MAX_CLAUSE_CHARS
        mark = _MARKS[ending[1]] if ending else ""
        if not mark and word.boundary is Boundary.CLAUSE:  # at a bracket
            mark = ","
        if mark or is_full or count == len(segment.words):
            has_space = mark in (",", ";", ":") or count < len(segment.words)
            yield range(first, count), f"{mark} " if has_space else mark
            first = count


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
