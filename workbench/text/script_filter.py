"""Removes letters that a voice cannot read, for which espeak-ng would say "Chinese letter"."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import regex

from workbench.errors import WorkbenchError
from workbench.text.segments import primary_language
from workbench.text.tokens import Token

CHOOSE_A_VOICE = "Choose a voice that reads it, or take it out."
_FEW_LETTERS = 20
_FEW_SHARE = 0.05
_MAX_EARLY_LETTERS = 200  # before the text ends, since a book may open with a foreign motto

# Every voice reads Latin letters, and these languages read more.
_LANGUAGES = {
    "Arabic": "ar fa ku ps sd ug ur",
    "Armenian": "hy hyw",
    "Bengali": "as bn bpy",
    "Cyrillic": "ba be bg cv kk ky mk mn nog ru sr tg tt uk uz",
    "Devanagari": "hi kok mr ne",
    "Ethiopic": "am ti",
    "Georgian": "ka",
    "Greek": "el grc",
    "Gujarati": "gu",
    "Gurmukhi": "pa",
    "Han": "cmn hak ja ko yue zh",
    "Hangul": "ko",
    "Hebrew": "he",
    "Hiragana": "ja",
    "Kannada": "kn",
    "Katakana": "ja",
    "Malayalam": "ml",
    "Myanmar": "my shn",
    "Oriya": "or",
    "Sinhala": "si",
    "Tamil": "ta",
    "Telugu": "te",
    "Thai": "th",
}
_NAMES = {"en": "English", "de": "German", "es": "Spanish", "fr": "French", "ru": "Russian"}
_GREEK_SYMBOL = regex.compile(r"\p{Greek}")  # one alone, such as π, is read by its name


class ScriptFilter:
    """Skips a few unreadable letters. More are an error, since the text would lose its sense."""

    def __init__(self, language: str, others: tuple[str, ...], warn: Callable[[str], None]) -> None:
        code = primary_language(language)
        self._language = f"{_NAMES[code]} ({code})" if code in _NAMES else repr(code)
        self._warn = warn
        own = [script for script, codes in _LANGUAGES.items() if {code, *others} & {*codes.split()}]
        readable = "".join(rf"\p{{{script}}}" for script in ["Latin", "Common", *own])
        self._foreign = regex.compile(rf"(?:[\p{{L}}--[{readable}]]\p{{M}}*)+", regex.V1)
        self._skipped: Counter[str] = Counter()
        self._kept = 0

    def clean(self, token: Token) -> Token:
        if not token.core.isascii():
            token = replace(token, core=self._foreign.sub(self._skip, token.core).strip())
        self._kept += len(token.core)
        self._check(max(_MAX_EARLY_LETTERS, _FEW_SHARE * self._kept))
        return token

    def finish(self) -> None:
        self._check(min(self._kept, max(_FEW_LETTERS, _FEW_SHARE * self._kept)))

    def _skip(self, match: regex.Match[str]) -> str:
        if _GREEK_SYMBOL.fullmatch(match[0]):
            return match[0]
        name = unicodedata.name(match[0][0], "unknown").split()[0].title()
        script = "Han (Chinese)" if name in ("Cjk", "Ideographic") else name
        self._skipped[script] += len(match[0])
        return " "

    def _check(self, allowed: float) -> None:
        if self._skipped.total() > allowed:
            raise WorkbenchError(
                f"The text is in {self._skipped.most_common(1)[0][0]} script, and the voice's "
                f"language is {self._language}. {CHOOSE_A_VOICE}"
            )

    def report(self) -> None:
        """Call once text has been accepted, so that an error comes with no warning before it."""
        for script in self._skipped:
            self._warn(f"Skipped some {script} letters: the voice's language is {self._language}.")
