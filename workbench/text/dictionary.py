"""A user's own pronunciations: words or phrases, each with a respelling or with IPA."""

import json
import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import regex

from workbench.errors import WorkbenchError
from workbench.text.sounds import ipa
from workbench.text.tokens import Context, SpokenForm, Token, make_token

MAX_ENTRIES = 10_000
_MAX_WORDS, _MAX_CHARS = 6, 400
_PART = regex.compile(r"[^-–/.]+?(?=[-–/.]|'s$|$)")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]+")
_IPA = regex.compile(r"/(.+)/|\[\[(.+)\]\]")
_UNREADABLE = regex.compile(r"[[\p{Cc}\p{Cs}]--\s]", regex.V1)


class Dictionary:
    """An entry in lower case matches any case. One with a capital matches only itself.

    An entry with a blank respelling is left out, so its word is read as usual. A respelling
    between slashes is IPA.
    """

    def __init__(self, entries: object) -> None:
        self._under: Dictionary | None = None
        if isinstance(entries, LayeredEntries):
            self._under, entries = entries.shared.parsed, entries.own
        if not isinstance(entries, Mapping) or len(entries) > MAX_ENTRIES:
            raise WorkbenchError(
                f"Pronunciations must map at most {MAX_ENTRIES:,} words to their respellings."
            )
        self._by_first: dict[str, list[tuple[list[Token], SpokenForm]]] = defaultdict(list)
        self._unspaced: dict[str, str] = {}
        for key, value in entries.items():
            if _is_blank(value):
                continue
            words = _checked(key, value)
            form = _form(words, " ".join(unicodedata.normalize("NFC", value).split()))
            self._by_first[words[0].low].append((words, form))
            if _UNSPACED.fullmatch(key.strip()):
                self._unspaced[key.strip()] = form.spoken
        for choices in self._by_first.values():  # longest first, and exact case before any case
            choices.sort(key=lambda choice: (-len(choice[0]), choice[0][0].core.islower()))
        self._inside = regex.compile(r"(\L<keys>)", keys=self._unspaced) if self._unspaced else None

    def covers(self, token: Token) -> bool:
        return bool(self._choices(token.low))

    def read(self, context: Context) -> SpokenForm | None:
        for words, form in self._choices(context.token.low):
            if all(_is_next(context, words, index) for index in range(len(words))):
                return form
        core = context.token.core
        if core.endswith("'s") and (owner := self._single(core[:-2])) and owner.ipa:
            return SpokenForm(core, ipa=ipa.possessive(owner.ipa))
        return None

    def respell_parts(self, core: str) -> str:
        """Apply entries inside a compound, a file name, a possessive, or text with no spaces."""
        core = self._respell_unspaced(core)
        return _PART.sub(self._respell, core) if self._by_first or self._under else core

    def _choices(self, first: str) -> list[tuple[list[Token], SpokenForm]]:
        """The entries that start with that word. Of two of one length, a shared one goes last."""
        own = self._by_first.get(first, [])
        shared = self._under._choices(first) if self._under else []
        return sorted(own + shared, key=lambda c: -len(c[0])) if own and shared else own or shared

    def _respell_unspaced(self, text: str) -> str:
        parts = self._inside.split(text) if self._inside else [text]
        parts[1::2] = [self._unspaced[key] for key in parts[1::2]]
        if self._under:
            parts[::2] = map(self._under._respell_unspaced, parts[::2])
        return "".join(parts)

    def _respell(self, part: regex.Match[str]) -> str:
        form = self._single(part[0])
        return form.spoken if form and not form.ipa else part[0]

    def _single(self, word: str) -> SpokenForm | None:
        for words, form in self._choices(word.lower()):
            if len(words) == 1 and not words[0].trail and _same(words[0].core, word):
                return form
        return None


def _form(words: list[Token], respelling: str) -> SpokenForm:
    """With IPA, the spoken form is the entry's own words, for a model that reads no phonemes."""
    sounds = ""
    if match := _IPA.fullmatch(respelling):
        sounds, respelling = match[1] or match[2], " ".join(word.core for word in words)
        if problem := ipa.problem_with(sounds):
            raise WorkbenchError(f"Bad pronunciation of {respelling[:60]!r}. {problem}")
    return SpokenForm(respelling, len(words), takes_period=words[-1].trail == ".", ipa=sounds)


class SharedDictionary:
    """Entries for many requests. They are parsed once, and once in each replica."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self.parsed = Dictionary(entries)
        self.entries = {key: value for key, value in entries.items() if not _is_blank(value)}
        self._json = json.dumps(self.entries)

    def __reduce__(self) -> tuple[Callable[[str], "SharedDictionary"], tuple[str]]:
        return _from_json, (self._json,)


@lru_cache(maxsize=4)
def _from_json(entries: str) -> SharedDictionary:
    return SharedDictionary(json.loads(entries))


@dataclass(frozen=True, slots=True)
class LayeredEntries:
    """A request's own pronunciations, over those that all requests share."""

    own: Mapping[str, str]
    shared: SharedDictionary


def _is_blank(value: object) -> bool:
    """JSON gives None for an empty cell, and pandas gives NaN."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def _checked(key: object, value: object) -> list[Token]:
    if isinstance(key, str) and isinstance(value, str) and len(key + value) <= _MAX_CHARS:
        words = [make_token(word) for word in key.split()]
        is_text = not _UNREADABLE.search(key + value)
        if 0 < len(words) <= _MAX_WORDS and all(word.core for word in words) and is_text:
            return words
    raise WorkbenchError(
        f"Bad pronunciation {repr(key)[:60]}: {repr(value)[:60]}. Give 1 to {_MAX_WORDS} words "
        f"and a respelling, as plain text of at most {_MAX_CHARS} characters together."
    )


def _same(entry: str, core: str) -> bool:
    return entry in (core, core.lower())


def _is_next(context: Context, words: list[Token], index: int) -> bool:
    if index and context.beyond(index - 1).trail != words[index - 1].trail:
        return False
    token = context.beyond(index)
    return _same(words[index].core, token.core) and token.trail.startswith(words[index].trail)
