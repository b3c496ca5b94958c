"""Dimensions such as 1920x1080, and the marks for feet, inches and stars."""

import re

from workbench.text.english.numbers import DECIMAL, QUANTITY, is_number, is_one, quantity, year
from workbench.text.english.quantities import OPERATORS
from workbench.text.english.units import is_adjective, is_unit, unit_name
from workbench.text.tokens import Context, SpokenForm

_FEET, _INCHES = "'’", '"”'
_MARKS = {
    **dict.fromkeys(_FEET + "′", ("foot", "feet")),
    **dict.fromkeys(_INCHES + "″", ("inch", "inches")),
    "*": ("star", "stars"),
}
_MARKED = re.compile(rf"(?:({QUANTITY})[-–])?({QUANTITY})(?:([{''.join(_MARKS)}])(?:-([a-z]+))?)?")
_SIDE = re.compile(rf"({DECIMAL})([kcm]?m|in|ft|yd|px|[{_FEET}{_INCHES}′″])?")
_TIMES = re.compile("(?<!p)[xX×]")
_PIXELS = re.compile("[1-9][0-9]{2,3}")
_VIDEO = re.compile("(240|360|480|576|720|1080|1440|2160|4320)([pi])")
_VARIABLE = re.compile("[b-z]")
_YEAR = re.compile("(?:19|20)[0-9]{2}")
_NOT_NOUNS = frozenset(
    """above across ago and apart are as at away behind below but by deep down each for from high
    if in into is long of off on or out over per so square tall than that the thick to under up was
    were when which wide with x""".split()
)


def read_sides(context: Context) -> SpokenForm | str | None:
    """The sides of a picture are said in pairs of digits, as years are."""
    if match := _VIDEO.fullmatch(context.core):
        return f"{year(match[1])} {match[2]}"
    text, count = context.core, 1
    if _PIXELS.fullmatch(text) and _TIMES.fullmatch(context.after().core):
        text, count = f"{text}x{context.after(2).core}", 3
    matches = [_SIDE.fullmatch(side) for side in _TIMES.split(text)]
    sides = [match.groups("") for match in matches if match]
    if not 2 <= len(sides) == len(matches) or sides[0][0] == "0":  # or it is hexadecimal
        return None
    if {context.before().core, context.after(count).core} & OPERATORS:
        return None
    mark = _closing_mark(context) if count == 1 and not sides[-1][1] else ""
    sides[-1] = sides[-1][0], sides[-1][1] or mark
    names = [_side_unit(unit, is_adjective(context, count)) for _, unit in sides]
    if None in names:
        return None
    is_picture = all(_PIXELS.fullmatch(side) and unit in ("", "px") for side, unit in sides)
    if is_picture and (after := context.after(count).core) != "px" and is_unit(after):
        is_picture = False
    say = year if is_picture else quantity
    words = (f"{say(side)} {name}" for (side, _), name in zip(sides, names, strict=True))
    return SpokenForm(" by ".join(words), count, takes_mark=mark)


def _side_unit(unit: str, singular: bool) -> str | None:
    if unit in _MARKS:
        return _MARKS[unit][0 if singular else 1]
    return unit_name(unit, singular) if unit else ""


def read_marked(context: Context) -> SpokenForm | None:
    match = _MARKED.fullmatch(context.core)
    if match is None:
        return None
    low, high, joined, tail = match.groups("")
    mark = joined or _closing_mark(context)
    if not mark:
        return None
    rest = context.token.trail if joined else context.token.trail[1:]
    after = "" if rest else context.beyond().core
    if mark == "*" and (is_number(after) or _VARIABLE.fullmatch(after)):
        return SpokenForm(f"{quantity(context.core[:-1])} times") if not (low or tail) else None
    names = _MARKS[mark]
    if context.before(2 if mark in _INCHES + "″" else 1).core.endswith("°"):
        names = {"foot": ("minute", "minutes"), "inch": ("second", "seconds")}.get(names[0], names)
    has_article = context.before().low in ("a", "an")
    is_before_a_noun = after.isalpha() and len(after) > 1 and after.lower() not in _NOT_NOUNS
    singular = tail or is_before_a_noun or (has_article and after) or (is_one(high) and not low)
    start = f"{quantity(low)} to " if low else ""
    spoken = f"{start}{quantity(high)} {names[0 if singular else 1]} {tail}"
    return SpokenForm(spoken, takes_mark="" if joined else mark)


def _closing_mark(context: Context) -> str:
    """The quote after a number, unless it ends a quotation."""
    mark = context.token.trail[:1]
    if mark not in _MARKS or _YEAR.fullmatch(context.core):
        return ""
    is_sized = context.before().low in ("a", "an") and not context.token.lead
    return mark if is_sized or mark not in context.awaited else ""
