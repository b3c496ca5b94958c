"""Cuts spoken words into segments of the size that a model wants, and puts pauses between them."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from workbench.text.normalizer import is_sayable
from workbench.text.segments import Boundary, Segment, TextRules, Word, primary_language
from workbench.text.tokens import Block, Break

# Added to the gap that follows any sentence.
GAPS_S = {Block.ITEM: 0.15, Block.PARAGRAPH: 0.4, Block.HEADING: 0.7, Block.SCENE: 1.4}
_FIRST_CLAUSE_CHARS = 12  # a shorter first clause would end before the next is ready

_CLAUSE_STARTS = "and but or so because while when which who that where although if until unless"
_PHRASE_STARTS = "in on at to for with from by over under before after through across into about"
_NEVER_BEFORE_CUT = "a an the my your his her its our their this of very is are was were has have"


class Cutter:
    def __init__(self, rules: TextRules) -> None:
        self.rules = rules
        self._words: list[Word] = []
        self._chars = -1  # of those words, with spaces between them
        self._num_cuts = 0
        self._latest: Word | None = None  # the last word sent, with `rules.by_word`
        self._ended = Block.NONE  # the largest block that has ended since the last word
        self._may_add_gap = False  # false at the start, and after a pause that the text asks for

    def add(self, item: Word | Break) -> Iterator[Segment]:
        if isinstance(item, Break):
            yield from self._add_break(item)
            return
        if is_word := is_sayable(item):
            yield from self._gap()
            self._may_add_gap = True
        yield from (self._add_by_word if self.rules.by_word else self._add)(item, is_word)
        if item.boundary is Boundary.SENTENCE and not self.rules.by_word:
            self._ended = max(self._ended, Block.SENTENCE)

    def _add_break(self, item: Break) -> Iterator[Segment]:
        if self._words and item.pause_s != 0:
            if item.block:
                self._words[-1] = replace(self._words[-1], boundary=Boundary.SENTENCE)
            yield self._cut(len(self._words))
        self._ended = max(self._ended, item.block)
        if item.pause_s is not None:
            self._may_add_gap = False
        if item.pause_s:
            self._latest = None
            yield Segment(pause_s=item.pause_s)
        if item.delivery:
            yield from self._gap()
            self._latest, self._may_add_gap = None, False
            yield Segment(delivery=item.delivery)

    def _gap(self) -> Iterator[Segment]:
        """What comes between a block and the next word, now that there is one."""
        ended, self._ended = self._ended, Block.NONE
        if not ended:
            return
        if (latest := self._latest) and not latest.boundary:  # such as a heading
            yield Segment((Word(".", "", latest.end, latest.end, Boundary.SENTENCE),))
        if self._may_add_gap and (gap_s := self.rules.sentence_gap_s + GAPS_S.get(ended, 0)):
            yield Segment(pause_s=gap_s, follows_speed=True)

    def _add(self, item: Word, is_word: bool) -> Iterator[Segment]:
        if not is_word:
            if not self._words or item.boundary <= self._words[-1].boundary:
                return
            item = _with_marks(self._words.pop(), item)
            self._recount_chars()
        elif item.spoken.startswith(("(", "（")) and self._words:
            self._words[-1] = _ending_a_clause(self._words[-1])
        if item.spoken.endswith((")", "）")):
            item = _ending_a_clause(item)
        for word in self._split(item):
            self._words.append(word)
            self._chars += _size(word) + 1
            while self._chars > self._limit() and len(self._words) > 1:
                yield self._cut(self._best_cut())
            goes_early = self.rules.opening_chars and not self._num_cuts
            if word.boundary is Boundary.SENTENCE or (
                goes_early and word.boundary and self._chars >= _FIRST_CLAUSE_CHARS
            ):
                yield self._cut(len(self._words))

    def _add_by_word(self, item: Word, is_word: bool) -> Iterator[Segment]:
        latest = None if self._ended else self._latest
        if is_word or (latest and item.spoken and item.typed):
            self._latest = item
            yield from (Segment((word,)) for word in self._split(item))
        elif latest and item.boundary > latest.boundary:  # a table's cell
            self._latest = replace(item, start=latest.end, end=latest.end)
            yield Segment((self._latest,))

    def _split(self, word: Word) -> list[Word]:
        if not self.rules.reads_ipa or not word.ipa:
            return _split_long_word(
                replace(word, ipa="") if word.ipa else word, self.rules.max_chars
            )
        return [replace(word, spoken=word.spoken[-self.rules.max_chars :])]  # the IPA is said

    def _limit(self) -> int:
        opening = self.rules.opening_chars
        return opening[self._num_cuts] if self._num_cuts < len(opening) else self.rules.max_chars

    def _best_cut(self) -> int:
        """How many words to cut: up to the strongest boundary past a third of the limit."""
        ends = [end - 1 for end in accumulate(_size(word) + 1 for word in self._words)]
        limit, is_english = self._limit(), primary_language(self.rules.language) == "en"

        def rank(count: int) -> tuple[bool, int, int]:
            last, following = self._words[count - 1 : count + 1]
            strength = (
                3 if last.boundary else _english_boundary(last, following) if is_english else 0
            )
            return ends[count - 1] >= limit / 3, strength, count

        return max((n for n, end in enumerate(ends, start=1) if end <= limit), key=rank, default=1)

    def _cut(self, count: int) -> Segment:
        segment, self._words = Segment(tuple(self._words[:count])), self._words[count:]
        self._num_cuts += 1
        self._recount_chars()
        return segment

    def _recount_chars(self) -> None:
        self._chars = sum(_size(word) + 1 for word in self._words) - 1


def _size(word: Word) -> int:
    return max(len(word.spoken), len(word.ipa))


def _ending_a_clause(word: Word) -> Word:
    return replace(word, boundary=word.boundary or Boundary.CLAUSE)


def _english_boundary(last: Word, following: Word) -> int:
    if last.spoken.lower() in f"{_CLAUSE_STARTS} {_PHRASE_STARTS} {_NEVER_BEFORE_CUT}".split():
        return -1
    start = following.spoken.lower()
    return 2 if start in _CLAUSE_STARTS.split() else 1 if start in _PHRASE_STARTS.split() else 0


def _with_marks(word: Word, marks: Word) -> Word:
    """Join to a word the punctuation that stood apart from it, as after an emoji or in French."""
    word = replace(word, spoken=word.spoken + marks.spoken, boundary=marks.boundary)
    if not marks.typed:
        return word
    space = " " if marks.start > word.end and marks.typed[0] not in ".," else ""
    return replace(word, typed=word.typed + space + marks.typed, end=marks.end)


def _split_long_word(word: Word, max_chars: int) -> list[Word]:
    """Split a word whose spoken form is too long for one segment. The parts share its text."""
    if len(word.spoken) <= max_chars:
        return [word]
    parts = textwrap.wrap(word.spoken, max_chars)
    typed = [len(word.typed) * index // len(parts) for index in range(len(parts) + 1)]
    edges = [*(min(word.start + at, word.end) for at in typed[:-1]), word.end]
    boundaries = [*[Boundary.NONE] * (len(parts) - 1), word.boundary]
    return [
        Word(part, word.typed[typed[n] : typed[n + 1]], edges[n], edges[n + 1], boundaries[n])
        for n, part in enumerate(parts)
    ]
