"""What the text front end hands to a model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

_SPACE_AFTER_WIDE_MARK = re.compile("(?<=[。，、；：！？」』）]) ")


class Boundary(IntEnum):
    """The unit of text that a word ends."""

    NONE = 0
    CLAUSE = 1
    SENTENCE = 2


@dataclass(frozen=True, slots=True)
class Word:
    """A stretch of the text as typed, and how it is said."""

    spoken: str  # may be several words, and keeps the punctuation that follows it
    typed: str  # without markup
    start: int  # in code points, from the start of the request's text
    end: int
    boundary: Boundary = Boundary.NONE
    ipa: str = ""  # the user's own, for a model that reads phonemes; others read `spoken`


@dataclass(frozen=True, slots=True)
class Delivery:
    """The voice and the speaking rate that markup asks for."""

    voice: str | None = None  # None for the request's own
    rate: float = 1.0  # multiplies the request's speed


@dataclass(frozen=True, slots=True)
class Segment:
    """A clause or a sentence: what a model conditions on at once.

    One with no words is a pause or a change of delivery. The engine acts on it, and no model
    sees it.
    """

    words: tuple[Word, ...] = ()
    pause_s: float = 0.0
    follows_speed: bool = False  # true for a pause that the text's layout implies
    delivery: Delivery | None = None  # of the segments after it

    @property
    def text(self) -> str:
        return join_words(word.spoken for word in self.words)


@dataclass(frozen=True, slots=True)
class TextRules:
    """How a model wants its text."""

    language: str  # such as `en` or `en_GB`
    max_chars: int  # in one segment
    # Lower limits for the first segments, which a listener waits for. With any, the first clause
    # goes alone.
    opening_chars: tuple[int, ...] = ()
    spells_out: bool = True  # false for a model that reads digits and symbols itself
    by_word: bool = False  # each word is a segment, for a model that reads as it speaks
    also_reads: tuple[str, ...] = ()  # more languages, whose scripts it accepts
    reads_ipa: bool = False  # true for a model that is given phonemes
    sentence_gap_s: float = 0.0  # added between sentences, for a model that leaves too little


def join_words(words: Iterable[str]) -> str:
    return _SPACE_AFTER_WIDE_MARK.sub("", " ".join(words))


def primary_language(code: str) -> str:
    return re.split("[-_]", code.lower())[0]
