"""The text front end: text in, segments out. How the text is streamed changes no segment."""

import logging
import textwrap
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import regex

from workbench.errors import WorkbenchError
from workbench.text import latex
from workbench.text.dictionary import Dictionary
from workbench.text.english.formulas import say_formula
from workbench.text.normalizer import Normalizer, is_sayable
from workbench.text.scanner import Scanner
from workbench.text.script_filter import ScriptFilter
from workbench.text.segments import Boundary, Segment, TextRules, Word, primary_language
from workbench.text.tokens import Break, Token, make_token

MAX_TEXT_CHARS = 2_000_000
_FIRST_CLAUSE_CHARS = 12  # a shorter first clause would end before the next is ready
_SILENCE_S = 0.25  # for a text with nothing to say

_log = logging.getLogger(__name__)
_VISIBLE = regex.compile(r"[^\s\p{Cf}\p{Cc}]")
_CLAUSE_STARTS = "and but or so because while when which who that where although if until unless"
_PHRASE_STARTS = "in on at to for with from by over under before after through across into about"
_NEVER_BEFORE_CUT = "a an the my your his her its our their this of very is are was were has have"


def check_length(num_chars: int) -> None:
    if num_chars > MAX_TEXT_CHARS:
        raise WorkbenchError(
            f"The text is longer than the limit of {MAX_TEXT_CHARS:,} characters. Split it up."
        )


def is_blank(text: str) -> bool:
    return not _VISIBLE.search(text)


def empty_text() -> WorkbenchError:
    return WorkbenchError("The text is empty. Give at least one word to speak.")


class Segmenter:
    """After a segment with a `delivery` it gives no more until `resume`, since the new voice may
    have other rules. Text that comes meanwhile is kept.
    """

    def __init__(
        self,
        rules: TextRules,
        normalize: bool = True,
        pronunciations: object = None,
        skip_code: bool = False,
    ) -> None:
        self._rules, self._normalize = rules, normalize
        self.is_waiting = False  # for `resume`
        self.warnings: list[str] = []  # each kind once
        self._dictionary = Dictionary({} if pronunciations is None else pronunciations)
        self._scanner = Scanner(normalize, skip_code, self._warn)
        self._scanned: deque[Token | Break] = deque()
        self._is_ending = False  # the end of the text is in `_scanned`
        self._script_filters: dict[tuple[str, ...], ScriptFilter] = {}  # by the languages read
        self._normalizer = Normalizer(
            rules.language, normalize and rules.spells_out, self._dictionary
        )
        self._words: list[Word] = []
        self._chars = -1  # of those words, with spaces between them
        self._num_cuts = 0
        self._has_sound = False
        self._latest: Word | None = None  # the last word sent, with `rules.by_word`
        self._is_after_block = False

    def feed(self, text: str, *, last: bool = False) -> list[Segment]:
        self._scanned += self._scanner.feed(text, last)
        self._is_ending = self._is_ending or last
        return self._read()

    def flush(self) -> list[Segment]:
        """Settle and give out all of the text so far. More may follow, in the same sentence."""
        self._scanned += self._scanner.flush()
        return self._read()

    def resume(self, rules: TextRules) -> list[Segment]:
        """Go on after a change of delivery, with the rules of the voice that now speaks."""
        self._rules, self.is_waiting = rules, False
        self._normalizer.set_language(rules.language, self._normalize and rules.spells_out)
        return self._read()

    def _read(self) -> list[Segment]:
        items, delivery = [], None
        while self._scanned and not self.is_waiting:
            items.append(item := self._readable(self._scanned.popleft()))
            if isinstance(item, Break) and item.delivery:
                delivery, self.is_waiting = item.delivery, True
        if last := self._is_ending and not self.is_waiting:
            for script_filter in self._script_filters.values():
                script_filter.finish()
        add = self._add_by_word if self._rules.by_word else self._add
        segments = [segment for item in self._normalizer.feed(items) for segment in add(item)]
        self._has_sound = self._has_sound or bool(segments)
        if segments or last:
            for script_filter in self._script_filters.values():
                script_filter.report()
        if delivery:
            self._latest = None
            segments.append(Segment(delivery=delivery))
        if last and not self._has_sound:
            self._warn("The text has no words, only punctuation, markup or emoji. It is silent.")
            segments.append(Segment(pause_s=_SILENCE_S))
        return segments

    def _readable(self, item: Token | Break) -> Token | Break:
        if isinstance(item, Break):
            return item
        language, others = self._rules.language, self._rules.also_reads
        token = _with_formula_said(item, language)
        if self._dictionary.covers(token):
            return token
        if (key := (language, *others)) not in self._script_filters:
            self._script_filters[key] = ScriptFilter(language, others, self._warn)
        return self._script_filters[key].clean(token)

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            _log.warning(message)

    def _add(self, item: Word | Break) -> Iterator[Segment]:
        if isinstance(item, Break):
            if self._words:
                if item.block:
                    self._words[-1] = replace(self._words[-1], boundary=Boundary.SENTENCE)
                yield self._cut(len(self._words))
            if item.pause_s:
                yield Segment(pause_s=item.pause_s)
            return
        if not is_sayable(item):
            if not self._words or item.boundary <= self._words[-1].boundary:
                return
            item = _with_marks(self._words.pop(), item)
            self._recount_chars()
        for word in _split_long_word(item, self._rules.max_chars):
            self._words.append(word)
            self._chars += len(word.spoken) + 1
            while self._chars > self._limit() and len(self._words) > 1:
                yield self._cut(self._best_cut())
            goes_early = self._rules.opening_chars and not self._num_cuts
            if word.boundary is Boundary.SENTENCE or (
                goes_early and word.boundary and self._chars >= _FIRST_CLAUSE_CHARS
            ):
                yield self._cut(len(self._words))

    def _add_by_word(self, item: Word | Break) -> Iterator[Segment]:
        latest = self._latest
        if isinstance(item, Break):
            self._is_after_block = self._is_after_block or bool(item.block)
            if item.pause_s:
                self._latest = None
                yield Segment(pause_s=item.pause_s)
        elif is_sayable(item) or (
            latest and item.spoken and item.typed and not self._is_after_block
        ):
            if self._is_after_block and latest and not latest.boundary:  # such as a heading
                yield Segment((Word(".", "", latest.end, latest.end, Boundary.SENTENCE),))
            self._is_after_block = False
            self._latest = item
            yield from (Segment((word,)) for word in _split_long_word(item, self._rules.max_chars))
        elif (
            latest and item.boundary > latest.boundary and not self._is_after_block
        ):  # a table's cell
            self._latest = replace(item, start=latest.end, end=latest.end)
            yield Segment((self._latest,))

    def _limit(self) -> int:
        opening = self._rules.opening_chars
        return opening[self._num_cuts] if self._num_cuts < len(opening) else self._rules.max_chars

    def _best_cut(self) -> int:
        """How many words to cut: up to the strongest boundary past a third of the limit."""
        ends = [end - 1 for end in accumulate(len(word.spoken) + 1 for word in self._words)]
        limit, is_english = self._limit(), primary_language(self._rules.language) == "en"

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
        self._chars = sum(len(word.spoken) + 1 for word in self._words) - 1


def _with_formula_said(token: Token, language: str) -> Token:
    if not token.formula:
        return token
    typed, inside = token.formula
    source, ending = latex.split_ending(inside)
    say = say_formula if primary_language(language) == "en" else latex.in_signs
    said = token.typed.replace(typed, say(latex.parse(source)) + ending, 1)
    return replace(make_token(said, token.start, token.end), typed=token.typed)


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
