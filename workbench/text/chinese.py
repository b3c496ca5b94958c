"""Numbers in Chinese characters, for models that read no digit."""

import re

_DIGITS = "零一二三四五六七八九"
_UNITS = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(\d+))?([%％])?")
_MAX_DIGITS, _MAX_GROUPED_DIGITS = 10, 12  # without commas, 11 digits are a mobile number


def spell_in_chinese(text: str) -> str:
    return _NUMBER.sub(_spell, text)


def _spell(match: re.Match[str]) -> str:
    whole, fraction, percent = match.groups()
    digits = whole.replace(",", "")
    is_year = len(whole) == 4 and match.string[match.end(1) :].lstrip().startswith("年")
    longest = _MAX_GROUPED_DIGITS if "," in whole else _MAX_DIGITS
    if is_year or not int(digits[0]) or len(digits) > longest:
        words = _one_by_one(digits)
    else:
        words = re.sub("^一十", "十", _quantity(int(digits)))
    words += f"点{_one_by_one(fraction)}" if fraction else ""
    return f"百分之{words}" if percent else words


def _one_by_one(digits: str) -> str:
    return "".join(_DIGITS[int(digit)] for digit in digits)


def _quantity(number: int) -> str:
    for size, unit in _UNITS:
        if number >= size:
            count, rest = divmod(number, size)
            gap = _DIGITS[0] if rest < size // 10 else ""
            return _quantity(count) + unit + (gap + _quantity(rest) if rest else "")
    return _DIGITS[number]
