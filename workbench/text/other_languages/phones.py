"""Phone numbers and other codes, which are said digit by digit."""

import regex

from workbench.text.other_languages import figures, measures
from workbench.text.other_languages.cldr import Language
from workbench.text.tokens import Context, SpokenForm

_DIALLED = regex.compile(
    r"\+?[0-9]+(?:[-/][0-9]+){2,}|\+[0-9]{7,}|0[0-9]{2,}[-/][0-9]{3,}|0[0-9](?:\.[0-9]{2}){4}"
)
_LOCAL = regex.compile("([0-9]{3,5})-([0-9]{4,6}|(?<=[0-9]{5}-)[0-9]{3})")
_START = regex.compile(r"\+[0-9]{1,3}|0[0-9]{1,4}")
_GROUP = regex.compile("[0-9][-/0-9]*|/")
_MIN_DIGITS = 7


def read(context: Context, language: Language) -> SpokenForm | None:
    core = context.core
    if not _GROUP.fullmatch(core.lstrip("+").replace(".", "")) or context.token.is_label:
        return None
    is_bracketed = context.token.lead.endswith("(") and context.token.trail == ")"
    is_cued = "." not in core and _is_cued(context, language)
    if _START.fullmatch(core) or is_cued or (is_bracketed and len(core) <= 3):
        groups = context.phone_groups(_GROUP.fullmatch)
    elif _DIALLED.fullmatch(core) or _is_local(core):
        groups = [core]
    elif len(core) <= 3 and _is_local(context.after().core):
        groups = [core, context.after().core]
    else:
        return None
    numbers = regex.findall("[0-9]+", " ".join(groups))
    if len("".join(numbers)) < (4 if is_cued else _MIN_DIGITS):
        return None
    if _is_amount(context, groups, language):
        return None
    spoken = ", ".join(_say(digits, language) for digits in numbers)
    plus = language.words.plus if core[0] == "+" else ""
    bracket = "(" if context.token.trail == ")" and len(groups) > 1 else ""
    return SpokenForm(f"{plus} {spoken}", len(groups), takes_mark=bracket)


def _is_cued(context: Context, language: Language) -> bool:
    """After a word such as "phone", with at most two short words between."""
    for distance in (1, 2, 3):
        word = context.before(distance).core
        if word in language.cues.before_codes:
            return not regex.fullmatch("(?:19|20)[0-9]{2}", context.core) or distance == 1
        if not regex.fullmatch(r"[\p{L}\p{M}]{1,4}|lautet", word):
            break
    return False


def _is_amount(context: Context, groups: list[str], language: Language) -> bool:
    """Whether the groups are an amount after all, as in +5 000 000 or "the phone, 1200 euros"."""
    if groups[-2:] == ["000", "000"]:
        return True
    following = context.after(len(groups))
    word = following.core
    if word.islower() and word in language.cues.plurals and figures.is_noun(following, language):
        return True
    return bool(measures.find(word, language)) or word.lower() in language.currency_nouns


def _is_local(text: str) -> bool:
    """Two groups that make no likely range: of years, of round numbers or of near ones."""
    if not (match := _LOCAL.fullmatch(text)):
        return False
    low, high = int(match[1]), int(match[2])
    is_range = (low >= 800 and high <= 2100) or low % 10 == high % 10 == 0 or high - low < 200
    return not (low < high and is_range)


def _say(digits: str, language: Language) -> str:
    is_pair = language.words.has_phone_pairs and len(digits) == 2
    return (figures.whole if is_pair else figures.by_digit)(digits, language)
