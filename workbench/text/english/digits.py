"""Numbers that are names, not amounts: phone numbers, versions and network addresses."""

import re

from workbench.text.english.numbers import cardinal, digits
from workbench.text.tokens import Context, SpokenForm

_PHONE = re.compile(
    r"(?:\+?[0-9]{1,3}(?:[-.]|(?=\()))?(?:[0-9]{3}[-.]|\(?[0-9]{3}\) ?-?)[0-9]{3}[-.][0-9]{4}"
    r"|[0-9]{3}-[0-9]{4}|[0-9]{3}-[0-9]{2}-[0-9]{4}|\+[0-9][-.0-9]{7,}"
    r"|[0-9]+(?:-[0-9]+){3,}"
)
_WITH_AREA = re.compile(r"\+?[0-9]{1,3}[-.]?\([0-9]{3}")
_LETTERED = re.compile("1-(8[0-9]{2})-([0-9-]*[A-Z][A-Z0-9-]+)")
_ROUND_RANGE = re.compile("[1-9][05]0-[1-9][0-9][05]0")
_GROUP = re.compile(r"\+?[0-9][-0-9]*")
_SPACED = re.compile(
    r"\+[0-9]{1,3}(?: [-0-9]+)+|0[0-9]{1,4}(?: [0-9]{2,7})+"
    r"|(?:1 )?[0-9]{3} [0-9]{3}[ -][0-9]{4}|[0-9]{4}(?: [0-9]{4}){3}"
)
_VERSION = re.compile(r"([vV])?([0-9]+(?:\.(?:[0-9]+|x))*)(?::([0-9]+))?")
_VERSIONED = frozenset(
    """version versions ver v release python ruby node java php go rust ubuntu debian macos ios
    android cuda linux kernel section chapter figure fig table""".split()
)


def read_phone(context: Context) -> SpokenForm | None:
    core = context.core
    has_area = _WITH_AREA.fullmatch(core) and context.token.trail == ")"
    if has_area and re.fullmatch("[0-9]{3}[-.][0-9]{4}", rest := context.beyond().core):
        return SpokenForm(_by_digit(f"{core} {rest}"), 2)
    if not context.token.is_label and _GROUP.fullmatch(core):
        groups = context.phone_groups(_GROUP.fullmatch)
        whole = " ".join(groups)
        if _SPACED.fullmatch(whole) and sum(map(str.isdecimal, whole)) >= 8:
            bracket = "(" if context.token.trail == ")" else ""
            return SpokenForm(_by_digit(whole), len(groups), takes_mark=bracket)
    if match := _LETTERED.fullmatch(core):
        rest = re.sub("-?([0-9]+)-?", lambda number: f" {digits(number[1])} ", match[2])
        return SpokenForm(f"one, {cardinal(match[1])}, {rest}")
    is_range = _ROUND_RANGE.fullmatch(core) and not core.startswith("555")
    if is_range or not _PHONE.fullmatch(core):
        return None
    return SpokenForm(_by_digit(core), takes_mark="(" if ")" in core else "")


def _by_digit(text: str) -> str:
    spoken = ", ".join(map(digits, re.findall("[0-9]+", text)))
    return f"plus {spoken}" if text.startswith("+") else spoken


def read_version(context: Context) -> str | None:
    match = _VERSION.fullmatch(context.core)
    if match is None:
        return None
    parts, before = match[2].split("."), context.before().low
    if len(parts) == 4 and not match[1] and before not in _VERSIONED and "x" not in parts:
        return " dot ".join(map(digits, parts)) + (f" port {digits(match[3])}" if match[3] else "")
    is_named = len(parts) == 2 and (before in _VERSIONED or parts[1] == "x")
    if match[3] or not (match[1] or is_named or len(parts) > 2):
        return None
    spoken = " point ".join(part if part == "x" else cardinal(part) for part in parts)
    return f"version {spoken}" if match[1] and before != "version" else spoken
