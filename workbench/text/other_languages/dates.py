"""Dates and times of day."""

from datetime import time
from decimal import Decimal

import regex
from babel.dates import get_period_id, get_period_names

from workbench.text.other_languages import figures
from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.ordinals import german_form
from workbench.text.tokens import Context, SpokenForm

_ISO = regex.compile(r"(?P<y>[12][0-9]{3})([-/.])(?P<m>[0-9]{1,2})\2(?P<d>[0-9]{1,2})")
_DAY_FIRST = regex.compile(
    r"(?P<d>[0-9]{1,2})([-/.])(?P<m>[0-9]{1,2})\2(?P<y>[12][0-9]{3}|(?<=/|[0-9]{2}\.[0-9]{2}\.)[0-9]{2})"
)
_YEARLESS = regex.compile(r"(?P<d>[0-9]{1,2})\.(?P<m>[0-9]{1,2})(?P<y>)")
_YEAR = "(?P<y>(?:19|20)[0-9]{2})"
_DAYLESS = regex.compile(f"{_YEAR}-(?P<m>0[1-9])|(?P<m>0[1-9]|1[0-2])/{_YEAR}")
_BEFORE_DAYS = ("am", "vom", "zum", "den", "dem", "der", "ab", "bis", "seit")
_FIELD = regex.compile(r"'[^']*'\.|'([^']*)'|(d+\.?|M+|y+\.?)")
_CLOCK = r"([01]?[0-9]|2[0-4])(?:[:.h]([0-5][0-9])(?::([0-5][0-9]))?)?"
_TIMES = regex.compile(rf"(?:(?P<first>{_CLOCK})h?[-–])?(?P<last>{_CLOCK})(?P<h>h|min)?")
_MERIDIEM = regex.compile(r"[ap]\.?m", regex.I)
_DURATIONS = ("duration-hour", "duration-minute", "duration-second")


def read_date(context: Context, language: Language) -> SpokenForm | None:
    core = context.core
    match = _ISO.fullmatch(core) or _DAY_FIRST.fullmatch(core)
    if language.code == "de" and context.has_period and context.before().low in _BEFORE_DAYS:
        match = match or _YEARLESS.fullmatch(core)
    if match is None:
        return _month_of_a_year(core, language)
    day, month, year = int(match["d"]), int(match["m"]), match["y"]
    if month > 12 and match.re is _DAY_FIRST:
        day, month = month, day
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None

    def field(found: regex.Match[str]) -> str:
        match (found[2] or "")[:1]:
            case "d" if found[2].endswith("."):
                return language.spell(day, german_form(context.before().low), "ordinal-masculine")
            case "d" if language.code in ("ru", "uk"):
                return language.spell(day, "ordinal-neuter")
            case "d":
                return language.day(day)
            case "M":
                return language.month(month)
            case "y" if len(year) == 4:
                return language.spell(int(year), "numbering-year")
            case "y":
                return year and figures.whole(year, language)
        return found[1] or ""

    spoken = _FIELD.sub(field, language.locale.date_formats["long"].pattern)
    return SpokenForm(spoken, takes_period=not year and context.beyond().core[:1].islower())


def _month_of_a_year(text: str, language: Language) -> SpokenForm | None:
    if not (match := _DAYLESS.fullmatch(text)):
        return None
    year = language.spell(int(match["y"]), "numbering-year")
    return SpokenForm(f"{language.month(int(match['m']))} {language.words.in_dates} {year}")


def read_month(context: Context, language: Language) -> SpokenForm | None:
    """An abbreviated one, with its period, after its day or before its year."""
    month = language.months.get(context.token.low)
    if not (month and context.has_period) or language.month(month).lower() == context.token.low:
        return None
    if not (context.before().core[:1].isdecimal() or context.beyond().core[:1].isdecimal()):
        return None
    goes_on = context.beyond().core and not context.beyond().is_capitalised
    return SpokenForm(language.month(month), takes_period=bool(goes_on))


def read_time(context: Context, language: Language) -> SpokenForm | None:
    core, count = context.core, 1
    if language.code == "fr" and core.isdecimal() and context.after().core == "h":
        is_timed = regex.fullmatch("[0-5][0-9]", context.after(2).core)
        core, count = (f"{core}h{context.after(2).core}", 3) if is_timed else (core, 1)
    match = _TIMES.fullmatch(core)
    if match is None or not regex.search("[:.h]", core):
        return None
    if match["h"] and match["last"].isdecimal() and not match["first"]:
        return None  # so many hours
    following = context.after(count).core
    has_word = following in language.words.after_clock and count == 1
    is_spaced = following in ("a", "p") and context.after(count).trail == "."
    if is_spaced := is_spaced and context.beyond(count + 1).core == "m":
        following += ".m"
    meridiem = _MERIDIEM.fullmatch(following)
    is_hours = following == "h" and not regex.match("0[0-9]", core)
    if "." in core and not (meridiem or (has_word and not is_hours)):
        return None
    if match["first"] and not language.words.to:
        return None
    times = (_say_time(text, language) for text in (match["first"], match["last"]) if text)
    spoken = f" {language.words.to} ".join(times)
    if not meridiem:
        return SpokenForm(spoken, count + has_word)
    hour = int(regex.split("[:.h]", match["last"])[0]) % 12 + 12 * (following[0] in "pP")
    period = get_period_id(time(hour, 1), locale=language.locale)
    widths = (
        get_period_names(width, "format", language.locale) for width in ("wide", "abbreviated")
    )
    name = next((names[period] for names in widths if period in names), following)
    count += 1 + is_spaced
    trail = context.beyond(count - 1).trail
    goes_on = context.beyond(count).core[:1].islower() if trail == "." else trail.startswith(".")
    return SpokenForm(f"{spoken} {name}", count, takes_period=goes_on and "." in following)


def _say_time(text: str, language: Language) -> str:
    parts = [*map(int, regex.findall("[0-9]+", text))]
    lengths = []
    for number, key in zip(parts, _DURATIONS, strict=False):
        pattern = language.unit(key, Decimal(number))
        noun = pattern.replace("{}", "").strip()
        lengths.append(pattern.replace("{}", figures.whole(str(number), language, noun)))
    if len(parts) == 3:
        if language.code == "de":
            lengths[0] = _say_time(str(parts[0]), language)
        return f"{lengths[0]} {lengths[1]} {language.conjunction} {lengths[2]}"
    hour, minute = (*parts, 0)[:2]
    gender = {"de": "cardinal-masculine", "es": "cardinal-feminine", "pt": "cardinal-feminine"}
    said = language.spell(hour, gender.get(language.code, "numbering"))
    minutes = language.spell(minute, "cardinal-feminine" if language.code == "fr" else "numbering")
    if language.words.clock == "{h} {m}" and minute < 10:
        return f"{said} {figures.by_digit(f'{minute:02}', language)}"
    form = language.words.clock if minute else language.words.hour
    return form.format(h=said, hours=lengths[0], m=minutes)
