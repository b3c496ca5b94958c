"""Gathers the characters that the scanner keeps into tokens, with the breaks between them."""

from dataclasses import replace

import regex

from workbench.text.cursor import Cursor
from workbench.text.markup import MAX_ADDRESS_CHARS
from workbench.text.segments import Delivery
from workbench.text.tokens import (
    OPENERS,
    SAYABLE,
    TRAILERS,
    Block,
    Break,
    Override,
    Token,
    make_token,
)

MAX_WORD_CHARS = 100
_MAX_TITLE_WORDS = 8
_MAX_OPEN_QUOTES = 4
_MINOR_WORDS = frozenset("a an and at by for in of on or the to with".split())
_CLOSERS = {'"': '"”', "“": '”"', "„": '“”"', "«": "»", "»": "«", "(": ")", "「": "」", "（": "）"}
_OPENS_SINGLE_QUOTE = regex.compile(r"""["“(]*['‘]\p{Lu}""")  # and is no 'em or '80s


class TokenBuilder:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._found: list[Token | Break] = []

        self.word, self._start, self._end = "", 0, 0
        self.goes_on = False  # this word's `?` or `!` ends a quotation, and not the sentence
        self.formula: tuple[str, str] | None = None
        self._override: Override | None = None
        self._lead = ""  # the part of the word before its override
        self._is_complete = False  # only punctuation may be added to the word
        self._word_delivery = Delivery()

        self.last_word = ""  # in this block
        self.is_cell_start = self.in_emphasis = False
        self._title_words = 0  # in this block so far; too many if it does not look like a title
        self._ended = Block.NONE  # the largest block that has ended since the last word
        self._awaited: list[str] = []  # the marks that would close each open quote or bracket
        self._in_single_quote = False
        self.delivery = self._latest_delivery = Delivery()  # as asked for, and as last given out

    def drain(self) -> list[Token | Break]:
        found, self._found = self._found, []
        return found

    @property
    def is_title(self) -> bool:
        last = self.last_word
        is_short = self._title_words <= _MAX_TITLE_WORDS
        return is_short and last[-1:].isalnum() and last not in _MINOR_WORDS

    @property
    def in_quote(self) -> bool:
        return bool(self._awaited or self._in_single_quote or _OPENS_SINGLE_QUOTE.match(self.word))

    def follow_quote(self, char: str) -> None:
        if self._awaited and char in self._awaited[-1]:
            self._awaited.pop()
        elif char in _CLOSERS:
            self._awaited = [*self._awaited, _CLOSERS[char]][-_MAX_OPEN_QUOTES:]

    def add(self, text: str, at: int) -> None:
        """Add to the current word. `text` stands for the source from `at` to the cursor."""
        if self._is_complete and text[:1] not in TRAILERS:
            self.end_word()
        offset, until = self._cursor.offset, self._cursor.at
        while text:
            is_address = "://" in self.word or "www." in self.word
            room = (MAX_ADDRESS_CHARS if is_address else MAX_WORD_CHARS) - len(self.word)
            room += len(self.formula[0]) if self.formula else 0
            room += len(self._override.typed) if self._override else 0
            if room <= 0:
                self.end_word()
                continue
            if not self.word:
                self._start = offset + at
            if not self._is_complete:
                self._word_delivery = self.delivery
            self.word, text = self.word + text[:room], text[room:]
            at = min(at + room, until) if text else until
            self._end = offset + at

    def add_formula(self, typed: str, inside: str, at: int) -> None:
        self.start_word()
        self.formula = typed, inside
        self.add(typed, at)

    def add_override(self, override: Override, start: int, end: int, marks: str) -> None:
        """Make a word of the source from `start` to `end`. Punctuation around it joins it."""
        self.start_word()
        if not self.word:
            self._start = self._cursor.offset + start
        self._end = self._cursor.offset + end
        self._lead, self.word = self.word, self.word + override.typed + marks
        self._override, self._word_delivery, self._is_complete = override, self.delivery, True

    def start_word(self) -> None:
        """What is added next begins a word, after any opening quotes."""
        if self._override or self.word.strip(OPENERS):
            self.end_word()

    def complete_word(self) -> None:
        """What is added next begins a word, unless it is punctuation."""
        self._is_complete = self._is_complete or bool(self.word.strip(OPENERS))

    def end_word(self) -> None:
        if not self.word:
            return
        if override := self._override:
            core = make_token(override.typed).core
            trail = self.word[len(self._lead) + len(override.typed) :]
            token = Token(self.word, self._start, self._end, self._lead, core, trail)
        else:
            token = make_token(self.word, self._start, self._end)
        if override or self.formula or self.goes_on:
            token = replace(token, override=override, formula=self.formula, goes_on=self.goes_on)
        self._emit(token, self._word_delivery)
        self.word, self.formula, self._override = "", None, None
        self.goes_on = self._is_complete = False

    def add_label(self, token: Token) -> None:
        self._emit(token, self.delivery)

    def _emit(self, token: Token, delivery: Delivery) -> None:
        if delivery != self._latest_delivery and (token.override or SAYABLE.search(token.core)):
            self._latest_delivery = delivery
            self._found.append(Break(delivery=delivery))
        self._found.append(token)
        self.last_word, self.is_cell_start, self._ended = token.typed, False, Block.NONE
        is_prose = token.core[:1].islower() and token.core not in _MINOR_WORDS
        self._title_words += _MAX_TITLE_WORDS + 1 if is_prose else 1
        if "'" in token.trail or "’" in token.trail:
            self._in_single_quote = False
        elif token.lead and _OPENS_SINGLE_QUOTE.match(token.typed):
            self._in_single_quote = True

    def end_cell(self) -> None:
        self.end_word()
        self._found.append(replace(make_token(","), typed=""))
        self.is_cell_start = True

    def end_block(self, block: Block) -> None:
        self.end_word()
        if block > self._ended:
            self._ended = block
            self._found.append(Break(block))
        self.last_word, self._title_words, self._awaited = "", 0, []
        self.in_emphasis = self._in_single_quote = False

    def add_break(self, pause_s: float | None = None) -> None:
        self.end_word()
        self._found.append(Break(pause_s=pause_s))
