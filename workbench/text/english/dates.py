"""Dates, decades and times of day."""

import re

from workbench.text.english.names import BOOKS
from workbench.text.english.numbers import cardinal, digits, is_number, ordinal, pair, plural, year
from workbench.text.english.periods import abbreviation, before_any_capital
from workbench.text.tokens import Context, SpokenForm, Token

MONTHS = """January February March April May June July August September October November
    December""".split()
SHORT_MONTHS = {name[:3]: name for name in MONTHS if len(name) > 4 or name[0] == "J"}
SHORT_MONTHS["Sept"] = "September"
_ALSO_WORDS = ("mar", "march", "may", "dec", "sep", "oct")  # or names in code, in lower case

_ISO = re.compile(r"([12][0-9]{3})([-/.])([0-9]{1,2})\2([0-9]{1,2})(?:T([0-9:]+)(?:\.\d+)?(Z)?)?")
_NUMERIC = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([12][0-9]{3}|(?<=/)[0-9]{2})")
_NAMED = re.compile(r"([0-9]{1,2})-([A-Za-z]{3})-([12][0-9]{3}|[0-9]{2})")
_MONTH_FIRST = re.compile(r"([A-Z][a-z]{2})-([0-9]{1,2})(?:-([12][0-9]{3}))?")
_YEAR = re.compile("[12][0-9]{3}")
_YEARLESS = re.compile(r"([0-9]{1,2})/([0-9]{1,2})")
_DAYS = re.compile(r"([0-3]?[0-9])(?:st|nd|rd|th)?(?:[-–]([0-3]?[0-9])(?:st|nd|rd|th)?)?")
_DECADE = re.compile(r"((?:early|mid|late)-)?'?([12][0-9]{2}0|[1-9]0)'?s", re.I)
_BEFORE_DECADES = frozenset("the his her their my your our early mid late and or to".split())
_MERIDIEM = re.compile(r"([ap])\.?m", re.I)
_CLOCK = re.compile(r"([0-2]?[0-9])(?:[:.]([0-5][0-9])(?::([0-5][0-9]))?)?(?:([ap])\.?m)?", re.I)
_ZONE = "[A-Z]{1,3}T|UTC|Z"
_ZONED = re.compile(rf"([0-9]{{1,2}}(?::[0-9:]{{2,5}}(?:[ap]m)?|[ap]m))({_ZONE})")
_DURATION = re.compile("([0-9]{1,3}):([0-5][0-9]):([0-5][0-9])")
_BEFORE_TIMES = frozenset("at until till by since from to between and before after now".split())
_VERSES = re.compile("([0-9]{1,3}):([0-9]{1,3})(?:[-–]([0-9]{1,3}))?")


def month_of(token: Token) -> str | None:
    name = re.sub("^[0-9]+[-–]", "", token.core)  # as in "June 2-July 5"
    name = name.title() if name[:1].isupper() or name not in _ALSO_WORDS else ""
    return name if name in MONTHS else SHORT_MONTHS.get(name)


def read_date(context: Context) -> str | None:
    core = context.core
    if match := _ISO.fullmatch(core):
        date = _date(int(match[3]), int(match[4]), match[1])
        if date and match[5] and (clock := _clock(match[5], has_meridiem=False)):
            return f"{date} at {clock} U T C" if match[6] else f"{date} at {clock}"
        return None if match[5] else date
    if match := _NUMERIC.fullmatch(core):
        return _either_order(context, int(match[1]), int(match[3]), match[4], match[2] == ".")
    names = [month[:3] for month in MONTHS]
    if (match := _NAMED.fullmatch(core)) and match[2].title() in names:
        return _date(names.index(match[2].title()) + 1, int(match[1]), match[3])
    if (match := _MONTH_FIRST.fullmatch(core)) and match[1] in names:
        return _date(names.index(match[1]) + 1, int(match[2]), match[3] or "")
    if (match := _YEARLESS.fullmatch(core)) and context.before().low in ("on", "due", "until"):
        is_fraction = core == "9/11" or context.after().low == "of"
        return None if is_fraction else _either_order(context, int(match[1]), int(match[2]))
    if (match := _DAYS.fullmatch(core)) and not context.token.is_label:
        return _day_by_a_month(context, [int(day) for day in match.groups() if day])
    return None


def _day_by_a_month(context: Context, days: list[int]) -> str | None:
    if not all(1 <= day <= 31 for day in days):
        return None
    spoken, before = " to ".join(map(ordinal, days)), context.before()
    if month_of(before) and before.trail in ("", "."):
        return None if _MERIDIEM.fullmatch(context.after().core) else spoken
    if before.low in ("march", "may") and _YEAR.fullmatch(context.beyond().core):
        return spoken
    is_a_word = context.after().low in _ALSO_WORDS
    if month_of(context.after()) or (is_a_word and _YEAR.fullmatch(context.after(2).core)):
        return f"{spoken} of" if before.low == "the" else f"the {spoken} of"
    return None


def _either_order(
    context: Context, first: int, second: int, of_year: str = "", day_first: bool = False
) -> str | None:
    """The month comes first for an American voice, unless it cannot be the month."""
    is_american = context.language.lower().replace("_", "-") in ("en", "en-us")
    if (day_first or not is_american or first > 12) and second <= 12:
        first, second = second, first
    return _date(first, second, of_year)


def _date(month: int, day: int, of_year: str) -> str | None:
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    spoken = f"{MONTHS[month - 1]} {ordinal(day)}"
    if not of_year:
        return spoken
    return f"{spoken}, {year(of_year) if len(of_year) == 4 else pair(int(of_year))}"


def read_span(context: Context) -> str | None:
    """Rarer forms: ranges that end in a word, a month in a year, a lap time, a time zone."""
    core = context.core
    if match := re.fullmatch(rf"([0-3]?[0-9])(?:st|nd|rd|th)?[-–]({'|'.join(MONTHS)})", core):
        return f"{ordinal(match[1])} to {match[2]}" if month_of(context.before()) else None
    if match := re.fullmatch("([12][0-9]{3})[-–]([Pp]resent|now|today)", core):
        return f"{year(match[1])} to {match[2]}"
    if match := re.fullmatch("(0[1-9]|1[0-2])/((?:19|20)[0-9]{2})", core):
        return f"{MONTHS[int(match[1]) - 1]} {year(match[2])}"
    if match := re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])\.([0-9]+)", core):
        return f"{cardinal(int(match[1]))} {pair(int(match[2]))} point {digits(match[3])}"
    if match := re.fullmatch("(UTC|GMT)([-+–])([01]?[0-9])(?::?([0-5][0-9]))?", core):
        hours, minutes = cardinal(int(match[3])), int(match[4] or 0)
        offset = f"{hours} {pair(minutes)}" if minutes else hours
        return f"{' '.join(match[1])} {'plus' if match[2] == '+' else 'minus'} {offset}"
    return None


def read_decade(context: Context) -> SpokenForm | None:
    matches = [_DECADE.fullmatch(part) for part in re.split("(?<=s)[-–/]", context.core)]
    if not all(matches):
        return None
    parts = [match.groups("") for match in matches if match]
    (when, first), token = parts[0], context.token
    is_marked = when or ("'" in token.core and first != "10") or token.lead[-1:] in ("'", "’", "‘")
    if len(first) == 2 and not is_marked and context.before().low not in _BEFORE_DECADES:
        return None  # seconds
    spoken = " to ".join(
        when.replace("-", " ") + plural(year(number) if len(number) == 4 else cardinal(number))
        for when, number in parts
    )
    return SpokenForm(spoken, takes_mark="'’‘" if len(first) == 2 else "")


def read_time(context: Context) -> SpokenForm | str | None:
    core = context.core
    if match := _ZONED.fullmatch(core):
        clock = _clock(match[1], has_meridiem=match[1][-1] in "mM")
        return clock and f"{clock} {' '.join(match[2])}"
    if (match := _DURATION.fullmatch(core)) and not _is_time_of_day(context):
        return _duration(*map(int, match.groups()))
    parts = re.split(r"\.?[-–]", core)
    if len(parts) > 2 or not all(map(_CLOCK.fullmatch, parts)):
        return None
    ends_in_meridiem = core[-1] in "mM"
    has_meridiem = ends_in_meridiem or bool(_MERIDIEM.fullmatch(context.after().core))
    if not (has_meridiem or ":" in core):
        return None
    clocks = [_clock(part, has_meridiem) for part in parts]
    if not all(clocks):
        return None
    spoken = " to ".join(filter(None, clocks))
    if ends_in_meridiem and core[-2] == ".":
        return abbreviation(context, spoken, before_any_capital)
    return spoken


def read_verses(context: Context) -> str | None:
    match = _VERSES.fullmatch(context.core)
    if match is None or not (match[3] or context.before().core in BOOKS):
        return None
    if _MERIDIEM.fullmatch(context.after().core):
        return None
    verses = " to ".join(cardinal(int(verse)) for verse in match.groups()[1:] if verse)
    return f"{cardinal(int(match[1]))}, {verses}"


def _is_time_of_day(context: Context) -> bool:
    before, after = context.before(), context.after().core
    is_dated = is_number(before.core) and len(before.core) > 3
    is_cued = before.low in _BEFORE_TIMES or is_dated
    return is_cued or bool(_MERIDIEM.fullmatch(after) or re.fullmatch(_ZONE, after))


def _duration(*counts: int) -> str:
    parts = [
        f"{cardinal(count)} {unit}{'s' * (count != 1)}"
        for count, unit in zip(counts, ("hour", "minute", "second"), strict=True)
        if count or (unit == "second" and not any(counts))
    ]
    return " and ".join(filter(None, [" ".join(parts[:-1]), parts[-1]]))


def _clock(text: str, has_meridiem: bool) -> str | None:
    match = _CLOCK.fullmatch(text)
    if match is None or int(match[1]) > 24:
        return None
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    words = [cardinal(hour)]
    if minute:
        words.append(pair(minute))
    elif match[2] and not has_meridiem:
        words = ["midnight"] if hour % 24 == 0 else [*words, "hundred" if hour > 12 else "o'clock"]
    if second:
        words.append(f"and {cardinal(second)} {'seconds' if second > 1 else 'second'}")
    if match[4]:
        words.append(f"{match[4].upper()} M")
    return " ".join(words)


def read_meridiem(context: Context) -> SpokenForm | str | None:
    match = _MERIDIEM.fullmatch(context.core)
    if match is None:
        return None
    if "." in context.core:
        return abbreviation(context, f"{match[1].upper()} M", before_any_capital)
    before = context.before()
    return f"{match[1].upper()} M" if is_number(before.core) and not before.trail else None
