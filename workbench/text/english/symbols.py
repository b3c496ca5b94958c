"""Arithmetic, signs, and tokens that mix letters, digits and symbols."""

import unicodedata
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import regex

from workbench.text.english import numbers
from workbench.text.english.numbers import DECIMAL, VULGAR, is_number, quantity
from workbench.text.english.quantities import OPERATORS
from workbench.text.english.roman import is_numbering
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
    "§": "section",
    "¶": "paragraph",
    "№": "number",
    "©": "copyright",
}
_BETWEEN_OPERANDS = {"*": "times", "·": "times", "/": "divided by", "^": "to the power of"}
_COMPARISONS = {"<": "less than", ">": "greater than"}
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
    if before.trail.strip(")") or not (_is_operand(before) and _is_operand(after)):
        return None
    is_named = before.is_capitalised or is_numbering(context.before(2))
    if is_named and sign in ("-", "–") and len(before.core) + len(context.before(2).core) > 1:
        return None  # a label and its value
    if sign in _BETWEEN_OPERANDS:
        return _BETWEEN_OPERANDS[sign]
    is_sum = context.before(2).core in OPERATORS or (
        not after.trail and context.beyond(2).low in (*OPERATORS, "equals")
    )
    if sign == "x":
        return ("times" if is_sum else "by") if is_number(before.core) else None
    are_whole = before.core.isdecimal() and after.core.isdecimal()
    falls = are_whole and int(before.core) > int(after.core)
    return "minus" if is_sum or (falls and sign == "-") else "to"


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
    (r"^[~≈](?=[0-9$€£])", "about"),
    (rf"([$€£])({DECIMAL})(?![\w$])", _money),
    (r"(?<=[\w)])\^(-?[0-9]+)(?![.,][0-9])", _power),
    (r"(?<=[0-9]|(?<!\p{L})\p{L}{1,2}|\))(⁻?[⁰¹²³⁴-⁹]+)", _power),
    (r"(?<=[\w)])\^(?=[\w(])", "to the power of"),
    (r"(?<=[\w)])[*·](?=[\w(])", "times"),
    (r"(?<=[0-9])x(?=[0-9].*=)", "times"),
    (r"^([1-9][0-9]{2,3})[x×]([1-9][0-9]{2,3})(?=[p@])", _picture),
    (r"(?<=^[0-9.x×]*[1-9][0-9]*)[x×](?=[0-9][^=]*$)", "by"),
    (r"(?<=[\w)])-(?=[\w(].*=)|(?<=[=+].*[\w)])-(?=[\w(])|(?<![\w)])-(?=\.?[0-9])", "minus"),
    (r"(?<=[0-9)])/(?=[0-9(].*=)", "divided by"),
    (r"(?<!^\p{L}.*)(?<=[0-9%])[-–](?=[0-9])|(?<=[0-9]):(?=[0-9])|(?<=\p{L})–(?=\p{L})", "to"),
    ("|".join(map(regex.escape, sorted(_SIGNS, key=len, reverse=True))), lambda m: _SIGNS[m[0]]),
    (r"<(?=\s*[0-9])|(?<=^\w)<(?=\w$)", "less than"),
    (r"(?<!<.*)>(?=\s*[0-9])|(?<=^\w)>(?=\w$)", "greater than"),
    (r"([0-9]+)(?:st|nd|rd|th)\b-?", lambda match: numbers.ordinal(match[1])),
    (r"(?<=[0-9])-|-(?=[0-9])", ""),
    (r"(?<=\w)\.(?=[0-9])(?<![0-9]\.)|(?<=\.[0-9]+)\.(?=[0-9])", "point"),
    (rf"[0-9]*[{VULGAR}]|{DECIMAL}", _number),
    (r"(?<!\p{L}[⁰¹²³⁴-⁹]*)[⁰¹²³⁴-⁹]+", lambda m: quantity(m[0].translate(_SUPERSCRIPTS))),
    (r"(?![⁰¹²³⁴-⁹])\p{N}", _other_numeral),  # a superscript after a word marks a footnote
    (r"(?<=[\w ])/(?=[\w ])", "slash"),
    (r"(?<![\w.])\.(?=\p{L})|(?<=\w ?)\.(?=\p{Ll}|\p{Lu}{2})", "dot"),
    (r"(?<!\p{Greek})\p{Greek}(?!\p{Greek})", lambda m: unicodedata.name(m[0]).split()[-1].lower()),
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
