"""Arithmetic, signs, and tokens that mix letters, digits and symbols."""

import unicodedata
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import regex

from workbench.text.english import numbers
from workbench.text.english.dates import month_of
from workbench.text.english.numbers import DECIMAL, VULGAR, is_number, quantity
from workbench.text.english.quantities import OPERATORS
from workbench.text.english.roman import is_numbering
from workbench.text.english.units import is_unit
from workbench.text.tokens import Context, Token

_SIGNS = {
    "&": "and",
    "@": "at",
    "%": "percent",
    "+": "plus",
    "==": "equals",
    "=": "equals",
    "×": "times",
    "÷": "divided by",
    "±": "plus or minus",
    "≈": "approximately",
    "≠": "is not equal to",
    "!=": "is not equal to",
    "≤": "less than or equal to",
    "<=": "less than or equal to",
    "≥": "greater than or equal to",
    ">=": "greater than or equal to",
    "→": "to",
    "->": "to",
    "=>": "to",
    "√": "the square root of",
    "∞": "infinity",
    "°": "degrees",
    "º": "degrees",
    "§": "section",
    "¶": "paragraph",
    "№": "number",
    "©": "copyright",
    "✓": "yes",
    "✗": "no",
    "⇒": "implies",
    "⇔": "if and only if",
    "¬": "not",
    "∧": "and",
    "∨": "or",
    "∈": "in",
    "∉": "not in",
    "⊂": "is a subset of",
    "⊆": "is a subset of or equal to",
    "∅": "the empty set",
    "∆": "delta",
    "∑": "the sum of",
    "∏": "the product of",
    "∫": "the integral of",
    "∼": "about",
    "≡": "is equivalent to",
    "∝": "is proportional to",
    "⊥": "is perpendicular to",
    "⋅": "times",
    "∗": "times",
    "∣": "divides",
    "∖": "without",
}
_BETWEEN_OPERANDS = {"*": "times", "·": "times", "/": "divided by", "^": "to the power of"}
_COMPARISONS = {"<": "less than", ">": "greater than"}
_TERM = regex.compile(r"\(?([0-9]*)([a-z])[²³]?")
_BEFORE_SCORES = frozenset(
    """beat beats beaten defeated down drew ended final finished lead leading leads led lose loses
    losing lost score trailed trailing up voted win winning wins won""".split()
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")


def read_operator(context: Context) -> str | None:
    """A sign with a space on each side."""
    sign, before = context.core or context.token.trail, context.before()
    if sign not in ("-", "–", "x", *_BETWEEN_OPERANDS, *_COMPARISONS):
        return None
    after = context.beyond() if sign == "–" else context.after()
    if sign in _COMPARISONS:
        if _is_operand(before) and not before.trail:
            return f"is {_COMPARISONS[sign]}"
        return _COMPARISONS[sign] if _is_operand(after) else None
    if sign in ("-", "–") and _spans(context, after):
        return "to"
    if sign == "/" and before.core.isalpha() and after.core.isalpha() and not before.trail:
        return "divided by" if _is_operand(before) and _is_operand(after) else "slash"
    if before.trail.strip(")") or not (_is_operand(before) and _is_operand(after)):
        return None
    is_named = before.is_capitalised or is_numbering(context.before(2))
    if is_named and sign in ("-", "–") and len(before.core) + len(context.before(2).core) > 1:
        return None  # a label and its value
    if sign in _BETWEEN_OPERANDS:
        return _BETWEEN_OPERANDS[sign]
    is_sum = (context.before(2).core in OPERATORS and not context.before(2).trail) or (
        not after.trail and context.beyond(2).low in (*OPERATORS, "equals")
    )
    if sign == "x":
        return ("times" if is_sum else "by") if is_number(before.core) else None
    if is_sum or _is_algebra(before.core, after.core):
        return "minus"
    if after.core.isalpha() and not before.core.isalpha():
        return None if after.low == "a" else "minus"  # "a" is the article
    are_whole = before.core.isdecimal() and after.core.isdecimal()
    falls = are_whole and int(before.core) > int(after.core)
    is_score = any(context.before(distance).low in _BEFORE_SCORES for distance in (2, 3))
    return "minus" if falls and sign == "-" and not is_score else "to"


def _spans(context: Context, after: Token) -> bool:
    """Whether a dash lies between two days, months, times or measures."""
    before = context.before()
    if before.trail.strip(".") or (before.trail and "." not in before.core):
        return False
    if month_of(before) and month_of(after):
        return True
    if before.low.endswith("day") and before.is_capitalised:
        return after.is_capitalised and after.low.endswith("day") and after.low != "today"
    if month_of(context.before(2)) and is_number(before.core):
        return bool(month_of(after))
    ends_a_time = regex.fullmatch(r"[0-9:.]*[ap]\.?m|noon", before.low)
    if ends_a_time and after.low in ("noon", "midnight"):
        return True
    if not (after.core[:1].isdecimal() and (is_number(context.before(2).core) or ends_a_time)):
        return False
    return bool(ends_a_time) or (is_unit(before.core) and context.after(2).core == before.core)


def _is_algebra(before: str, after: str) -> bool:
    """As in n - 1 or 8p - 3q. Not so a - z, nor 5k - 10k, nor 30s - 2m."""
    first, second = _TERM.fullmatch(before), _TERM.fullmatch(after)
    if not first:
        return False
    if not second:
        return is_number(after) and not (first[1] and first[2] in "ghkmps")
    if not (first[1] or second[1]):
        return before + after not in ("az", "af")
    return first[2] != second[2] and not {first[2], second[2]} <= {*"ghkms"}


def _is_operand(token: Token) -> bool:
    is_variable = len(token.core) == 1 and token.core.isalpha() and token.core != "I"
    return is_variable or any(map(str.isnumeric, token.core))


def _power(match: regex.Match[str]) -> str:
    exponent = match[1].translate(_SUPERSCRIPTS)
    return {"2": "squared", "3": "cubed"}.get(exponent) or f"to the power of {quantity(exponent)}"


def _number(match: regex.Match[str]) -> str:
    text = match[0]
    if regex.fullmatch("1[89][0-9]{2}|20[0-9]{2}", text):
        return numbers.year(text)
    return numbers.digits(text) if text.isdecimal() and len(text) > 4 else quantity(text)


def _other_numeral(match: regex.Match[str]) -> str:
    value = unicodedata.numeric(match[0], None)
    if value is None:
        return ""
    top, bottom = Fraction(value).limit_denominator(1000).as_integer_ratio()
    return quantity(f"{top}/{bottom}".removesuffix("/1"))


def _greek(match: regex.Match[str]) -> str:
    return unicodedata.name(match[0]).split()[-1].lower().replace("lamda", "lambda")


def _picture(match: regex.Match[str]) -> str:
    return " by ".join(map(numbers.year, match.groups()))


def _money(match: regex.Match[str]) -> str:
    name = {"$": "dollar", "€": "euro", "£": "pound"}[match[1]]
    return f"one {name}" if match[2] == "1" else f"{quantity(match[2])} {name}s"


_Say = str | Callable[[regex.Match[str]], str]
_STEPS: list[tuple[str, _Say]] = [
    (r"(?<=^[A-G])#$", "sharp"),
    (r"^401\(k$", "four oh one k"),
    (r"^(\p{L}+)\((e?s)$", lambda match: match[1] + match[2]),
    (r"^(\p{L}{2,})\*(\p{L})$", lambda match: match[1] + match[2]),
    (r"(?<=^[a-z])-(?=[0-9]+$)", "minus"),
    (r"^#(?=[0-9])", "number"),
    (r"^#(?=\p{L})", "hashtag"),
    (r"(?<=\p{L})#(?=\p{L})", "hash"),
    (r"^[~≈](?=[0-9$€£])", "about"),
    (rf"([$€£])({DECIMAL})(?![\w$])", _money),
    (r"(?<=\p{L}\$?)\$(?![0-9])", "dollar"),
    (r"(?<=[\w)])\^(-?[0-9]+)(?![.,][0-9])", _power),
    (r"(?<=[\p{L}0-9)])(⁻?[⁰¹²³⁴-⁹]+)", _power),
    (r"(?<=[\w)])\^(?=[\w(])", "to the power of"),
    (r"(?<=[\w)])[*·](?=[\w(])", "times"),
    (r"(?<=[0-9])x(?=[0-9].*=)", "times"),
    (r"^([1-9][0-9]{2,3})[x×]([1-9][0-9]{2,3})(?=[p@])", _picture),
    (r"(?<=^[0-9.x×]*[1-9][0-9]*)[x×](?=[0-9][^=]*$)", "by"),
    (r"(?<=[\w)])-(?=[\w(].*=)|(?<=[=+].*[\w)])-(?=[\w(])|(?<![\w)])-(?=\.?[0-9])", "minus"),
    (r"(?<=[0-9)])/(?=[0-9(].*=)", "divided by"),
    # Three numbers make a serial number, and no range.
    (r"(?<=[0-9]-[-\p{L}]*[0-9]+)-(?=[0-9])|(?<=[0-9])-(?=[0-9]+-[-\p{L}]*[0-9])", ""),
    (r"(?<!^\p{L}.*)(?<=[0-9%])[-–](?=[0-9])|(?<=[0-9]):(?=[0-9])|(?<=\p{L})–(?=\p{L})", "to"),
    ("|".join(map(regex.escape, sorted(_SIGNS, key=len, reverse=True))), lambda m: _SIGNS[m[0]]),
    (r"[\u2200-\u22FF]", lambda match: unicodedata.name(match[0]).lower()),  # such as "union"
    (r"<(?=\s*[0-9])|(?<=^\w)<(?=\w$)", "less than"),
    (r"(?<!<.*)>(?=\s*[0-9])|(?<=^\w)>(?=\w$)", "greater than"),
    (r"([0-9]+)(?:st|nd|rd|th)\b-?", lambda match: numbers.ordinal(match[1])),
    (r"(?<=[0-9])-|-(?=[0-9])", ""),
    (r"(?<=\w)\.(?=[0-9])(?<![0-9]\.)|(?<=\.[0-9]+)\.(?=[0-9])", "point"),
    (rf"[0-9]*[{VULGAR}]|{DECIMAL}", _number),
    (r"[⁰¹²³⁴-⁹]+", lambda m: quantity(m[0].translate(_SUPERSCRIPTS))),
    (r"\p{N}", _other_numeral),
    (r"(?<=[\w ])/(?=[\w ])", "slash"),
    (r"(?<![\w.])\.(?=\p{L})|(?<=\w ?)\.(?=\p{Ll}|\p{Lu}{2})", "dot"),
    (r"(?<!\p{Greek})\p{Greek}(?!\p{Greek})", _greek),
    (r"[^\p{L}\p{M}'.,;:!? -]", ""),
]
_COMPILED = [(regex.compile(pattern), say) for pattern, say in _STEPS]
_PLAIN = regex.compile(r"[\p{Latin}'-]*")


def _set_apart(say: _Say, match: regex.Match[str]) -> str:
    return f" {say if isinstance(say, str) else say(match)} "


def read_mixed(text: str) -> str:
    """The fallback for a token that no rule reads. It speaks or drops every digit and symbol."""
    if _PLAIN.fullmatch(text):
        return text
    for pattern, say in _COMPILED:
        text = pattern.sub(partial(_set_apart, say), text)
    text = regex.sub(r"(?<=\p{Ll}{2}\.)(?=\p{Lu}\p{Ll})", " ", text)  # a forgotten space
    return regex.sub(r" +(?=[.,;:!?]|'s\b)", "", text)
