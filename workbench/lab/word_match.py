"""Decides whether a transcript differs from its text by more than spelling or a small slip."""

from collections.abc import Sequence
from itertools import groupby

import regex
from rapidfuzz.distance import Levenshtein

from workbench.text import espeak
from workbench.text.segments import primary_language

_LEAST_SOUNDS = 3  # Whisper often gets fewer wrong, as in "a" for "the"
_LEAST_SHARE = 1 / 3  # of the sounds of the words that differ
_NOT_A_SOUND = regex.compile(r"\([\w-]+\)|[\P{L}\p{Lm}]")  # changes of language, stress, length
_NUMBER = regex.compile(r"\d+(?:[-/:.,]\d+)*")


def with_numbers_as_typed(heard: str, text: str) -> str:
    """Whisper has its own marks between digits: "3-4" for "3/4", and "1045" for "10:45"."""
    typed = {regex.sub(r"\D", "", number): number for number in _NUMBER.findall(text)}

    def as_typed(match: regex.Match[str]) -> str:
        number: str = typed.get(regex.sub(r"\D", "", match[0]), match[0])
        has_other_value = (number.count(".") == 1) != (match[0].count(".") == 1)
        return match[0] if has_other_value and ":" not in number else number

    return _NUMBER.sub(as_typed, heard)


def sounds_different(said: Sequence[str], heard: Sequence[str], language: str) -> bool:
    """Both are normalized words. Each run that differs is compared by its sounds."""
    if not heard:
        return bool(said)
    blocks = Levenshtein.opcodes(said, heard)
    for is_equal, group in groupby(blocks, key=lambda block: block.tag == "equal"):
        first, last = (run := [*group])[0], run[-1]
        pair = said[first.src_start : last.src_end], heard[first.dest_start : last.dest_end]
        if not is_equal and _differ(*pair, primary_language(language)):
            return True
    return False


def _differ(said: Sequence[str], heard: Sequence[str], language: str) -> bool:
    if "".join(said) == "".join(heard):  # such as "10 45" and "1045"
        return False
    texts = " ".join(said), " ".join(heard)
    by_digit = (_sounds(regex.sub(r"(?<=\d)(?=\d)", " ", text), language) for text in texts)
    if Levenshtein.distance(*by_digit) <= 1:  # such as "134" and "13 for"
        return False
    ours, theirs = (_sounds(text, language) for text in texts)
    least = max(_LEAST_SOUNDS, _LEAST_SHARE * max(len(ours), len(theirs)))
    return Levenshtein.distance(ours, theirs) >= least


def _sounds(text: str, language: str) -> str:
    ipa = espeak.to_ipa(text, language) if espeak.has_language(language) else text
    return _NOT_A_SOUND.sub("", ipa)
