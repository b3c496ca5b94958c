"""Ordinals: with an ending, or in German with a period."""

import unicodedata

import regex

from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.words import DATIVE
from workbench.text.tokens import Context, SpokenForm

_MASCULINE, _FEMININE = "ordinal-masculine", "ordinal-feminine"
_ROMANCE = {"o": _MASCULINE, "a": _FEMININE}
_ENDINGS = {
    "es": _ROMANCE
    | dict.fromkeys(("ro", "do", "to", "mo", "vo", "no"), _MASCULINE)
    | dict.fromkeys(("ra", "da", "ta", "ma", "va", "na", "era"), _FEMININE)
    | {"er": f"{_MASCULINE}-adjective", "os": f"{_MASCULINE}-plural", "as": f"{_FEMININE}-plural"},
    "fr": dict.fromkeys(("er", "e", "è", "ème", "eme", "ième"), _MASCULINE)
    | dict.fromkeys(("re", "ère", "ere"), _FEMININE)
    | dict.fromkeys(("ers", "es", "èmes"), f"{_MASCULINE}-plural")
    | dict.fromkeys(("res", "ères"), f"{_FEMININE}-plural"),
    "it": _ROMANCE | {"°": _MASCULINE},
    "pt": _ROMANCE,
    "hi": dict.fromkeys(("ला", "रा", "था", "ठा", "वां", "वाँ", "वें"), _MASCULINE)
    | dict.fromkeys(("ली", "री", "थी", "ठी", "वीं"), _FEMININE),
    "nl": dict.fromkeys(("e", "de", "ste"), "ordinal"),
}
_WITH_ENDING = regex.compile(r"([1-9][0-9]{0,2}(?:\.?[0-9]{3})?)\.?(\D{1,4})")
_DETERMINER = "(?:[dms]?ein|kein|ihr|unser|eur|dies|jed)"
# The word before a German ordinal decides its ending.
_GERMAN_FORMS = {
    "ordinal-n": f"am|im|vom|zum|zur|beim|den|dem|des|{_DETERMINER}e[mnr]",
    "ordinal": f"der|die|das|ins|ans|aufs|{_DETERMINER}es?",
    "ordinal-r": _DETERMINER,
}
_GERMAN_STARTERS = "Aber Das Dann Der Die Doch Du Ein Eine Er Es Ich Ihr Sie Und Wir".split()
_AFTER_GERMAN = regex.compile(
    "Jahrhunderts?|Jh|Platz|Stock|Etage|Klasse|Auflage|Liga|Bundesliga|Geburtstag|Quartal|Kapitel"
)


def read(context: Context, language: Language) -> SpokenForm | None:
    if language.code == "de":
        return _german(context, language)
    match = _WITH_ENDING.fullmatch(context.core)
    ending = unicodedata.normalize("NFKC", match[2]) if match else ""
    if not (match and (form := _ENDINGS.get(language.code, {}).get(ending))):
        return None
    if ending == "°" and not _follows_an_italian_article(context):
        return None  # degrees
    return SpokenForm(language.spell(int(match[1].replace(".", "")), form))


def german_form(word_before: str) -> str:
    return _form_after(word_before) or "ordinal-r"


def _form_after(word: str) -> str | None:
    return next((form for form, p in _GERMAN_FORMS.items() if regex.fullmatch(p, word)), None)


def _follows_an_italian_article(context: Context) -> bool:
    return context.before().low in ("il", "al", "del", "nel", "dal", "sul", "un", "suo")


def _german(context: Context, language: Language) -> SpokenForm | None:
    if match := regex.fullmatch("([1-9][0-9]{0,3})s?te([mnrs]?)", context.core):
        return SpokenForm(language.spell(int(match[1]), "ordinal") + match[2])
    if context.token.trail != "." or not regex.fullmatch("0?[1-9][0-9]{0,2}|1000", context.core):
        return None
    before = context.before()
    form = _form_after(before.low)
    if before.low in ("bis", "und", "oder") and context.before(2).trail == ".":
        form = _form_after(context.before(3).low) or "ordinal-n"
    following = context.beyond()
    is_ranked = _AFTER_GERMAN.fullmatch(following.core)
    if not (form or is_ranked or following.low in language.months):
        return None
    if before.low == "der" and context.before(2).low in DATIVE:
        form = "ordinal-n"
    said = language.spell(int(context.core), form or "ordinal-r")
    goes_on = bool(following.core) and following.core not in _GERMAN_STARTERS
    return SpokenForm(said, takes_period=goes_on)
