"""How English is read aloud. Each rule gives a token's spoken form, or None to pass it on."""

import re
from dataclasses import replace

from workbench.text.english import abbreviations, addresses, dates, digits, money, roman, units
from workbench.text.english.dimensions import read_marked, read_sides
from workbench.text.english.places import read_compass_point, read_label
from workbench.text.english.quantities import read_number
from workbench.text.english.symbols import read_mixed, read_operator
from workbench.text.tokens import Context, SpokenForm

_WORD_RULES = (
    dates.read_meridiem,
    read_compass_point,
    units.read_unit,
    money.read_currency,
    roman.read,
    abbreviations.read,
    read_operator,
    addresses.read,
)
_NUMBER_RULES = (
    addresses.read,
    digits.read_phone,
    dates.read_date,
    dates.read_verses,
    dates.read_time,
    dates.read_span,
    dates.read_decade,
    digits.read_version,
    read_label,
    money.read_amount,
    read_sides,
    read_marked,
    read_number,
    units.read_unit,
    units.read_duration,
    units.read_measure,
)
_BOUNDS = {"<": "less than", ">": "greater than", "≤": "at most", "≥": "at least"}
_BOUNDED = re.compile("([<>≤≥])([$€£0-9].*)")
# Only where it can be no decimal, version or network address: 2.349,90, €1.200.000 or 1'200.
_FOREIGN_GROUPS = re.compile(
    r"(?<![0-9.,'])[1-9][0-9]{0,2}(?:(?:\.[0-9]{3})+,[0-9]{1,2}|(?:'[0-9]{3})+)(?![0-9,])"
    r"|(?<=[$€£])[1-9][0-9]{0,2}(?:\.[0-9]{3}){2,}(?![0-9.,])"
    r"|(?<![0-9.,'v])[1-9][0-9]{0,2}(?:\.[0-9]{3})+\.000(?![0-9.,])"
)


def _with_commas(number: re.Match[str]) -> str:
    return number[0].translate(str.maketrans(".',", ",,."))


def read(context: Context) -> SpokenForm:
    if match := _BOUNDED.fullmatch(context.core):
        context.core = match[2]
        bound = read(context)
        return replace(bound, spoken=f"{_BOUNDS[match[1]]} {bound.spoken}")
    has_digit = not context.core.isalpha() and any(map(str.isnumeric, context.core))
    if has_digit:
        context.core = _FOREIGN_GROUPS.sub(_with_commas, context.core)
    for rule in _NUMBER_RULES if has_digit else _WORD_RULES:
        if form := rule(context):
            return SpokenForm(form) if isinstance(form, str) else form
    is_open = "(" in context.core and ")" not in context.core  # its bracket closes in the trail
    return SpokenForm(read_mixed(context.core), takes_mark=")" if is_open else "")
