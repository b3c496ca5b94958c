"""Tells the Roman numerals that number a list from initials, and from ends of wrapped lines."""

import regex

_ONES = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
_VALUES = {"x" * (value // 10) + _ONES[value % 10]: value for value in range(1, 40)}

# Not before another initial, as in "V. S. Hale". `h` shows that an `i` after it is a letter.
LETTERED = regex.compile(
    r"([IVX]{1,7}|[ivx]{1,7}|[Hh])[.)](?=[ \t]{1,4}(?:[^\s\p{Lu}]|\p{Lu}[^.]))"
)


class RomanLabels:
    def __init__(self) -> None:
        self._latest = {
            True: "",
            False: "",
        }  # the last label in upper and in lower case, as lists nest

    def value(self, letters: str, may_start: bool) -> int | None:
        """The label's value, if it is one. `may_start` is false in the middle of a sentence."""
        is_upper, letters = letters.isupper(), letters.lower()
        latest, value = self._latest[is_upper], _VALUES.get(letters)
        is_next = latest in _VALUES and _VALUES[latest] + 1 == value
        is_plain = len(letters) > 1 or (letters == "i" and latest != "h")
        if not (is_next or (is_plain and (may_start or not is_upper))):
            value = None
        if value or "h" in (letters, latest):
            self._latest[is_upper] = letters if value or letters == "h" else ""
        return value
