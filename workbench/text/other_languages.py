"""Rules for languages other than English: numbers, and periods that end no sentence.

espeak-ng reads the rest, such as a currency sign, in the voice's language.
"""

from typing import NamedTuple

import regex
from num2words import num2words

from workbench.text.english.abbreviations import NEVER_LAST
from workbench.text.segments import primary_language
from workbench.text.tokens import Context, SpokenForm

_MAX_DIGITS = 12  # a longer number is read digit by digit


class _NumberWords(NamedTuple):
    point: str
    minus: str
    percent: str = ""  # empty where it does not simply follow the number


_NUMBERS = {
    "ca": _NumberWords("coma", "menys", "per cent"),
    "cs": _NumberWords("celá", "mínus"),
    "da": _NumberWords("komma", "minus", "procent"),
    "de": _NumberWords("Komma", "minus", "Prozent"),
    "es": _NumberWords("coma", "menos", "por ciento"),
    "fi": _NumberWords("pilkku", "miinus", "prosenttia"),
    "fr": _NumberWords("virgule", "moins", "pour cent"),
    "id": _NumberWords("koma", "minus", "persen"),
    "it": _NumberWords("virgola", "meno", "per cento"),
    "nl": _NumberWords("komma", "min", "procent"),
    "no": _NumberWords("komma", "minus", "prosent"),
    "pl": _NumberWords("przecinek", "minus", "procent"),
    "pt": _NumberWords("vírgula", "menos", "por cento"),
    "ro": _NumberWords("virgulă", "minus", "la sută"),
    "ru": _NumberWords("запятая", "минус"),
    "sv": _NumberWords("komma", "minus", "procent"),
    "tr": _NumberWords("virgül", "eksi"),
    "uk": _NumberWords("кома", "мінус"),
    "vi": _NumberWords("phẩy", "âm", "phần trăm"),
}
_ABBREVIATIONS = {
    "de": "Dr Prof Hr Fr Nr St Str bzw ca vgl ggf evtl inkl Abs Abb Mio Mrd",
    "es": "Sr Sra Srta Dr Dra Prof Ud Uds pág núm aprox",
    "fr": "MM Mme Mlle Dr Pr St Ste av cf env",
    "it": "Sig Dott Prof Ing Avv pag",
    "nl": "dhr mevr dr prof bijv nr ca",
    "pl": "dr prof np ul tzw nr",
    "pt": "Sr Sra Dr Dra Prof pág Av",
    "ru": "ул им др стр рис проф",
}
_DOTTED_ORDINALS = frozenset("cs da de et fi hr hu is lv no pl sk sl sr tr".split())
_GERMAN_MONTH = regex.compile(
    "Januar|Februar|März|April|Mai|Ju[nl]i|August|(Septem|Okto|Novem|Dezem)ber|Jahrhunderts?"
)
_GERMAN_ENDINGS = dict.fromkeys("am im vom zum zur beim den dem des".split(), "n")
_GERMAN_ENDINGS |= dict.fromkeys("der die das".split(), "")
_INITIALS = regex.compile(r"\p{Lu}|(?:\p{L}{1,2}\.)+\p{L}|[a-z]")
_MONEY_FIRST = regex.compile(r"^(\p{Sc})([0-9][0-9.,]*)$")
_NUMBER = regex.compile(r"(-?)([0-9]{1,3}(?:[.'][0-9]{3})+|[0-9]+)(?:,([0-9]+))?(%|\p{Sc}|°[CF]?)?")
_UNSAID = regex.compile(r"^https?://(?:www\.)?|(?<=[0-9])\*$")


def read_as_typed(context: Context) -> SpokenForm:
    if _is_abbreviation(context):
        return SpokenForm(f"{context.core}.", takes_period=True)
    return SpokenForm(context.core)


def read(context: Context) -> SpokenForm:
    language = primary_language(context.language)
    core = _MONEY_FIRST.sub(r"\2\1", _UNSAID.sub("", context.core))
    if language == "de" and (ordinal := _german_ordinal(context)):
        return SpokenForm(ordinal, takes_period=True)
    if _is_abbreviation(context):
        return SpokenForm(f"{core}.", takes_period=True)
    if language not in _NUMBERS:
        return SpokenForm(core)
    if core == "%":
        return SpokenForm(_NUMBERS[language].percent or core)
    count = 1
    if regex.fullmatch("-?[1-9][0-9]{0,2}", core):  # thousands may be set apart with spaces
        while count < 4 and regex.match(r"[0-9]{3}(?!\w)", context.after(count).core):
            core, count = f"{core}.{context.after(count).core}", count + 1
    match = _NUMBER.fullmatch(core)
    return SpokenForm(_number(match, language), count) if match else SpokenForm(core, count)


def _number(match: regex.Match[str], language: str) -> str:
    sign, whole, fraction, unit = match.groups("")
    words, whole = _NUMBERS[language], regex.sub("[.']", "", whole)
    by_digit = len(whole) > _MAX_DIGITS or whole.startswith("0")
    is_year = language == "de" and match[0].isdecimal() and 1100 <= int(whole[:5]) < 2000
    parts = [words.minus] if sign else []
    for number in whole if by_digit else [whole]:
        parts.append(num2words(int(number), lang=language, to="year" if is_year else "cardinal"))
    if fraction:
        parts += [words.point, *(num2words(int(digit), lang=language) for digit in fraction)]
    return " ".join([*parts, (words.percent or unit) if unit == "%" else unit])


def _german_ordinal(context: Context) -> str | None:
    if not (context.has_period and regex.fullmatch("[0-9]{1,2}", context.core)):
        return None
    ending = _GERMAN_ENDINGS.get(context.before().low)
    if ending is None and not _GERMAN_MONTH.fullmatch(context.beyond().core):
        return None
    ordinal: str = num2words(int(context.core), lang="de", to="ordinal")
    return ordinal + ("r" if ending is None else ending)


def _is_abbreviation(context: Context) -> bool:
    """Also true for an initial, and for an ordinal in a language that writes it with a period."""
    if not context.has_period or context.token.is_label:
        return False
    language, core = primary_language(context.language), context.core
    known = NEVER_LAST if language == "en" else _ABBREVIATIONS.get(language, "").split()
    if core in known or core.lower() in known or _INITIALS.fullmatch(core):
        return bool(context.beyond().core)
    is_ordinal = language in _DOTTED_ORDINALS and core.isdecimal()
    is_letter = len(core) == 1 and core.islower()
    return (is_ordinal or is_letter) and context.beyond().core[:1].islower()
