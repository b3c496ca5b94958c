"""IPA as users write it, turned into the notation of espeak-ng, which the models learned."""

import re
import unicodedata
from collections.abc import Container, Sequence

import regex

from workbench.errors import WorkbenchError
from workbench.text.espeak import TIE, is_american
from workbench.text.segments import Word, primary_language


def _table(pairs: str) -> dict[str, str]:
    return dict(pair.split(">") for pair in pairs.split())


_VOWELS = "aeiouyæøœɐɑɒɔɘəɚɛɜɞɤɨɪɯɵɶʉʊʌʏᵻ"
_CONSONANTS = "bcdfhjklmnpqrstvwxzðħŋɓɕɖɗɟɠɡɢɣɥɦɧɫɬɭɮɰɱɲɳɴɸɹɺɻɽɾʀʁʂʃʄʈʋʍʎʐʑʒʔʕʙʛʜʝʟʡʢβθχⱱʘǀǁǂǃ"
_NO_SOUND = regex.compile(rf"[^{_VOWELS}{_CONSONANTS}ˈˌːˑʰʲʷˠˤʼⁿˡ˞ ,;!?\p{{Mn}}]")
# Keyboard stand-ins, ligatures, and the capitals with which Kokoro's makers write diphthongs.
_VARIANTS = str.maketrans(
    _table(
        f"""'>ˈ ’>ˈ ‘>ˈ ʹ>ˈ ′>ˈ :>ː g>ɡ ǝ>ə ε>ɛ ɩ>ɪ ɷ>ʊ ᵊ>ə ᵿ>ʊ ɝ>ɜ˞ ʳ>r \u035c>{TIE} \u032f>
        ʧ>t{TIE}ʃ ʤ>d{TIE}ʒ ʦ>t{TIE}s ʣ>d{TIE}z ʨ>t{TIE}ɕ ʥ>d{TIE}ʑ .> ·> -> ‿> (> )> /> [> ]>
        ↗> ↘> →> ↓> A>eɪ I>aɪ O>oʊ Q>əʊ W>aʊ Y>ɔɪ T>ɾ"""
    )
)
# English voices never heard the symbols on the left.
_ENGLISH = {
    "ɜː?˞|ɜː?[rɹ](?![ˈˌ]?[{vowels}])": "ɜː",
    "ə˞": "ɚ",
    "r|˞": "ɹ",
    "ɫ": "l",
    "ʍ": "w",
    "t\u032c": "ɾ",
    "e(?![\u0361ɪəː])": "ɛ",
    "(?<=[ˈˌ])([iuɑɔɜ])(?![\u0361ːɪə])": r"\1ː",
}
# A voice knows only its own accent's symbols for these vowels.
_AMERICAN = {f"ə{TIE}?ʊ": "oʊ", "ɒ": "ɑː", f"a(?![{TIE}ɪʊː])": "æ"}
_BRITISH = {f"o{TIE}?ʊ": "əʊ", "ɚ": "ə", "æ": "a", "ɾ": "t", "ᵻ": "ɪ"}
_ONE_PHONEME = re.compile("a[ɪʊ]|[eɔ]ɪ|[oə]ʊ|eə|tʃ|dʒ")
_STRESS_BEFORE_ONSET = re.compile(f"([ˈˌ])([^{_VOWELS}ˈˌ ]+)(?=[{_VOWELS}])")
_FULL_VOWEL = re.compile(f"(?![əɚɐᵻ](?!{TIE}?ʊ))[{_VOWELS}]")
_FIRST_VOWEL = re.compile(f"[ˈˌ]?[{_VOWELS}]")
_LETTER = re.compile(f"[{_VOWELS}{_CONSONANTS}]")


def problem_with(ipa: str) -> str:
    """Why this cannot be said, as a sentence. Empty if it can."""
    plain = _plain(ipa)
    if unknown := dict.fromkeys(_NO_SOUND.findall(plain)):
        return f"The IPA {ipa[:60]!r} has {''.join(unknown)[:10]!r}, which is no IPA sound."
    return "" if _LETTER.search(plain) else f"The IPA {ipa[:60]!r} has no sound in it."


def to_espeak_notation(ipa: str, voice: str, tied: bool) -> str:
    """Dictionaries mark stress before a syllable, and espeak-ng before its vowel."""
    if problem := problem_with(ipa):
        raise WorkbenchError(f"{problem} Correct it, or respell the word.")
    sounds = " ".join(map(_with_stress, _plain(ipa).split()))
    sounds = _STRESS_BEFORE_ONSET.sub(r"\2\1", sounds)
    if primary_language(voice) == "en":
        accent = _AMERICAN if is_american(voice) else _BRITISH
        for pattern, replacement in (_ENGLISH | accent).items():
            sounds = re.sub(pattern.format(vowels=_VOWELS), replacement, sounds)
    if not tied:
        return sounds.replace(TIE, "")
    return _ONE_PHONEME.sub(lambda match: TIE.join(match[0]), sounds)


def check_known(
    words: Sequence[Word], symbols: str, spans: Sequence[range], known: Container[str]
) -> None:
    """Refuse a user's IPA if a voice has no symbol for one of its vowels or consonants."""
    for word, span in zip(words, spans, strict=True):
        for letter in _LETTER.findall(symbols, span.start, span.stop) if word.ipa else ():
            if letter not in known:
                raise WorkbenchError(
                    f"This voice cannot say {letter!r}, in the IPA {word.ipa[:60]!r}. "
                    "Use a similar sound."
                )


def starts_with_a_vowel(sounds: str) -> bool:
    return bool(_FIRST_VOWEL.match(sounds))


def possessive(ipa: str) -> str:
    """An English word's sounds with those of "'s"."""
    last = ["", *_LETTER.findall(_plain(ipa))][-1]
    return ipa + ("ɪz" if last in "szʃʒ" else "s" if last in "ptkfθ" else "z")


def _plain(ipa: str) -> str:
    marked = re.sub(r",(?=\S)", "ˌ", unicodedata.normalize("NFD", ipa))
    return " ".join(marked.translate(_VARIANTS).split())


def _with_stress(word: str) -> str:
    """Dictionaries leave the mark off a word of one syllable, which a model would then mumble."""
    vowel = None if "ˈ" in word or "ˌ" in word else _FULL_VOWEL.search(word)
    return f"{word[: vowel.start()]}ˈ{word[vowel.start() :]}" if vowel else word
