"""Gives English words the phonemes of Kokoro's lexicon.

espeak-ng has read each word in its sentence. That reading chooses among the lexicon's, and it
stays where the lexicon has none.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from workbench.models.families.kokoro.lexicon import Lexicon, lexicon
from workbench.text.tokens import CLOSERS, OPENERS

_PRIMARY, _SECONDARY = "ˈˌ"
_VOWEL = re.compile("[AIOQWYaiuæɐɑɒɔəɛɜɪʊʌᵊᵻ]")
_SYLLABLE = re.compile(f"{_VOWEL.pattern}+")
_EDGES = (OPENERS + CLOSERS).replace("'", "") + ",.;:!?…—–[]"
_WORD = re.compile(r"'?[^\W\d_]+(?:['-][^\W\d_]+)*'?")
_MAX_WORD_CHARS = 64
_LEXICON_TO_MODEL = str.maketrans("ɾʔ", "Tt")
_BROAD = str.maketrans("ᵊᵻɐɪæɑɒɔTɾʔ", "əəəəaaaattt", "ˌː")
# Before a consonant, and before a vowel. At a pause they are as the lexicon lists them.
_WEAK_FORMS = {
    **dict.fromkeys(["the", "The", "THE"], ("ðə", "ði")),
    **dict.fromkeys(["to", "To", "TO"], ("tə", "tʊ")),
    "am": ("ɐm", "ɐm"),
}
_READINGS = {"a": ["ɐ", "ˈA"], "an": ["ɐn"], "i": ["ˌI"], "the": ["ðə"]}
_NEVER_STRESSED = frozenset("a an the to in".split())


@dataclass(frozen=True, slots=True)
class Reading:
    """A word of a segment as espeak-ng read it, in Kokoro's symbols."""

    spoken: str  # may be several words, as a number is, or none for the user's own IPA
    sounds: str
    at_pause: bool
    is_fixed: bool  # its sounds were chosen, so only their notation may change


def unlisted(words: Sequence[Reading], language: str) -> set[str]:
    """The texts that `look_up` may need espeak-ng's own phonemes for."""
    texts = {text for word in words if not word.is_fixed for text in word.spoken.split()}
    return {text for text in texts if not _listed(_bare(text), "", lexicon(language))}


def look_up(words: Sequence[Reading], alone: Mapping[str, str], language: str) -> list[str]:
    """Each word's phonemes. The last comes first, since "the" depends on the sound after it.

    `alone` has the phonemes of each unlisted text by itself, with no sound of a neighbour's.
    """
    results, following, known = [], "", lexicon(language)
    for word in reversed(words):
        following, parts = "" if word.at_pause else following, []
        for text, guess in reversed(_pieces(word)):
            guess = guess if word.is_fixed else alone.get(text, guess)
            readings = _readings(_bare(text), guess, following, known)
            if word.is_fixed:
                readings = [each for each in readings if _broad(each) == _broad(guess)]
            if sounds := _nearest(readings, guess) if readings else guess:
                following = _stress_capital(_bare(text), sounds)
                parts.append(following.translate(_LEXICON_TO_MODEL))
        results.append(" ".join(reversed(parts)))
    return results[::-1]


def _pieces(word: Reading) -> list[tuple[str, str]]:
    """A reading's words, each with espeak-ng's phonemes where those can be told apart."""
    texts, guesses = word.spoken.split(), word.sounds.split()
    if len(texts) == len(guesses):
        return [*zip(texts, guesses, strict=True)]
    if word.is_fixed or len(texts) == 1:
        return [(word.spoken, word.sounds)]
    return [(text, "") for text in texts]


def _bare(text: str) -> str:
    """Without its punctuation. Anything but one word of letters becomes ""."""
    text = text.replace("’", "'").strip(_EDGES)
    return text if len(text) <= _MAX_WORD_CHARS and _WORD.fullmatch(text) else ""


def _readings(text: str, guess: str, following: str, known: Lexicon) -> list[str]:
    word = text.strip("'")
    readings = _listed(text, following, known) or _derived(word, guess, known)
    if readings and len(word) > 1 and word.isupper():  # such as "US", "IT" and "WHO"
        return [*readings, _spell(word, known)]
    return readings


def _listed(text: str, following: str, known: Lexicon) -> list[str]:
    word = text.strip("'")
    if following and (forms := _WEAK_FORMS.get(word)):
        return [forms[bool(_VOWEL.match(following.lstrip("ˈˌ")))]]
    readings = _READINGS.get(word.lower()) or known.listed(word, at_pause=not following)
    # An apostrophe at its edge is a quotation mark, or a part of it as in "'em".
    return readings if word == text else readings + known.listed(text)


def _derived(text: str, guess: str, known: Lexicon) -> list[str]:
    if "-" in text:
        return _compound(text.split("-"), guess, known)
    # A name may only look inflected: "Jared" has a syllable more than "jarred".
    syllables = len(_SYLLABLE.findall(guess))
    return [
        reading
        for reading in known.inflected(text)
        if not guess or text.endswith("'s") or len(_SYLLABLE.findall(reading)) == syllables
    ]


def _compound(texts: list[str], guess: str, known: Lexicon) -> list[str]:
    """Join the parts with no space. At most half of them, the longest, keep a primary stress."""
    parts: list[str] = []
    for text in reversed(texts):
        rest = "".join(parts)
        if not (readings := _readings(text, "", rest, known)):
            return []
        parts.insert(0, _nearest([each + rest for each in readings], guess).removesuffix(rest))
    stressed = [at for at, part in enumerate(parts) if _PRIMARY in part]
    for at in sorted(stressed, key=lambda at: len(parts[at]))[: -((len(parts) + 1) // 2)]:
        parts[at] = parts[at].replace(_SECONDARY, "").replace(_PRIMARY, _SECONDARY)
    return ["".join(parts)]


def _spell(text: str, known: Lexicon) -> str:
    names = "".join(name for letter in text for name in known.listed(letter)[-1:])
    return names.replace(_PRIMARY, _SECONDARY, names.count(_PRIMARY) - 1)


def _nearest(readings: list[str], guess: str) -> str:
    """The first of those that are most like espeak-ng's."""
    if not guess:
        return readings[0]
    return min(readings, key=lambda reading: Levenshtein.distance(_broad(reading), _broad(guess)))


def _broad(sounds: str) -> str:
    """Without what two dictionaries write differently for one pronunciation."""
    return sounds.translate(_BROAD)


def _stress_capital(text: str, sounds: str) -> str:
    """Kokoro was trained with a stress mark on most words that have a capital.

    Without one, it gives the word so few frames that "It was here" is heard as "Was here".
    """
    has_stress = _PRIMARY in sounds or _SECONDARY in sounds
    if has_stress or text == text.lower() or text.lower() in _NEVER_STRESSED:
        return sounds
    return _VOWEL.sub(rf"{_SECONDARY}\g<0>", sounds, count=1)
