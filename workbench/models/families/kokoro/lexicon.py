"""The English lexicon that Kokoro was trained with, from its makers' misaki package.

Each file is one JSON object with sorted keys, an entry to a line. It is mapped into memory and
searched by bisection, since parsing it would take tens of megabytes and delay the first request.
"""

import json
import mmap
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

_ENTRY = re.compile(rb'\n  "([^"]*)": ("[^"]*"|\{[^}]*\})')
_ENDING = re.compile(r"(?:'s|(?<!s)s|ed|ing)$")
_FLAPPED_T = re.compile("(?<=[AIOWYiuæɑəɛɪɹʊʌ])t$")
_AT_PAUSE = "None"  # the lexicon's name for a word's strong form
_MIN_STEM_CHARS = 3
# Listed only as a rarer word with the same spelling, such as "prayer" for one who prays.
_RARE_READING = frozenset(
    "ai angers bach beth breathed buffet id karen logos lyons mm os prayer vs weber".split()
)


class _LexiconFile:
    def __init__(self, name: str) -> None:
        with (files("misaki") / "data" / name).open("rb") as file:
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def get(self, word: str) -> dict[str, str | None]:
        """A word's phonemes by part of speech. None stands for the names of its letters."""
        key = word.encode()
        position = bisect_left(range(len(self._data)), key, key=self._next_key)
        entry = _ENTRY.search(self._data, position)
        if not entry or entry[1] != key:
            return {}
        value = json.loads(entry[2])
        return {"DEFAULT": value} if isinstance(value, str) else value

    def _next_key(self, position: int) -> bytes:
        entry = _ENTRY.search(self._data, position)
        return entry[1] if entry else b"\xff"


class Lexicon:
    """American or British English. The gold file was checked, and the silver one was not."""

    def __init__(self, is_british: bool) -> None:
        self._is_british = is_british
        region = "gb" if is_british else "us"
        self._files = [_LexiconFile(f"{region}_{grade}.json") for grade in ("gold", "silver")]

    def listed(self, word: str, at_pause: bool = False) -> list[str]:
        """The readings that are listed for a word in any case, with the usual one first."""
        if word.lower() in _RARE_READING:
            return []
        spellings = dict.fromkeys([word.lower(), word, word.capitalize()])
        for file in self._files:
            entries = filter(None, map(file.get, spellings))
            if readings := [each for entry in entries for each in _readings(entry, at_pause)]:
                return readings
        return []

    def inflected(self, word: str) -> list[str]:
        """The readings of a word as a listed stem with -s, -'s, -ed or -ing."""
        if not (ending := _ENDING.search(word.lower())):
            return []
        return [
            self._inflect(stem, reading, ending[0])
            for stem in _stems(word[: ending.start()], ending[0])
            for reading in self.listed(stem)
        ]

    def _inflect(self, stem: str, sounds: str, ending: str) -> str:
        vowel = "ɪ" if self._is_british else "ᵻ"
        if ending.endswith("s"):
            if sounds[-1] in "szʃʒʧʤ":
                return f"{sounds}{vowel}z"
            return sounds + ("s" if sounds[-1] in "ptkfθ" else "z")
        if ending == "ed" and sounds[-1] not in "td":
            return sounds + ("t" if sounds[-1] in "pkfθsʃʧ" else "d")
        if not self._is_british:
            sounds = _FLAPPED_T.sub("ɾ", sounds)
        elif stem.endswith(("r", "re")) and sounds[-1] != "ɹ":  # silent until a vowel follows
            sounds += "ɹ"
        return sounds + (f"{vowel}d" if ending == "ed" else "ɪŋ")


@cache
def lexicon(language: str) -> Lexicon:
    return Lexicon(language == "en-gb")


def _readings(entry: dict[str, str | None], at_pause: bool) -> Iterator[str]:
    usual, strong = entry.pop("DEFAULT"), entry.pop(_AT_PAUSE, None)
    return filter(None, [strong if strong and at_pause else usual, *entry.values()])


def _stems(base: str, ending: str) -> list[str]:
    """The words that `base` may be before this ending, as in "tries", "hoped" and "running"."""
    if ending == "'s":
        return [base]
    if ending == "s":
        stems = [base, re.sub("ie$", "y", base), re.sub("(?<=[sxzho])e$", "", base)]
    else:
        stems = [f"{base}e", base, re.sub(r"(.)\1$", r"\1", base), re.sub("i$", "y", base)]
    return [stem for stem in dict.fromkeys(stems) if len(stem) >= _MIN_STEM_CHARS]
