"""Ordinals that are written with an ending."""

import unicodedata

import regex

from workbench.text.english.numbers import ordinal as english_ordinal
from workbench.text.other_languages.cldr import Language
from workbench.text.tokens import Context, SpokenForm

MASCULINE, FEMININE = "ordinal-masculine", "ordinal-feminine"
_ROMANCE = {"o": MASCULINE, "°": MASCULINE, "a": FEMININE}
_ENDINGS = {
    "es": _ROMANCE
    | dict.fromkeys(("ro", "do", "to", "mo", "vo", "no"), MASCULINE)
    | dict.fromkeys(("ra", "da", "ta", "ma", "va", "na", "era"), FEMININE)
    | {"er": f"{MASCULINE}-adjective", "os": f"{MASCULINE}-plural", "as": f"{FEMININE}-plural"},
    "fr": dict.fromkeys(("er", "e", "è", "ème", "eme", "ième"), MASCULINE)
    | dict.fromkeys(("re", "ère", "ere"), FEMININE)
    | dict.fromkeys(("ers", "es", "èmes"), f"{MASCULINE}-plural")
    | dict.fromkeys(("res", "ères"), f"{FEMININE}-plural"),
    "it": _ROMANCE,
    "pt": _ROMANCE,
    "hi": dict.fromkeys(("ला", "रा", "था", "ठा", "वां", "वाँ", "ले", "रे", "थे", "ठे", "वें"), MASCULINE)
    | dict.fromkeys(("ली", "री", "थी", "ठी", "वीं", "वी"), FEMININE),
    "nl": dict.fromkeys(("e", "de", "ste"), "ordinal"),
}
_WITH_ENDING = regex.compile(r"([1-9][0-9]{0,2}(?:[. ]?[0-9]{3}){0,3})\.?(\D{1,4})")
_MAX_GROUPS = 4


def form_of(ending: str, language: Language) -> str | None:
    return _ENDINGS.get(language.code, {}).get(unicodedata.normalize("NFKC", ending))


def read(context: Context, language: Language) -> SpokenForm | None:
    text, count = context.core, 1
    while count < _MAX_GROUPS and regex.fullmatch("[0-9]{1,3}(?: [0-9]{3})*", text):
        if not regex.fullmatch(r"0[0-9]{2}\.?\D{0,4}", context.after(count).core):
            break
        text, count = f"{text} {context.after(count).core}", count + 1
    if not (match := _WITH_ENDING.fullmatch(text)):
        return None
    number, ending = int(regex.sub("[. ]", "", match[1])), match[2]
    if language.code == "hi" and ending in ("st", "nd", "rd", "th"):
        return SpokenForm(english_ordinal(number), count)
    if not (form := form_of(ending, language)) or _is_degrees(context, ending, language):
        return None
    if form == MASCULINE and number < 100:
        form = form_before(context, language)
    said = language.spell(number, form, MASCULINE)
    if language.code == "hi" and "े" in ending:  # the oblique case, which CLDR lacks
        said = regex.sub("ा$", "े", said.replace("वाँ", "वें"))
    return SpokenForm(said, count)


def form_before(context: Context, language: Language) -> str:
    """A masculine ordinal's form. Spanish shortens some before their noun."""
    if language.code != "es":
        return MASCULINE
    following = context.after()
    is_noun = following.core.isalpha() and following.core not in language.cues.not_nouns
    is_short = is_noun and regex.fullmatch("(?:[2-9]?[13]|13)[.º°o]+|X*I(?:II)?", context.core)
    return f"{MASCULINE}-adjective" if is_short else MASCULINE


def _is_degrees(context: Context, ending: str, language: Language) -> bool:
    """The degree sign and the ordinal's raised o are often typed for each other."""
    if ending not in ("°", "º"):
        return False
    following = context.after()
    if ending == "º" or following.core in ("C", "F"):
        return following.core in ("C", "F")
    month = context.after(2) if following.low == language.words.in_dates else following
    is_a_day = context.core == "1°" and month.low in language.months
    is_ranked = following.core in language.cues.ranked
    return not (is_a_day or is_ranked or context.before().core in language.cues.before_masculine)
