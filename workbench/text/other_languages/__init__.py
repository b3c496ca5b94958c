"""How languages other than English are read. espeak-ng reads what no rule here does."""

import regex

from workbench.text.other_languages import abbreviations, amounts, dates, figures, ordinals
from workbench.text.other_languages.cldr import Language, find_language
from workbench.text.tokens import Context, SpokenForm

_UNSAID = regex.compile(r"^https?://(?:www\.)?|(?<=[0-9])\*$")
_DIALLED = regex.compile(r"\+?[0-9]+(?:[-/][0-9]+){2,}|\+[0-9]{7,}|0[0-9]{2,}[-/][0-9]{3,}")
_COUNTRY = regex.compile(r"\+[0-9]{1,3}")
_AREA = regex.compile("0[0-9]{2,4}")
_GROUP = regex.compile("[-0-9]+")


def read_as_typed(context: Context) -> SpokenForm:
    if abbreviations.keeps_period(context):
        return SpokenForm(f"{context.core}.", takes_period=True)
    return SpokenForm(context.core)


def read(context: Context) -> SpokenForm:
    context.core = _UNSAID.sub("", context.core)
    if not (language := find_language(context.language)):
        return read_as_typed(context)
    if not any(map(str.isnumeric, context.core)):
        form = abbreviations.read(context) or dates.read_month(context, language)
        form = form or amounts.read_dash(context, language) or amounts.read(context, language)
        return form or read_as_typed(context)
    for rule in (ordinals.read, dates.read_date, dates.read_time, _read_phone):
        if form := rule(context, language):
            return form
    if abbreviations.keeps_period(context):
        return read_as_typed(context)
    return amounts.read(context, language) or SpokenForm(context.core)


def _read_phone(context: Context, language: Language) -> SpokenForm | None:
    if _COUNTRY.fullmatch(context.core) or _AREA.fullmatch(context.core):
        groups = context.phone_groups(_GROUP.fullmatch)
    elif _DIALLED.fullmatch(context.core):
        groups = [context.core]
    else:
        return None
    numbers = regex.findall("[0-9]+", " ".join(groups))
    if len("".join(numbers)) < 7:
        return None
    spoken = ", ".join(figures.by_digit(digits, language) for digits in numbers)
    plus = language.words.plus if groups[0][0] == "+" else ""
    bracket = "(" if context.token.trail == ")" else ""
    return SpokenForm(f"{plus} {spoken}", len(groups), takes_mark=bracket)
