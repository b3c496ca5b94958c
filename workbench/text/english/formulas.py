"""A formula in words. A sum inside a larger term is "the quantity", and a comma closes it."""

import unicodedata

import regex

from workbench.text.english.numbers import DECIMAL, fraction, quantity
from workbench.text.english.symbols import read_mixed
from workbench.text.latex import Group, Name, Part

_NUMBER = regex.compile(DECIMAL)
_WORDS = {"-": "minus", "/": "over", "*": "times", "·": "times", "!": "factorial", "'": "prime"}
_WORDS |= {"<": "is less than", ">": "is greater than", "…": "and so on", ":": "to", "a": "A"}
_WORDS |= {"∫": "the integral", "∑": "the sum", "∏": "the product", "∂": "partial", ".": ","}
_FUNCTIONS = {"sin": "sine", "cos": "cosine", "tan": "tangent", "cot": "cotangent", "sec": "secant"}
_FUNCTIONS |= {"csc": "cosecant", "ln": "natural log", "lim": "the limit", "det": "determinant"}
_FUNCTIONS |= {name: name for name in ("log", "exp", "max", "min", "mod", "sup")}
_POWERS = {"2": "squared", "3": "cubed", "°": "degrees", "T": "transpose", "'": "prime"}
_POWERS |= {"*": "star"}
_WITH_LIMITS, _ADDING = ("∫", "∑", "∏"), ("+", "-", "±", "∓")


def say_formula(formula: Group) -> str:
    """A number alone keeps its digits, so that a unit after it is read as one."""
    if _is_number(alone := _unwrapped(formula)):
        return str(alone)
    words = regex.sub(r"(?: *([,;]))+", r"\1", " ".join(_say(formula).split()))
    return words.strip(",; ")


def _say(part: Part) -> str:
    if isinstance(part, Group):
        return _say_parts(part.parts)
    if isinstance(part, Name):
        return _FUNCTIONS.get(part.text) or read_mixed(part.text)
    if _is_number(part):
        return quantity(part)
    if known := _WORDS.get(part) or _FUNCTIONS.get(part):
        return known
    if part.isascii() and part.isalpha() and len(part) <= 3:  # a product, such as mc
        return " ".join(part).replace("a", "A")
    return read_mixed(part)


def _say_parts(parts: tuple[Part, ...]) -> str:
    match [_unwrapped(part) for part in parts]:
        case [str(top), "/", str(bottom)] if _is_whole(top) and _is_whole(bottom):
            return fraction(top, bottom)
    words: list[str] = []
    head: Part = ""  # the latest part that is no subscript or exponent
    bars = parts.count("|")
    is_in_bars = False
    for index, part in enumerate(parts):
        before = parts[index - 1] if index else ""
        after = parts[index + 1] if index + 1 < len(parts) else ""
        if part in ("^", "_"):
            continue
        if before in ("^", "_"):
            words.append(_say_script(head, before == "^", part))
            words.append("of" if head in _WITH_LIMITS and after not in ("^", "_", "") else "")
            continue
        if part == "|":
            is_in_bars = not is_in_bars and bars % 2 == 0
            words.append("given" if bars % 2 else "the absolute value of" if is_in_bars else ",")
        elif part == "$":
            words.append("" if _is_number(after) else "dollars")
        elif isinstance(part, Group):
            words += [_link(head, part), _say_term(part, len(parts) > 1, before, after)]
        else:
            is_factor = isinstance(part, str) and part.isalnum() and isinstance(head, Group)
            words += ["times" if is_factor else "", _say(part)]
            words.append("dollars" if before == "$" and _is_number(part) else "")
        head = part
    return " ".join(words)


def _say_term(group: Group, has_neighbours: bool, before: Part, after: Part) -> str:
    if not isinstance(inner := _unwrapped(group), Group):
        return _say(inner)
    is_bound = after in ("^", "!") or before == "√" or (before == "/" and "/" in inner.parts)
    if is_bound or (has_neighbours and _is_sum(inner)):
        return f"the quantity {_say(group)},"
    is_open = "/" in inner.parts or "√" in inner.parts
    return f"{_say(group)}," if is_open and after else _say(group)


def _say_script(base: Part, is_above: bool, script: Part) -> str:
    alone = _unwrapped(script)
    said = f"{_say(script)}," if isinstance(alone, Group) else _say(alone)
    if base in _WITH_LIMITS:
        return f"{'to' if is_above else 'from'} {said}"
    if not is_above:
        return f"{'as' if base == Name('lim') else 'base' if base == Name('log') else 'sub'} {said}"
    return _POWERS.get(alone if isinstance(alone, str) else "", f"to the power of {said}")


def _link(head: Part, group: Group) -> str:
    """The word between a group and what it follows: a product has no sign, nor has a function."""
    if _is_number(head):
        is_mixed = not group.has_brackets and all(
            _is_number(_unwrapped(part)) or part == "/" for part in group.parts
        )
        return "and" if is_mixed and "/" in group.parts else "times"
    if isinstance(head, Group):
        return "times"
    if not group.has_brackets:
        return ""
    if isinstance(head, Name):
        return "of" if head.is_command or " " not in head.text else ""
    if not head.isalpha():
        return ""
    is_function = head in "fghFGHPEO" or len(head) > 3 or head in _FUNCTIONS or _is_greek(head)
    return "of" if is_function or not _is_sum(group) else "times"


def _unwrapped(part: Part) -> Part:
    while isinstance(part, Group) and len(part.parts) == 1:
        part = part.parts[0]
    return part


def _is_sum(group: Group) -> bool:
    return any(part in _ADDING for part in group.parts[1:]) and "," not in group.parts


def _is_number(part: Part) -> bool:
    return isinstance(part, str) and bool(_NUMBER.fullmatch(part))


def _is_whole(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) < 10


def _is_greek(text: str) -> bool:
    return unicodedata.name(text[0], "").startswith("GREEK")
