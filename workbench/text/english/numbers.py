"""Numbers as words, in the American manner: "three hundred fifty", with no "and"."""

import re
import unicodedata
from functools import lru_cache

from num2words import num2words

VULGAR = "¼-¾⅐-⅞↉"
DECIMAL = r"(?:(?:[0-9]{1,3}(?:,[0-9]{2,3})*,[0-9]{3}(?![0-9])|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+)"
QUANTITY = rf"(?:[-+–±~≈]?(?:[0-9]*[{VULGAR}]|[0-9]+/[0-9]+|{DECIMAL}(?:[eE][-+]?[0-9]+)?))"
SCALES = ("hundred", "thousand", "million", "billion", "trillion")

_MAX_DIGITS = 18
_MAX_GROUPED_DIGITS = 36  # commas show that it is an amount
_DIGITS = "zero one two three four five six seven eight nine".split()
_SIGNS = {"-": "minus", "–": "minus", "+": "plus", "±": "plus or minus", "~": "about", "≈": "about"}
_ENDS_IN_NUMBER = re.compile(rf"[0-9{VULGAR}]$")


@lru_cache(maxsize=4096)
def _words(number: int, form: str) -> str:
    return re.sub(r"(?:,? and |, |-)", " ", num2words(number, to=form))


def digits(text: str) -> str:
    return " ".join(_DIGITS[int(char)] for char in text if char.isdecimal())


def cardinal(number: str | int) -> str:
    text = str(number).replace(",", "")
    limit = _MAX_GROUPED_DIGITS if "," in str(number) else _MAX_DIGITS
    if len(text) > limit or (text.startswith("0") and len(text) > 1):
        return digits(text)
    return _words(int(text), "cardinal")


def ordinal(number: str | int) -> str:
    text = str(number).replace(",", "")
    return digits(text) if len(text) > _MAX_DIGITS else _words(int(text), "ordinal")


def pair(number: int) -> str:
    """Two digits, said as in "nine oh five" or "nineteen oh five"."""
    return f"oh {cardinal(number)}" if number < 10 else cardinal(number)


def year(number: str | int) -> str:
    century, rest = divmod(int(number), 100)
    if century % 10 == 0 and rest < 10:
        return cardinal(int(number))
    return f"{cardinal(century)} {pair(rest) if rest else 'hundred'}"


def plural(words: str) -> str:
    return re.sub("xs$", "xes", re.sub("ys$", "ies", f"{words}s"))


def fraction(top: str, bottom: str, *, after_whole: bool = False) -> str:
    above, below, link = int(top), int(bottom), "and " if after_whole else ""
    if not 0 < above < below or (below > 20 and below not in (32, 64, 100, 1000)):
        return f"{link}{cardinal(above)} over {cardinal(below)}"
    one = {2: "half", 4: "quarter"}.get(below) or ordinal(below).removeprefix("one ")
    if above == 1:
        return f"and {'an' if one.startswith('e') else 'a'} {one}" if after_whole else f"one {one}"
    return f"{link}{cardinal(above)} {one}s"


def quantity(text: str, *, after_whole: bool = False) -> str:
    """The words for a text that `QUANTITY` matches."""
    if text[0] in _SIGNS:
        return f"{_SIGNS[text[0]]} {quantity(text[1:])}"
    if not text[-1].isascii():
        top, bottom = unicodedata.normalize("NFKC", text[-1]).split("⁄")
        part = fraction(top, bottom, after_whole=after_whole or len(text) > 1)
        return f"{cardinal(text[:-1])} {part}" if text[:-1] else part
    if "/" in text:
        return fraction(*text.split("/"), after_whole=after_whole)
    mantissa, _, exponent = text.lower().partition("e")
    if exponent:
        return f"{quantity(mantissa)} times ten to the power of {quantity(exponent.lstrip('+'))}"
    whole, point, rest = text.partition(".")
    words = cardinal(whole) if whole else ""
    return f"{words} point {digits(rest)}".strip() if point else words


def is_number(core: str) -> bool:
    return bool(_ENDS_IN_NUMBER.search(core))


def is_one(text: str) -> bool:
    """Whether a unit after this number is singular."""
    return text.lstrip("-+–±~≈") == "1"
