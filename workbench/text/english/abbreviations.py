"""Abbreviations and initials. One that is also a word is expanded only in a clear context."""

import re

from workbench.text.english.dates import SHORT_MONTHS, month_of
from workbench.text.english.names import AFTER_STREETS, SAINTS, STREETS
from workbench.text.english.numbers import is_number
from workbench.text.english.periods import (
    abbreviation,
    before_a_starter,
    before_any_capital,
    is_initial,
    never,
)
from workbench.text.tokens import Context, SpokenForm


def _table(entries: str) -> dict[str, str]:
    pairs = (entry.split(maxsplit=1) for entry in entries.split(","))
    return {short: " ".join(long.split()) for short, long in pairs}


_TITLES = _table("Mr Mister, Mrs Missus, Ms Miz, Mx Mix, Messrs Messers, Prof Professor")
_BEFORE_NAMES = _table(
    """Rev Reverend, Gen General, Capt Captain, Lt Lieutenant, Col Colonel, Sgt Sergeant,
    Maj Major, Cpl Corporal, Pvt Private, Adm Admiral, Cmdr Commander, Det Detective, Sen Senator,
    Rep Representative, Gov Governor, Pres President, Hon Honorable, Fr Father, Mt Mount, Ft Fort,
    Supt Superintendent, Insp Inspector"""
)
_NAME_OR_ROAD = {"St": ("Saint", "Street"), "Dr": ("Doctor", "Drive")}
_AFTER_NAMES = _table(
    """Jr Junior, Sr Senior, Inc Incorporated, Ltd Limited, Corp Corporation, Co Company,
    Bros Brothers, Ave Avenue, Rd Road, Blvd Boulevard, Ln Lane, Hwy Highway, Pkwy Parkway,
    Expy Expressway, Fwy Freeway, Ct Court, Sq Square, Pl Place, Esq Esquire,
    Univ University, Assn Association"""
)
_LINKS = _table("e.g for example, i.e that is, vs versus, cf compare, viz namely, a.k.a A K A")
_ANYWHERE = _table(
    """etc et cetera, approx approximately, dept department, govt government,
    misc miscellaneous, asst assistant, mgr manager, avg average, incl including,
    excl excluding, esp especially, appt appointment, qty quantity, attn attention, hwy highway,
    blvd boulevard, pkwy parkway"""
)
_BEFORE_NUMBERS = _table(
    """no number, nos numbers, fig figure, figs figures, vol volume, vols volumes, p page,
    pp pages, ch chapter, chap chapter, sec section, art article, eq equation, ext extension,
    apt apartment, ste suite, rm room, para paragraph, tel telephone, est established, c circa,
    ca circa, ver version, v version, ref reference, op opus, max maximum, min minimum"""
)
_DAYS = _table(
    """Mon Monday, Tue Tuesday, Tues Tuesday, Wed Wednesday, Thu Thursday, Thur Thursday,
    Thurs Thursday, Fri Friday, Sat Saturday, Sun Sunday"""
)
_FIXED = _table(
    """w/ with, w/o without, b/c because, c/o care of, and/or and or, N/A not applicable,
    n/a not applicable, WWI World War One, WWII World War Two, PhD P H D"""
)
_DOTTED = re.compile(r"(?:[A-Za-z]\.)+[A-Za-z]|(?:Ph|Ed)\.D|[BM]\.Sc|(?:[A-Z]\.-)[A-Z]")
_ORDINAL = re.compile("[0-9]+(?:st|nd|rd|th)")
_DAY = re.compile("[0-3]?[0-9](?:st|nd|rd|th)?")
_NO_IS_A_WORD_AFTER = frozenset("said say says was is or answered replied oh".split())

NEVER_LAST = frozenset({*_TITLES, *_BEFORE_NAMES, *_NAME_OR_ROAD, *_LINKS})


def read(context: Context) -> SpokenForm | str | None:
    core = context.core
    low, title = core.lower(), core.title() if core.isupper() and context.has_period else core
    if core in _FIXED:
        return _FIXED[core]
    if core == "AD" and (is_number(context.before().core) or is_number(context.after().core)):
        return "A D"
    if title in _TITLES and (core != "MS" or _is_before_a_name(context)):
        return abbreviation(context, _TITLES[title], never)
    if core in ("st", "ave", "rd") and _ORDINAL.fullmatch(context.before().core):
        road = _AFTER_NAMES.get(core.title(), "Street")
        return abbreviation(context, road, before_any_capital)
    if title in _NAME_OR_ROAD:
        return _name_or_road(context, *_NAME_OR_ROAD[title])
    if low in _LINKS and (core != "VS" or context.has_period):
        return abbreviation(context, _in_case_of(core, _LINKS[low]), never)
    if low in _ANYWHERE and (context.has_period or not core.isupper()):
        ends = before_any_capital if low == "etc" else before_a_starter
        return abbreviation(context, _in_case_of(core, _ANYWHERE[low]), ends)
    if core in _BEFORE_NAMES and (context.has_period or core in ("Mt", "Lt", "Sgt", "Capt")):
        is_title = _is_before_a_name(context)
        return abbreviation(context, _BEFORE_NAMES[core], never) if is_title else None
    if core in _AFTER_NAMES and (context.has_period or context.before().core):
        return abbreviation(context, _AFTER_NAMES[core], before_a_starter)
    if _DOTTED.fullmatch(core):
        return abbreviation(context, " ".join(re.findall("[A-Z]", core.upper())), before_a_starter)
    return _calendar(context) or (_with_period(context) if context.has_period else None)


def _with_period(context: Context) -> SpokenForm | None:
    core, low, before = context.core, context.token.low, context.before()
    if is_initial(context.token):
        if core == "I" and not before.is_capitalised and not is_initial(context.beyond()):
            return None
        return abbreviation(context, core, before_a_starter)
    if low == "al" and before.low == "et":
        return abbreviation(context, core, before_a_starter)
    if core == "v" and before.is_capitalised and context.beyond().is_capitalised:
        return abbreviation(context, "versus", never)
    is_answer = low == "no" and (context.follows_a_question or before.low in _NO_IS_A_WORD_AFTER)
    if low in _BEFORE_NUMBERS and not is_answer:
        is_word = core in ("art", "fig", "figs", "apt") and before.low in ("of", "a", "the")
        if context.token.trail == "." and not is_word and context.beyond().core[:1].isdecimal():
            return abbreviation(context, _in_case_of(core, _BEFORE_NUMBERS[low]), never)
    return None


def _calendar(context: Context) -> SpokenForm | str | None:
    core = context.core
    if core not in SHORT_MONTHS and core.title() in SHORT_MONTHS:  # in one case, beside its day
        has_day = context.token.trail in ("", ".") and _DAY.fullmatch(context.beyond().core)
        if month_of(context.token) and (has_day or _DAY.fullmatch(context.before().core)):
            return abbreviation(context, SHORT_MONTHS[core.title()], before_a_starter)
    if core in SHORT_MONTHS or core in _DAYS:
        following = context.beyond() if context.token.trail in ("", ".", ",", ".,") else None
        is_dated = following and (following.core[:1].isdecimal() or month_of(following))
        is_word = core in ("Jan", "Mar", "Jun", "Sun", "Sat", "Wed")
        is_cued = is_number(context.before().core) or (context.has_period and not is_word)
        is_cued |= core in _DAYS and context.has_period and context.beyond().core[:1].islower()
        if is_dated or is_cued or (core in _DAYS and context.before().low == "on"):
            return abbreviation(context, (SHORT_MONTHS | _DAYS)[core], before_a_starter)
    ends = re.split(r"\.?[-–]", core)
    for names in (_DAYS, SHORT_MONTHS):
        if len(ends) == 2 and all(end in names for end in ends):
            return abbreviation(context, " to ".join(names[e] for e in ends), before_any_capital)
    return None


def _name_or_road(context: Context, title: str, road: str) -> SpokenForm:
    before, earlier = context.before(), context.before(2)
    follows_a_name = (before.is_capitalised or before.core[:1].isdecimal()) and not before.trail
    is_address = earlier.core.isdecimal() or (road == "Street" and earlier.low in ("on", "down"))
    is_title = _is_before_a_name(context) and context.beyond().core not in NEVER_LAST
    after = context.beyond().core if is_title else ""
    is_street = follows_a_name and is_title and road == "Street"
    if is_street and after.removesuffix("'s") in AFTER_STREETS:
        return abbreviation(context, road, never)
    if follows_a_name and (is_address or not is_title):
        return abbreviation(context, road, before_any_capital)
    is_saint = after in SAINTS or after.endswith("'s")
    if is_street and not is_saint and (before.core in STREETS or _ORDINAL.fullmatch(before.core)):
        return abbreviation(context, road, never)
    return abbreviation(context, title, never if not before.core else before_a_starter)


def _is_before_a_name(context: Context) -> bool:
    if context.token.trail not in ("", "."):
        return False
    return context.beyond().is_capitalised and not before_a_starter(context.beyond())


def _in_case_of(core: str, spoken: str) -> str:
    return spoken[0].upper() + spoken[1:] if core[0].isupper() else spoken
