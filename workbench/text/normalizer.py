"""Text normalization: turns tokens into spoken words, and finds clause and sentence ends."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import regex

from workbench.text import english, other_languages
from workbench.text.dictionary import Dictionary
from workbench.text.markup import MAX_ADDRESS_CHARS
from workbench.text.segments import Boundary, Word, primary_language
from workbench.text.tokens import (
    CLAUSE_MARKS,
    CLOSING_QUOTES,
    SAYABLE,
    SENTENCE_MARKS,
    Break,
    Context,
    NeedMoreText,
    SpokenForm,
    Token,
)

_GLUED_QUOTE = regex.compile(r"""(?<=[=:(,])["'“‘]""")
_DASH = regex.compile("(?:^|-)-$")


class Normalizer:
    def __init__(
        self, language: str, spells_out: bool, dictionary: Dictionary, past: Sequence[Token] = ()
    ) -> None:
        self._dictionary = dictionary
        self.set_language(language, spells_out)
        self._past: deque[Token] = deque(past, maxlen=3)
        self._coming: deque[Token | Break] = deque()
        self._awaited = ""  # the marks that would close the open quotations
        self._has_asked = False  # the latest word ended a question

    def set_language(self, language: str, spells_out: bool) -> None:
        self._language = language
        self._read: Callable[[Context], SpokenForm] = other_languages.read_as_typed
        if spells_out:
            self._read = (
                english.read if primary_language(language) == "en" else other_languages.read
            )

    def feed(self, items: list[Token | Break]) -> list[Word | Break]:
        """The words that are settled. One that is only punctuation belongs to the word before."""
        self._coming += items
        done: list[Word | Break] = []
        with suppress(NeedMoreText):
            while self._coming:
                if isinstance(item := self._coming[0], Break):
                    self._coming.popleft()
                    if item.block or item.pause_s:
                        self._past.clear()
                    if item.block:  # a single quote may have been an apostrophe, as in 'em
                        self._awaited = self._awaited.lstrip("'’")
                    done.append(item)
                else:
                    done.append(self._next_word())
        return done

    def _next_word(self) -> Word:
        form, tokens = self._choose_form(self._coming)
        if own := next((n for n, token in enumerate(tokens) if token.form), 0):
            form, tokens = self._choose_form([*tokens[:own], Break()])  # no rule takes an override
        for _ in tokens:
            self._coming.popleft()

        first, last = tokens[0], tokens[-1]
        spoken, trail = " ".join(form.spoken.split()), last.trail
        lead = first.lead
        if marks := form.takes_mark:
            lead, trail = lead.rstrip(marks), trail[1:] if trail[:1] in marks else trail
        self._follow_quotes(lead, first.core, trail)
        if form.takes_period:
            trail = trail.removeprefix(".")
        if first.is_label and not form.takes_period:
            trail = ","
        elif spoken and not (last.core or last.form):  # a dash that is read, as in "5 – 10"
            trail = ""
        elif _DASH.search(spoken):
            spoken, trail = spoken.rstrip("-"), trail or "—"
        boundary, self._has_asked = _boundary_of(trail), "?" in trail
        if last.goes_on:
            boundary = min(boundary, Boundary.CLAUSE)
        if boundary is Boundary.SENTENCE:
            self._past.clear()
        else:
            self._past += tokens
        spoken = lead + spoken if SAYABLE.search(spoken) else ""
        typed = " ".join(token.typed for token in tokens)
        return Word(spoken + trail, typed, first.start, last.end, boundary, form.ipa)

    def _choose_form(self, coming: Sequence[Token | Break]) -> tuple[SpokenForm, list[Token]]:
        """The next reading, and the tokens that it replaces."""
        context = Context(self._past, coming, self._language, self._awaited, self._has_asked)
        form = context.token.form or self._dictionary.read(context)
        if form is None:
            context.core = self._dictionary.respell_parts(context.core)
            is_ordinary = len(context.core) <= MAX_ADDRESS_CHARS
            form = self._read(context) if is_ordinary else SpokenForm(context.core)
        return form, [context.beyond(index) for index in range(form.count)]

    def _follow_quotes(self, lead: str, core: str, trail: str) -> None:
        openers = lead + "".join(_GLUED_QUOTE.findall(core))
        opened = self._awaited + openers.translate(CLOSING_QUOTES)
        self._awaited = "".join(mark for mark in "'’\"”" if mark in opened and mark not in trail)


def is_sayable(word: Word) -> bool:
    return bool(SAYABLE.search(word.spoken))


def _boundary_of(trail: str) -> Boundary:
    for mark in reversed(trail):
        if mark in CLAUSE_MARKS:
            return Boundary.CLAUSE
        if mark in SENTENCE_MARKS:
            return Boundary.SENTENCE
    return Boundary.NONE
