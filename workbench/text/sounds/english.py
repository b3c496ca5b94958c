"""Rewrites the English words whose sounds espeak-ng would get wrong, in a form that it reads."""

import re
from collections import defaultdict
from collections.abc import Sequence

from workbench.text.segments import Word
from workbench.text.sounds import heteronyms, interjections, letters
from workbench.text.sounds.terms import Term, split_terms

# espeak-ng reads [[phonemes]] only between spaces, and not beside a quote or a bracket.
_PHONEMES = re.compile(r"""[-"'“‘(]*(\[\[.*?\]\])[-"'”’)]*""")


def rewrite(words: Sequence[Word], is_american: bool) -> dict[int, str]:
    """What espeak-ng should read in place of some words, by their index."""
    changes: dict[int, list[tuple[Term, str]]] = defaultdict(list)
    for term in split_terms(words):
        if not term.word.ipa and (said := _read(term, is_american)):
            changes[term.index].append((term, said))
    return {index: _apply(words[index].spoken, found) for index, found in changes.items()}


def _read(term: Term, is_american: bool) -> str | None:
    if stammer := interjections.read_stammer(term):
        return stammer
    if term.low == "a":
        return "[['eI]]" if letters.is_letter_a(term) else None
    said = (
        interjections.read_interjection(term)
        or letters.read_numeral(term, is_american)
        or letters.read_capitals(term, is_american)
    )
    if said and said != term.low:
        return said
    if sounds := heteronyms.choose(term, is_american):
        return f"[[{sounds}]]"
    return said or interjections.shorten(term)


def _apply(spoken: str, changes: list[tuple[Term, str]]) -> str:
    for term, said in reversed(changes):
        spoken = spoken[: term.start] + said + spoken[term.start + len(term.text) :]
    return _PHONEMES.sub(r" \1 ", spoken)
