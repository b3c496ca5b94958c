"""The text front end: text in, segments out. How the text is streamed changes no segment."""

import logging
from collections import deque

import regex

from workbench.errors import WorkbenchError
from workbench.text.cutter import Cutter
from workbench.text.dictionary import Dictionary
from workbench.text.normalizer import Normalizer
from workbench.text.overrides import with_formula_said, with_override_said
from workbench.text.scanner import Scanner
from workbench.text.script_filter import ScriptFilter
from workbench.text.segments import Segment, TextRules
from workbench.text.tokens import NOTHING, Break, Token

MAX_TEXT_CHARS = 2_000_000
_MAX_WARNINGS = 30  # some name a tag or a value, and so have no other limit
_SILENCE_S = 0.25  # for a text with nothing to say

_log = logging.getLogger(__name__)
_VISIBLE = regex.compile(r"[^\s\p{Cf}\p{Cc}]")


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
        self._normalize = normalize
        self.is_waiting = False  # for `resume`
        self.warnings: list[str] = []  # each kind once
        self._dictionary = Dictionary({} if pronunciations is None else pronunciations)
        self._scanner = Scanner(normalize, skip_code, self._warn)
        self._scanned: deque[Token | Break] = deque()
        self._latest = NOTHING  # the last token taken from it
        self._is_ending = False  # the end of the text is in `_scanned`
        self._script_filters: dict[tuple[str, ...], ScriptFilter] = {}  # by the languages read
        self._normalizer = Normalizer(
            rules.language, normalize and rules.spells_out, self._dictionary
        )
        self._cutter = Cutter(rules)
        self._has_sound = False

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
        self._cutter.rules, self.is_waiting = rules, False
        self._normalizer.set_language(rules.language, self._normalize and rules.spells_out)
        return self._read()

    def _read(self) -> list[Segment]:
        items: list[Token | Break] = []
        while self._scanned and not self.is_waiting:
            if isinstance(item := self._scanned.popleft(), Break):
                self.is_waiting, self._latest = item.delivery is not None, NOTHING
            else:
                self._latest = item = self._readable(item)
            items.append(item)
        if last := self._is_ending and not self.is_waiting:
            for script_filter in self._script_filters.values():
                script_filter.finish()
        words = self._normalizer.feed(items)
        segments = [segment for item in words for segment in self._cutter.add(item)]
        self._has_sound = self._has_sound or any(s.words or s.pause_s for s in segments)
        if segments or last:
            for script_filter in self._script_filters.values():
                script_filter.report()
        if last and not self._has_sound:
            self._warn("The text has no words, only punctuation, markup or emoji. It is silent.")
            self._has_sound = True
            segments.append(Segment(pause_s=_SILENCE_S))
        return segments

    def _readable(self, token: Token) -> Token:
        rules = self._cutter.rules
        if token.override:
            return with_override_said(token, self._latest, rules, self._clean, self._warn)
        if token.formula:
            token = with_formula_said(token, rules.language)
        return token if self._dictionary.covers(token) else self._clean(token)

    def _clean(self, token: Token) -> Token:
        language, others = self._cutter.rules.language, self._cutter.rules.also_reads
        if (key := (language, *others)) not in self._script_filters:
            self._script_filters[key] = ScriptFilter(language, others, self._warn)
        return self._script_filters[key].clean(token)

    def _warn(self, message: str) -> None:
        if len(self.warnings) >= _MAX_WARNINGS and message not in self.warnings:
            message = "More of the text was skipped or not understood."
        if message not in self.warnings:
            self.warnings.append(message)
            _log.warning(message)
