"""How languages other than English are read. espeak-ng reads what no rule here does."""

from dataclasses import replace

import regex

from workbench.text.other_languages import (
    abbreviations,
    amounts,
    dates,
    german,
    measures,
    ordinals,
    phones,
    roman,
    symbols,
    times,
)
from workbench.text.other_languages.cldr import Language, find_language
from workbench.text.tokens import Context, SpokenForm

_UNSAID = regex.compile(r"^https?://(?:www\.)?|(?<=[0-9])\*$")
_ELIDED = regex.compile(r"(\p{L}{1,6}')(?:(?=[0-9]|[IVX]{2})|(?=(\p{Ll}+)$))")  # as in l'11 maggio
_NUMBER_SIGN = regex.compile(r"([Nn]\.?[°º]|Nr\.)(?=[0-9])")
# A price or a height, with its sign for a decimal mark.
_TWO_PARTS = regex.compile("([0-9]+€|1m(?=[5-9])|2m(?=[01]))([0-9]{2})")
_MAX_TERMS = 8
_WORD_RULES = (
    dates.read_weekday,
    roman.read,
    dates.read_month,
    symbols.read_operator,
    symbols.read_address,
    amounts.read,
)
_NUMBER_RULES = (
    ordinals.read,
    dates.read_date,
    dates.read_days,
    dates.read_year,
    dates.read_decade,
    times.read,
    times.read_offset,
    phones.read,
    symbols.read_times,
    symbols.read_address,
)


def read_as_typed(context: Context) -> SpokenForm:
    if abbreviations.keeps_period(context):
        return SpokenForm(f"{context.core}.", takes_period=True)
    return SpokenForm(context.core)


def read(context: Context) -> SpokenForm:
    language = find_language(context.language)
    if language and "://" in context.core and (form := symbols.read_address(context, language)):
        return form
    context.core = _UNSAID.sub("", context.core)
    if language is None:
        return read_as_typed(context)
    start = _take_start(context, language)
    has_number = any(map(str.isnumeric, context.core))
    form = _read_number(context, language) if has_number else _read_word(context, language)
    return replace(form, spoken=start + form.spoken) if start else form


def _take_start(context: Context, language: Language) -> str:
    """Take from the token what is joined to the front of its last number, and give its words."""
    match = _ELIDED.match(context.core)
    if match and (not match[2] or abbreviations.expand(f"{match[2]}.", language.code)):
        context.core = context.core[match.end() :]
        return match[0]
    if (match := _NUMBER_SIGN.match(context.core)) and (
        said := abbreviations.expand(match[0], language.code)
    ):
        context.core = context.core[match.end() :]
        return f"{said} "
    name, _, rest = context.core.replace("–", "-").partition("-")
    is_range = rest[:1].isdecimal() and context.before().core[-1:].isdecimal() and language.words.to
    if is_range and measures.find(name, language) and context.after().core == name:  # 5 €-9 €
        context.core = rest
        return f"{language.words.to} "
    if match := _TWO_PARTS.fullmatch(context.core):
        context.core = match[1]
        if first := amounts.read(context, language):
            context.core = match[2]
            return f"{first.spoken} "
        context.core = match[0]
    start = ""
    for _ in range(_MAX_TERMS):
        said, context.core = symbols.split_first(context.core, language)
        if not said:
            break
        start += f"{said} "
    return start


def _read_word(context: Context, language: Language) -> SpokenForm:
    for rule in _WORD_RULES:
        if form := rule(context, language):
            return form
    return abbreviations.read(context) or read_as_typed(context)


def _read_number(context: Context, language: Language) -> SpokenForm:
    if language.code == "de" and (form := german.read(context, language)):
        return form
    for rule in _NUMBER_RULES:
        if form := rule(context, language):
            return form
    if said := abbreviations.expand(context.core, language.code):
        return SpokenForm(said)
    if abbreviations.keeps_period(context):
        return read_as_typed(context)
    form = amounts.read(context, language) or symbols.read_joined(context, language)
    return form or SpokenForm(context.core)
