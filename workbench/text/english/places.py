"""Letters beside a number that name a place, and are no unit."""

import re

from workbench.text.english.numbers import cardinal
from workbench.text.tokens import Context, SpokenForm

_POINTS = {"N": "North", "S": "South", "E": "East", "W": "West"}
_POINTS |= {"NE": "Northeast", "NW": "Northwest", "SE": "Southeast", "SW": "Southwest"}
_ROADS = frozenset(
    "St Street Ave Avenue Rd Road Blvd Boulevard Dr Drive Ln Lane Way Pl Place Pkwy Hwy".split()
)
_LABELLED = frozenset(
    """apartment apt block building bus class exit figure flat floor form gate grade hall level
    line lot platform room route row seat section suite table terminal ward""".split()
)
_LABEL = re.compile("([0-9]{1,4})([A-Z])")
_ORDINAL = re.compile("[0-9]+(?:st|nd|rd|th)")


def read_compass_point(context: Context) -> SpokenForm | None:
    """Between a house number and its street."""
    before = context.before()
    if context.core not in _POINTS or context.token.trail not in ("", "."):
        return None
    if before.trail or not before.core.isdecimal():
        return None
    street = context.beyond()
    is_named = street.is_capitalised and not street.trail and context.beyond(2).core in _ROADS
    if is_named or _ORDINAL.fullmatch(street.core):
        return SpokenForm(_POINTS[context.core], takes_period=True)
    return None


def read_label(context: Context) -> str | None:
    """As in "gate 4M"."""
    match, before = _LABEL.fullmatch(context.core), context.before()
    if match and before.low in _LABELLED and before.trail in ("", "."):
        return f"{cardinal(match[1])} {match[2]}"
    return None
