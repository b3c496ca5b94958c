"""Whether the period of an abbreviation also ends the sentence."""

import re
from collections.abc import Callable

from workbench.text.tokens import Context, SpokenForm, Token

# Capitalised, these start a sentence far more often than they go on with a name.
_STARTERS = frozenset(
    """a about after again all also although an and another any anyone are as ask at because
    before both bring but by call can come could did do does don each even every everyone
    finally first for from get give had has have he her here his how however i if in instead is
    it its just keep later let look make many maybe meanwhile more most my never next no nobody
    none not nothing now of on once one only or other others our perhaps please see she should
    since so some someone soon still such take tell thank thanks that the their then there these
    they this those though to today tomorrow try turn two use was we well were what when where
    which while who why with would yes yesterday yet you your""".split()
)
_AFTER_TIMES = re.compile(r"[A-Z]{2,4}|\w+day|Eastern|Pacific|Central")


def is_initial(token: Token) -> bool:
    return len(token.core) == 1 and token.is_capitalised and token.trail == "."


def before_a_starter(following: Token) -> bool:
    is_starter = following.low.partition("'")[0] in _STARTERS
    return following.is_capitalised and is_starter and not is_initial(following)


def before_any_capital(following: Token) -> bool:
    is_capital = following.is_capitalised and "(" not in following.lead
    continues_a_time = _AFTER_TIMES.fullmatch(following.core) and not before_a_starter(following)
    return is_capital and not continues_a_time


def never(_: Token) -> bool:
    return False


def abbreviation(context: Context, spoken: str, ends: Callable[[Token], bool]) -> SpokenForm:
    """`ends(next_token)` says if the period ends the sentence. At a paragraph's end it does."""
    if not context.has_period:
        return SpokenForm(spoken)
    if context.token.trail.rstrip("\"'”’)") != ".":
        return SpokenForm(spoken, takes_period=True)
    following = context.beyond()
    return SpokenForm(spoken, takes_period=bool(following.typed) and not ends(following))
