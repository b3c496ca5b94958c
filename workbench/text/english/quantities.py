"""Numbers that stand alone: counts, years, ordinals, fractions and ranges."""

import re

from workbench.text.english.dates import month_of
from workbench.text.english.numbers import (
    DECIMAL,
    QUANTITY,
    VULGAR,
    cardinal,
    digits,
    ordinal,
    plural,
    quantity,
    year,
)
from workbench.text.english.periods import before_a_starter
from workbench.text.english.units import is_counted, is_unit
from workbench.text.tokens import Context, SpokenForm, Token

OPERATORS = frozenset("+=*×÷^<>≤≥≠≈/x")

_QUANTITY = re.compile(QUANTITY)
_RANGE = re.compile(rf"({QUANTITY})(?:--?|–|~)({QUANTITY})")
_ORDINAL = re.compile(r"([0-9][0-9,]*)(?:st|nd|rd|th)", re.I)
_ORDINALS = re.compile(r"([0-9]+)(?:st|nd|rd|th)[-–]([0-9]+)(?:st|nd|rd|th)")
_NAMED = re.compile("([0-9]+)('?)s")
_FRACTION = re.compile(rf"[{VULGAR}]|[1-9]/[0-9]{{1,2}}")
_FRACTION_WITH_SUFFIX = re.compile("([0-9]+/[0-9]+)(?:(?:st|nd|rd|th)s?|s)", re.I)
_LETTERED_CODE = re.compile("(?:[A-Za-z]+[0-9]+)+[A-Za-z]*")
_MIXED = re.compile(r"([0-9]+)-([1-9]/[0-9]{1,2})")
_SCORE = re.compile(rf"({DECIMAL})/(5|10|20|100)")
_IDIOMS = {"24/7": "twenty four seven", "50/50": "fifty fifty", "9/11": "nine eleven"}
_BEFORE_YEARS = frozenset("in since until till year circa during early late mid ad ©".split())
_BEFORE_COUNTS = frozenset("page pages all total only exactly costs cost equals plus times".split())
_BEFORE_CODES = frozenset("call dial zip pin code ext extension otp postcode".split())
_NUMBERED_THINGS = ("account", "card", "number", "visa", "mastercard")
_BEFORE_SCORES = frozenset("rated rating score scored scores it".split())


def read_number(context: Context) -> SpokenForm | str | None:
    core = context.core
    if core in _IDIOMS:
        return _IDIOMS[core]
    if match := _ORDINAL.fullmatch(core):
        return ordinal(match[1])
    if match := _ORDINALS.fullmatch(core):
        return f"{ordinal(match[1])} to {ordinal(match[2])}"
    if (match := _NAMED.fullmatch(core)) and _is_name(context.before()):
        return f"{cardinal(match[1])}'s" if match[2] else plural(cardinal(match[1]))
    if core.isdecimal():
        return _read_whole(context)
    if _LETTERED_CODE.fullmatch(core) and _follows_a_code_word(context):
        return re.sub("[0-9]+", lambda match: f" {digits(match[0])} ", core)
    if match := _FRACTION_WITH_SUFFIX.fullmatch(core):
        return quantity(match[1])
    if "/" in core or _FRACTION.fullmatch(core):
        return _read_fraction(context)
    if match := _RANGE.fullmatch(core):
        return _read_range(context, *match.groups())
    return quantity(core) if _QUANTITY.fullmatch(core) else None


def _is_name(token: Token) -> bool:
    is_cased = token.core.isalpha() and not token.core.islower() and not token.trail
    return is_cased and not before_a_starter(token) and token.low not in ("wait", "sleep", "under")


def _read_whole(context: Context) -> SpokenForm | str:
    core, before = context.core, context.before()
    if context.token.is_label:
        return cardinal(int(core))
    count = 1
    while len(core) <= 3 and count < 5 and re.fullmatch("[0-9]{3}", context.after(count).core):
        count += 1
    groups = [core, *(context.beyond(index).core for index in range(1, count))]
    if "000" in groups[1:]:  # thousands, set apart with spaces
        return SpokenForm(cardinal("".join(groups)), count)
    is_code = _follows_a_code_word(context) and len(core) >= 3 and not is_counted(context)
    is_code |= context.before(2).low == "ending" and context.before(3).low in _NUMBERED_THINGS
    is_zip = len(core) == 5 and re.fullmatch("[A-Z]{2}", before.core) and context.before(2).trail
    if is_code or is_zip or (len(core) >= 10 and not core.endswith("000")):
        return digits(core)
    return year(core) if _is_year(context, core) else cardinal(core)


def _follows_a_code_word(context: Context) -> bool:
    before = context.before()
    return (context.before(2) if before.low in ("is", "number") else before).low in _BEFORE_CODES


def _is_year(context: Context, text: str) -> bool:
    if not re.fullmatch("1[0-9]{3}|20[0-9]{2}", text):
        return False
    before, after = context.before(), context.after()
    if before.core in OPERATORS or after.core in OPERATORS or before.low in _BEFORE_COUNTS:
        return False
    if month_of(before) or month_of(context.before(2)) or before.low in _BEFORE_YEARS:
        return not is_unit(after.core)
    return int(text) > 1024 and (before.low == "the" or not is_counted(context))


def _read_fraction(context: Context) -> str | None:
    core, before = context.core, context.before()
    if match := _MIXED.fullmatch(core):
        return f"{cardinal(match[1])} {quantity(match[2], after_whole=True)}"
    if (match := _SCORE.fullmatch(core)) and (
        before.low in _BEFORE_SCORES or "." in core or match[1] == match[2]
    ):
        return f"{quantity(match[1])} out of {cardinal(match[2])}"
    if not _QUANTITY.fullmatch(core):
        return None
    top, _, bottom = core.partition("/")
    if top.isdecimal() and int(top) >= int(bottom) and context.after().core == "=":
        return f"{cardinal(top)} divided by {cardinal(bottom)}"
    after_whole = before.core.isdecimal() and not before.trail and bool(_FRACTION.fullmatch(core))
    return quantity(core, after_whole=after_whole)


def _read_range(context: Context, low: str, high: str) -> str:
    if context.after().core == "=":
        return f"{quantity(low)} minus {quantity(high)}"
    link = "and" if context.before().low == "between" else "to"
    if _is_year(context, low) and re.fullmatch("[0-9]{2}|[12][0-9]{3}", high):
        return f"{year(low)} {link} {year(high) if len(high) == 4 else cardinal(high)}"
    return f"{quantity(low)} {link} {quantity(high)}"
