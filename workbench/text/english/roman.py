"""Roman numerals, where they cannot be words, letters or acronyms."""

import re

from workbench.text.english.names import GIVEN, RULERS
from workbench.text.english.numbers import cardinal, ordinal, year
from workbench.text.english.periods import before_a_starter, is_initial
from workbench.text.tokens import Context, Token

_NUMERAL = re.compile(
    r"(?=[MDCLXVI])(M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3}))"
)
_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_NUMBERED = frozenset(
    """act annex appendix article book bowl canto category chapter chapters class episode figure
    grade level mark option part parts phase psalm round scene schedule section stage step table
    tier title type unit vol volume war""".split()
)
# A name after one of these is no verb's object, as it is in "I told Henry I would".
_BEFORE_RULERS = frozenset(
    """king queen pope emperor empress tsar of under by then when while after before until but so
    later meanwhile although though because since once whom""".split()
)
_AFTER_THE_PRONOUN = frozenset(
    "am have do don't think know hope love want need believe mean feel guess see will can".split()
)
_NEVER_AFTER_THE_PRONOUN = frozenset("is has does of in at to from himself herself".split())
_AFTER_INTRAVENOUS = frozenset(
    """access antibiotics bag bolus catheter contrast dose drip drug drugs fluid fluids infusion
    injection line lines medication medications push saline site therapy tubing""".split()
)
_HONORIFICS = frozenset("Mr Dr Prof Rev Sen Gov Gen Judge Senator".split())
_NEVER_WORDS = re.compile("II|III|VII|XII|XIV|XVI|XIX|XXI|.{4,}|ii|iii|vii")


def is_numbering(token: Token) -> bool:
    """Whether a number after this token is a label, as after "chapter"."""
    return token.low in _NUMBERED and token.low not in ("chapters", "parts") and not token.trail


def read(context: Context) -> str | None:
    text = context.core.removesuffix("'s")
    before, suffix = context.before(), context.core[len(text) :]
    is_numbered = before.low in _NUMBERED and before.trail in ("", ".")
    if not _NUMERAL.fullmatch(text.upper()) or text in ("C", "D", "L", "M"):
        return None
    is_bracketed = context.token.lead == "(" and context.token.trail == ")"
    if is_bracketed and re.fullmatch("i|[ivx]{2,}", text):
        return cardinal(value_of(text.upper()))
    if not text.isupper() and not (text.islower() and re.fullmatch("[ivx]{2,}", text)):
        return None
    number = value_of(text.upper())
    is_ruler = before.core in RULERS and not before.trail and number < 40
    if text == "I" and not (context.token.trail or suffix):  # most often the pronoun
        is_numbered = is_numbered and before.is_capitalised
        is_ruler = is_ruler and not _is_pronoun(context)
    is_heir = text in ("II", "III", "IV") and not is_numbered and _follows_a_full_name(context)
    if is_heir or (is_ruler and not (len(text) == 1 and _is_middle_initial(context))):
        return f"the {ordinal(number).title()}{suffix}"
    if len(text) > 1 and context.after().low == "century":
        return ordinal(number)
    follows_a_name = before.is_capitalised and not before.trail and not before_a_starter(before)
    is_sequel = follows_a_name and len(text) > 1 and number < 30 and text != "XX"
    if text == "IV" and is_sequel and context.after().low in _AFTER_INTRAVENOUS:
        is_sequel = False
    if is_numbered or is_sequel or _NEVER_WORDS.fullmatch(text):
        return (year(number) if number > 1100 else cardinal(number)) + suffix
    return None


def _is_pronoun(context: Context) -> bool:
    """Whether the "I" after a ruler's name is the pronoun."""
    earlier, after = context.before(2), context.after().low
    if after in _AFTER_THE_PRONOUN or after in _NEVER_AFTER_THE_PRONOUN:
        return after in _AFTER_THE_PRONOUN
    return not (earlier.low in _BEFORE_RULERS or not earlier.typed or earlier.trail == ",")


def _follows_a_full_name(context: Context) -> bool:
    """As in "John Smith III", and not "Final Fantasy III"."""
    surname, middle, first = (context.before(distance) for distance in (1, 2, 3))
    if not (surname.is_capitalised and surname.trail in ("", ",") and middle.is_capitalised):
        return False
    if is_initial(middle) or middle.core in _HONORIFICS:
        return True
    name = middle if middle.core in GIVEN else first
    return name.core in GIVEN and not (name.trail or middle.trail)


def _is_middle_initial(context: Context) -> bool:
    return context.has_period and context.beyond().is_capitalised


def value_of(numeral: str) -> int:
    """Zero if it is no numeral."""
    if not _NUMERAL.fullmatch(numeral):
        return 0
    values = [_VALUES[letter] for letter in numeral]
    return sum(-a if a < b else a for a, b in zip(values, [*values[1:], 0], strict=True))
