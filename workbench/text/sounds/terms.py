"""A segment as single words, each of which knows its neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import regex

from workbench.text.segments import Word

_TERM = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:'\p{L}+)*")
_OPENS_A_SENTENCE = regex.compile(r"""[.!?:…—]|(?:^|\s)["“‘'(]""")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


@dataclass(eq=False, slots=True)
class Term:
    """One run of letters or digits. A `Word` such as "5a" or "lead-free" has several."""

    text: str
    word: Word
    index: int  # of that word in its segment
    start: int  # in the word's spoken form
    gap_before: str  # the spaces and punctuation since the term before
    gap_after: str
    position: int
    terms: Sequence["Term"] = field(repr=False)  # all of the segment's

    @property
    def low(self) -> str:
        return self.text.lower()

    @property
    def is_first(self) -> bool:
        """Whether it opens a sentence or a quotation, where any word has a capital."""
        return not self.position or bool(_OPENS_A_SENTENCE.search(self.gap_before))

    @property
    def is_name(self) -> bool:
        return self.text.istitle() and not self.is_first and self.text != "I"

    @property
    def before(self) -> "Term":
        """The term before, or `NO_TERM` if punctuation lies between."""
        is_joined = self.position and self.gap_before in (" ", "-")
        return self.terms[self.position - 1] if is_joined else NO_TERM

    @property
    def after(self) -> "Term":
        is_joined = self.position + 1 < len(self.terms) and self.gap_after in (" ", "-")
        return self.terms[self.position + 1] if is_joined else NO_TERM


NO_TERM = Term("", Word("", "", 0, 0), -1, 0, "", "", 0, ())


def split_terms(words: Sequence[Word]) -> list[Term]:
    terms: list[Term] = []
    text, end = " ".join(word.spoken for word in words), 0
    for index, offset, match in _matches(words):
        gap, end = text[end : offset + match.start()], offset + match.end()
        if terms:
            terms[-1].gap_after = gap
        terms.append(Term(match[0], words[index], index, match.start(), gap, "", len(terms), terms))
    if terms:
        terms[-1].gap_after = text[end:]
    return terms


def _matches(words: Sequence[Word]) -> Iterator[tuple[int, int, regex.Match[str]]]:
    offset = 0
    for index, word in enumerate(words):
        yield from ((index, offset, match) for match in _TERM.finditer(word.spoken))
        offset += len(word.spoken) + 1
