"""Times of day."""

from datetime import time
from decimal import Decimal

import regex
from babel.dates import get_period_id, get_period_names

from workbench.text.other_languages import figures, measures
from workbench.text.other_languages.cldr import Language
from workbench.text.tokens import Context, SpokenForm

_CLOCK = r"([01]?[0-9]|2[0-4])(?:[:.hH]([0-5][0-9])(?:(?::|m|min)([0-5][0-9])s?)?)?"
_TIMES = regex.compile(
    rf"(?:(?P<first>{_CLOCK})h?[-–])?(?P<last>{_CLOCK})(?P<h>h|hs|min)?(?P<meridiem>[ap]\.?m)?"
)
_MERIDIEM = regex.compile(r"[ap]\.?m", regex.I)
_OFFSET = regex.compile("(UTC|GMT)([-+–])([01]?[0-9])(?::([0-5][0-9]))?", regex.I)
_DURATIONS = ("duration-hour", "duration-minute", "duration-second")


def read(context: Context, language: Language) -> SpokenForm | None:
    core, count, words = context.core, 1, language.words
    if words.has_spaced_clock and core.isdecimal() and context.after().core == "h":
        has_minutes = regex.fullmatch("[0-5][0-9]", context.after(2).core)
        is_timed = has_minutes and context.after(3).core != "min"
        core, count = (f"{core}h{context.after(2).core}", 3) if is_timed else (core, 1)
    match = _TIMES.fullmatch(core)
    if match is None:
        return None
    meridiem, size = (match["meridiem"], 0) if match["meridiem"] else _meridiem(context, count)
    is_bare = not regex.search("[:.hH]", core) or (match["last"].isdecimal() and not match["first"])
    if (is_bare and not meridiem) or (match["first"] and not words.to):
        return None  # a number, or so many hours
    if "." in match["last"] and not (meridiem or match["h"] or _is_cued(context, language)):
        return None
    following = context.after().core if count == 1 else ""
    if not match["first"] and (duration := _duration(core, following, language)):
        return SpokenForm(duration, 2)
    has_word = following in words.after_clock
    clock = (has_word and words.clock_with_word) or words.clock
    times = (_say(text, clock, language) for text in (match["first"], match["last"]) if text)
    spoken = f" {words.to} ".join(times)
    if not meridiem:
        return SpokenForm(spoken, count + has_word)
    hour = int(regex.split("[:.hH]", match["last"])[0]) % 12 + 12 * (meridiem[0] in "pP")
    period = get_period_id(time(hour, 1), locale=language.locale)
    widths = (
        get_period_names(width, "format", language.locale) for width in ("wide", "abbreviated")
    )
    name = next((names[period] for names in widths if period in names), meridiem)
    count += size
    trail = context.beyond(count - 1).trail
    goes_on = context.beyond(count).core[:1].islower() if trail == "." else trail.startswith(".")
    return SpokenForm(f"{spoken} {name}", count, takes_period=goes_on and "." in meridiem)


def _meridiem(context: Context, count: int) -> tuple[str, int]:
    """The "a.m." or "p. m." after so many tokens, and how many it has."""
    following = context.after(count)
    if following.core in ("a", "p") and following.trail == ".":
        return (f"{following.core}.m", 2) if context.beyond(count + 1).core == "m" else ("", 0)
    is_a_word = following.low == "am" and context.core.isdecimal()  # in German
    return (following.core, 1) if _MERIDIEM.fullmatch(following.core) and not is_a_word else ("", 0)


def _is_cued(context: Context, language: Language) -> bool:
    """Whether 9.30 is a time, and no decimal."""
    following = context.after().core
    if following in language.words.after_clock:
        return following != "h" or language.decimal_mark != "."
    is_measured = measures.find(following, language) or following.lower() in language.scales
    is_measured = is_measured or following in language.cues.measure_words
    if context.before().core in language.cues.before_times:
        return not is_measured
    is_first = following == language.words.to and _TIMES.fullmatch(context.after(2).core)
    return bool(is_first) and context.after(3).core in language.words.after_clock


def _length(number: int, key: str, language: Language) -> str:
    pattern = language.unit(key, Decimal(number))
    return pattern.format(figures.whole(str(number), language, pattern.format("").strip()))


def _duration(text: str, following: str, language: Language) -> str | None:
    """As in "3:28 minutes", where the word names the first number's unit."""
    if ":" not in text or not following or following in language.words.after_clock:
        return None
    numbers = [*map(int, regex.findall("[0-9]+", text))]
    for first in range(len(_DURATIONS) - len(numbers) + 1):
        if language.unit(_DURATIONS[first], Decimal(2)).format("").strip() == following:
            parts = [
                _length(n, key, language)
                for n, key in zip(numbers, _DURATIONS[first:], strict=False)
            ]
            return f"{' '.join(parts[:-1])} {language.conjunction} {parts[-1]}"
    return None


def _say(text: str, clock: str, language: Language) -> str:
    words, parts = language.words, [*map(int, regex.findall("[0-9]+", text))]
    hour, minute, second = (*parts, 0, 0)[:3]
    said = {"h": language.spell(hour, words.hour_form), "and_": language.conjunction}
    said["m"] = language.spell(minute, words.minute_form)
    for number, key in zip((hour, minute, second), _DURATIONS, strict=True):
        said[f"{key.removeprefix('duration-')}s"] = _length(number, key, language)
    if second:
        return words.long_clock.format(**said)
    if words.clock == "{h} {m}" and minute < 10:
        return f"{said['h']} {figures.by_digit(f'{minute:02}', language)}"
    return (clock if minute else words.hour).format(**said)


def read_offset(context: Context, language: Language) -> SpokenForm | None:
    """A time zone such as UTC-3."""
    if not (match := _OFFSET.fullmatch(context.core)):
        return None
    sign = language.words.plus if match[2] == "+" else language.minus
    numbers = [int(match[3]), *([int(match[4])] if int(match[4] or 0) else [])]
    return SpokenForm(" ".join([*match[1].upper(), sign, *map(language.spell, numbers)]))
