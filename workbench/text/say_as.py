"""SSML's <say-as>. Each kind rewrites its text so that the usual rules can read it only one way."""

import datetime
from collections.abc import Callable
from contextlib import suppress

import regex
from babel import Locale, UnknownLocaleError
from babel.dates import format_date

from workbench.text.english import numbers
from workbench.text.other_languages import figures, german
from workbench.text.other_languages.cldr import find_language
from workbench.text.segments import primary_language
from workbench.text.tokens import NOTHING, Context, Token, make_token

_ENGLISH_SIGNS = {
    ".": "dot",
    "-": "dash",
    "_": "underscore",
    "/": "slash",
    "\\": "backslash",
    "@": "at",
    "#": "hash",
    "*": "star",
    "+": "plus",
    "&": "and",
    ":": "colon",
    ";": "semicolon",
    ",": "comma",
    "?": "question mark",
    "!": "exclamation mark",
    "'": "apostrophe",
    '"': "quote",
    "(": "open bracket",
    ")": "close bracket",
    "$": "dollar",
    "=": "equals",
}
_ORDINAL = regex.compile(r"([0-9]{1,3}(?:[,. ][0-9]{3}){1,3}|[0-9]{1,12})\.?[\p{L}°]{0,4}")
_FRACTION = regex.compile(r"(?:([0-9]{1,9})[+ ])?([0-9]{1,9})[/⁄]([0-9]{1,9})")
_MINUTES_AND_SECONDS = regex.compile(r"""([0-9]{1,3})['′] ?([0-9]{1,2})["″]""")
_CLOCK = regex.compile(r"([01]?[0-9]|2[0-4])[.h]?([0-5][0-9])( ?[ap]\.?m\.?)?", regex.I)
_LEAP_YEAR = 2000


def rewrite(text: str, kind: str, form: str, language: str, before: Token) -> str | None:
    """`form` is the element's `format`. None if the text is not of that kind."""
    if kind == "date":
        return _date(text, form, language)
    if kind == "ordinal":
        return _ordinal(text, language, before)
    return _REWRITERS[kind](text, language)


def _is_english(language: str) -> bool:
    return primary_language(language) == "en"


def _characters(text: str, language: str) -> str:
    def name(char: str) -> str:
        if char.isdecimal():
            return _digits(char, language) or char
        if _is_english(language) and char in _ENGLISH_SIGNS:
            return _ENGLISH_SIGNS[char]
        return char if char == "ß" else char.upper()

    return ", ".join(" ".join(map(name, regex.findall(r"\X", word))) for word in text.split())


def _digits(text: str, language: str) -> str | None:
    if regex.fullmatch("[0-9]+", text):
        if _is_english(language):
            return numbers.digits(text)
        known = find_language(language)
        return figures.by_digit(text, known) if known else " ".join(text)
    return _characters(text, language) if regex.search("[0-9]", text) else None


def _telephone(text: str, language: str) -> str | None:
    if not regex.search("[0-9]", text):
        return None
    groups = regex.findall(r"[0-9]+|\p{L}+|[*#]", text)
    said = ", ".join(group if group.isalpha() else _characters(group, language) for group in groups)
    if not text.lstrip("(").startswith("+"):
        return said
    known = find_language(language)
    return f"{'plus' if _is_english(language) else known.words.plus if known else '+'} {said}"


def _cardinal(text: str, language: str) -> str | None:
    text = regex.sub("^0+(?=[0-9])", "", text.replace("−", "-"))
    if _is_english(language):
        return numbers.quantity(text) if regex.fullmatch(numbers.QUANTITY, text) else None
    text = regex.sub("(?<=[0-9]) (?=[0-9]{3})", "'", text)
    if not regex.fullmatch(figures.FIGURE, text):
        return None
    if not (known := find_language(language)):
        return text
    figure = figures.parse(text, known)
    return figures.say(figure, known) if figure else None


def _ordinal(text: str, language: str, before: Token = NOTHING) -> str | None:
    if not (match := _ORDINAL.fullmatch(text)):
        return None
    number = int(regex.sub("[,. ]", "", match[1]))
    if _is_english(language):
        return numbers.ordinal(number)
    known = find_language(language)
    if not known:
        return None
    if known.code == "de":
        context = Context([before], [make_token(text)], language, "", follows_a_question=False)
        return known.spell(number, german.ordinal_form(context) or "ordinal")
    said = known.spell(number, "ordinal-masculine", "ordinal")
    return None if said == known.spell(number) else said


def _fraction(text: str, language: str) -> str | None:
    if not (match := _FRACTION.fullmatch(text)):
        return _cardinal(text, language)
    whole, top, bottom = match.groups("")
    if _is_english(language):
        part = numbers.fraction(top, bottom, after_whole=bool(whole))
        return f"{numbers.cardinal(whole)} {part}" if whole else part
    return f"{whole} {top}/{bottom}"


def _time(text: str, _: str) -> str:
    if match := _MINUTES_AND_SECONDS.fullmatch(text):
        return f"{match[1]} min {match[2]} s"
    if match := _CLOCK.fullmatch(text):
        return f"{match[1]}:{match[2]}{match[3] or ''}"
    return text


def _date(text: str, form: str, language: str) -> str | None:
    order = "".join(dict.fromkeys(regex.findall("[dmy]", form)))
    if not order or regex.search(r"\p{L}", text):
        return text
    fields = regex.findall("[0-9]+", text)
    if len(fields) == 1 and len(order) > 1:  # such as 20310314
        year = "([0-9]{4}|[0-9]{2})"
        match = regex.fullmatch("".join(year if f == "y" else "([0-9]{2})" for f in order), text)
        fields = [*match.groups()] if match else []
    if len(fields) != len(order) or max(map(len, fields)) > 4:
        return None
    given = dict(zip(order, fields, strict=True))
    year, known = given.get("y", ""), find_language(language)
    if order == "y":
        if _is_english(language):
            return numbers.year(year) if len(year) > 2 else year
        return known.spell(int(year), "numbering-year") if known else year
    if order == "d":
        return known.day(int(given["d"])) if known else _ordinal(given["d"], language)
    is_full_year = len(year) == 4
    skeleton = ("y" if is_full_year else "") + "MMMM" + ("d" if "d" in given else "")
    with suppress(ValueError, KeyError, UnknownLocaleError):
        date = datetime.date(
            int(year) if is_full_year else _LEAP_YEAR, int(given["m"]), int(given.get("d", 1))
        )
        if known and skeleton == "yMMMMd":
            return date.isoformat()
        written = _written(date, skeleton, known.locale if known else _locale(language))
        if year and not is_full_year:
            return f"{written}, {numbers.pair(int(year)) if _is_english(language) else year}"
        return written
    return None


def _locale(language: str) -> Locale:
    if not _is_english(language):
        return Locale.parse(primary_language(language))
    return Locale("en", "US" if language.lower().replace("_", "-") in ("en", "en-us") else "GB")


def _written(date: datetime.date, skeleton: str, locale: Locale) -> str:
    """With the month's full name. CLDR lists most patterns only with its abbreviation."""
    patterns = locale.datetime_skeletons
    pattern = (patterns.get(skeleton) or patterns[skeleton.replace("MMMM", "MMM")]).pattern
    return format_date(date, regex.sub("([ML])\\1{2,}", r"\1\1\1\1", pattern), locale=locale)


def _unit(text: str, _: str) -> str:
    """Against its number, a symbol such as "in" is no word."""
    return regex.sub(r"(?<=[0-9]) (?=\p{L}{1,2}$)", "", text)


_REWRITERS: dict[str, Callable[[str, str], str | None]] = {
    **dict.fromkeys(("characters", "spell-out", "verbatim"), _characters),
    **dict.fromkeys(("digits", "number_digit"), _digits),
    **dict.fromkeys(("cardinal", "number"), _cardinal),
    "currency": lambda text, _: text,
    "unit": _unit,
    "telephone": _telephone,
    "fraction": _fraction,
    "time": _time,
}
KINDS = frozenset({*_REWRITERS, "date", "ordinal"})
