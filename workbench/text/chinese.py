"""Numbers in Chinese characters, for models that read no digit."""

import re

_DIGITS = "零一二三四五六七八九"
_UNITS = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(\d+))?([%％])?")
_LONGEST = 10  # digits in a quantity that has no commas; a mobile number has eleven


def spell_in_chinese(text: str) -> str:
    return _NUMBER.sub(_spell, text)


def _spell(match: re.Match[str]) -> str:
    whole, fraction, percent = match.groups()
    digits = whole.replace(",", "")
    is_year = len(whole) == 4 and match.string[match.end(1) :].lstrip().startswith("年")
    if is_year or not int(digits[0]) or len(digits) > _LONGEST + 2 * ("," in whole):
        words = _one_by_one(digits)
    else:
        words = re.sub("^一十", "十", _quantity(int(digits)))
    return "百分之" * bool(percent) + words + (f"点{_one_by_one(fraction)}" if fraction else "")


def _one_by_one(digits: str) -> str:
    return "".join(_DIGITS[int(digit)] for digit in digits)


def _quantity(number: int) -> str:
    for size, unit in _UNITS:
        if number >= size:
            count, rest = divmod(number, size)
            gap = _DIGITS[0] * (rest < size // 10)
            return _quantity(count) + unit + (gap + _quantity(rest) if rest else "")
    return _DIGITS[number]
