"""Dates, weekdays and decades."""

import regex

from workbench.text.other_languages import figures, german
from workbench.text.other_languages.cldr import Language
from workbench.text.tokens import Context, SpokenForm, Token

_ISO = regex.compile(r"(?P<y>[12][0-9]{3})([-/.])(?P<m>[0-9]{1,2})\2(?P<d>[0-9]{1,2})")
_DAY_FIRST = regex.compile(
    r"(?P<d>[0-9]{1,2})([-/.])(?P<m>[0-9]{1,2}|\p{L}{3,10})\2"
    r"(?P<y>[12][0-9]{3}|(?<=/|[0-9]{2}\.[0-9]{2}\.)[0-9]{2})"
)
_YEARLESS = regex.compile(r"(?P<d>[0-9]{1,2})(?P<mark>[./])(?P<m>[0-9]{1,2})(?P<y>)")
_YEAR = "(?P<y>(?:19|20)[0-9]{2})"
_DAYLESS = regex.compile(f"{_YEAR}-(?P<m>0[1-9])|(?P<m>0[1-9]|1[0-2](?!-..[05]0))[-/]{_YEAR}")
_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_DAYS = regex.compile(f"{_DAY}(?:[-–/]{_DAY})*")
_DECADE = regex.compile("((?:19|20)[0-9]0|[2-9]0)'?s")
_FIELD = regex.compile(r"'[^']*'\.|'([^']*)'|(d+\.?|M+|y+\.?)")


def read_date(context: Context, language: Language) -> SpokenForm | None:
    core = context.core
    match = _ISO.fullmatch(core) or _DAY_FIRST.fullmatch(core) or _yearless(context, language)
    if match is None:
        return _month_of_a_year(core, language)
    day, year = int(match["d"]), match["y"]
    month = (
        int(match["m"]) if match["m"].isdecimal() else language.months.get(match["m"].lower(), 0)
    )
    if month > 12 and match.re is _DAY_FIRST:
        day, month = month, day
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None

    def field(found: regex.Match[str]) -> str:
        match (found[2] or "")[:1]:
            case "d" if found[2].endswith("."):
                form = german.ordinal_form(context) or "ordinal-r"
                return language.spell(day, form, "ordinal-masculine")
            case "d":
                return language.day(day)
            case "M":
                return language.month(month)
            case "y" if len(year) == 4:
                return language.year(int(year))
            case "y":
                return year and figures.whole(year, language)
        return found[1] or ""

    pattern = language.locale.date_formats["long"].pattern
    if year:
        return SpokenForm(_FIELD.sub(field, pattern))
    spoken = _FIELD.sub(field, regex.sub("(?<=MMMM).*y.*", "", pattern))
    is_ordinal = "d." in pattern and context.token.trail.startswith(".")
    return SpokenForm(spoken, takes_period=is_ordinal and _goes_on(context, language))


def _goes_on(context: Context, language: Language) -> bool:
    """Whether the token has a period that ends no sentence."""
    if not context.has_period or context.token.trail[1:2] in (",", ";", ":"):
        return context.has_period
    return figures.continues_a_sentence(context.beyond(), language)


def _yearless(context: Context, language: Language) -> regex.Match[str] | None:
    """A day and a month, where they are unlikely to be a fraction or a decimal."""
    if not (match := _YEARLESS.fullmatch(context.core)):
        return None
    before = context.before()
    is_cued = before.core in language.cues.before_days or _is_weekday(before, language)
    if match["mark"] == "." and "d." in language.locale.date_formats["long"].pattern:
        is_ordinal = context.has_period and (is_cued or context.beyond().core[:1].islower())
        return match if is_ordinal else None
    if match["mark"] == "." and language.decimal_mark == ".":
        return None
    is_padded = match["m"][0] == "0" or match["d"][0] == "0"
    is_improper = match["mark"] == "/" and int(match["d"]) > max(int(match["m"]), 9)
    is_measured = context.after().core in ("%", "€") if is_cued else True
    return match if (is_padded or is_improper) and not is_measured else None


def _is_weekday(token: Token, language: Language) -> bool:
    name = language.weekdays.get(token.low[:3]) or language.weekdays.get(token.low[:2], "")
    return bool(name) and name.lower().startswith(token.low)


def _month_of_a_year(text: str, language: Language) -> SpokenForm | None:
    if not (match := _DAYLESS.fullmatch(text)):
        return None
    year = language.year(int(match["y"]))
    return SpokenForm(f"{language.month(int(match['m']))} {language.words.in_dates} {year}")


def read_days(context: Context, language: Language) -> SpokenForm | None:
    """One or several, before their month."""
    if not _DAYS.fullmatch(context.core) or context.token.is_label:
        return None
    link = language.words.in_dates
    is_linked = bool(link) and context.after().low == link
    if context.after(1 + is_linked).low not in language.months:
        return None
    days = [language.day(int(day)) for day in regex.findall("[0-9]+", context.core)]
    is_range = len(days) == 2 and "/" not in context.core and language.words.to
    said = (f" {language.words.to} " if is_range else ", ").join(days)
    return SpokenForm(said if is_linked else f"{said} {link}")


def read_year(context: Context, language: Language) -> SpokenForm | None:
    """After a day and its month, in either order, where a word links them to it."""
    if not (language.words.in_dates and regex.fullmatch("[12][0-9]{3}", context.core)):
        return None
    nearest = context.before(), context.before(2)
    for month, day in (nearest, nearest[::-1]):
        if month.low in language.months and _DAYS.fullmatch(day.core):
            return SpokenForm(f"{language.words.in_dates} {language.year(int(context.core))}")
    return None


def read_decade(context: Context, language: Language) -> SpokenForm | None:
    """With the English s, which is otherwise for seconds."""
    match, before = _DECADE.fullmatch(context.core), context.before().low
    if not match or before not in language.cues.before_decades:
        return None
    if len(match[1]) == 2 and int(match[1]) < 50 and "'" not in context.core:
        return None
    said, decade = figures.whole_or_year(match[1], language), language.words.decade
    return SpokenForm(said if decade.startswith(before) else decade.format(said))


def read_month(context: Context, language: Language) -> SpokenForm | None:
    """An abbreviated one: after its day, or with its period before a day or a year."""
    month = language.months.get(context.token.low)
    if not month or language.month(month).lower() == context.token.low:
        return None
    before = context.before(1 + (context.before().low == language.words.in_dates))
    has_day = bool(_DAYS.fullmatch(before.core.removesuffix("er")))
    if not context.has_period:
        is_dated = has_day and regex.fullmatch("[12][0-9]{3}", context.after().core)
        return SpokenForm(language.month(month)) if is_dated else None
    following = context.beyond()
    is_a_noun = context.before().core in language.cues.before_masculine  # as "mar" is
    if context.core in language.cues.homographs and not following.core[:1].isdecimal():
        has_day &= context.before(2).core in language.cues.before_days
    if not (has_day or (following.core[:1].isdecimal() and not is_a_noun)):
        return None
    return SpokenForm(language.month(month), takes_period=_goes_on(context, language))


def read_weekday(context: Context, language: Language) -> SpokenForm | None:
    """An abbreviated one before its date, or a range of two."""
    names = [language.weekdays.get(each) for each in regex.split(r"\.?[-–]", context.token.low)]
    if not all(names) or len(names) > 2:
        return None
    if len(names) == 2:
        if not language.words.to or names[0] == names[1]:
            return None
        said = f"{names[0]} {language.words.to} {names[1]}"
        return SpokenForm(said, takes_period=_goes_on(context, language))
    is_counted = context.before().core[:1].isdecimal() and not context.before().trail
    if is_counted or context.token.trail not in ("", ".", ",", ".,"):
        return None
    date = context.beyond()
    is_dated = bool(_DAY_FIRST.fullmatch(date.core) or _ISO.fullmatch(date.core))
    is_dated |= bool(_YEARLESS.fullmatch(date.core)) and date.trail[:1] == "."
    if not is_dated and _DAYS.fullmatch(date.core.removesuffix("er")) and date.trail in ("", "."):
        is_linked = language.words.in_dates and context.beyond(2).low == language.words.in_dates
        is_dated = context.beyond(3 if is_linked else 2).low in language.months
    return SpokenForm(str(names[0]), takes_period=True) if is_dated else None
