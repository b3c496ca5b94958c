"""Addresses, arithmetic and numbers joined by signs. espeak-ng drops many of these signs."""

import regex

from workbench.text.english import addresses
from workbench.text.other_languages import figures, measures
from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.words import FEMININE
from workbench.text.tokens import Context, SpokenForm, Token

_SAME_SIGNS = {"x": "×", "*": "×", "·": "×", "/": "÷", ":": "÷", "~": "≈"}
_JOINED = regex.compile(r"[vV]?[0-9]+(?:([.,:/])[0-9]+)(?:\1[0-9]+)*")
# In a law's number and in a map's scale.
_THOUSANDS = regex.compile(r"(?<=^[1-9][0-9]?)\.(?=[0-9]{3}/)|(?<=^1:[0-9.]{1,7})\.(?=000)")
_YEAR = regex.compile("(?:1[89]|20)[0-9]{2}")
_FIRST = regex.compile(r"(?P<sign>[<>≈~])|(?P<figure>[0-9]+(?:[.,][0-9]+)?)(?P<sign>[x×*+=÷])")


def read_address(context: Context, language: Language) -> SpokenForm | None:
    signs = language.words.signs
    if not (signs and (pieces := addresses.pieces(context.core))):
        return None
    said = (
        (figures.whole if len(piece) <= 2 else figures.by_digit)(piece, language)
        if piece.isdecimal()
        else signs.get(piece, piece)
        for piece in pieces
    )
    return SpokenForm(" ".join(said))


def read_operator(context: Context, language: Language) -> SpokenForm | None:
    """A sign with a space on each side."""
    sign, words = context.core or context.token.trail, language.words
    if sign in ("-", "–"):
        return _read_dash(context, language)
    if sign in ("=", "×", "÷", "≈") and sign in words.signs:
        return SpokenForm(words.signs[sign])
    if sign not in ("+", "<", ">", "x", "*", "·", "/") or not words.signs:
        return None
    before = context.before()
    if sign in "<>" and context.after().core[:1].isdecimal():
        return SpokenForm(words.signs[sign])
    if before.trail or not (_is_operand(before) and _is_operand(context.after())):
        return None
    if sign == "x" and not before.core[-1].isdecimal():
        return None
    if sign == "x" and words.has_x_scores and len(before.core + context.after().core) == 2:
        following = context.after(2).core
        if following != "=" and not measures.find(following, language):
            return SpokenForm(words.against)
    return SpokenForm(words.plus if sign == "+" else words.signs[_SAME_SIGNS.get(sign, sign)])


def _is_operand(token: Token) -> bool:
    return (len(token.core) == 1 and token.core.isalpha()) or any(map(str.isdecimal, token.core))


def _read_dash(context: Context, language: Language) -> SpokenForm | None:
    """Between two numbers."""
    before = context.before()
    if before.trail or not regex.search("[0-9]h?$", before.core):
        return None
    after = context.after() if context.core else context.beyond()
    if not after.core[:1].isdecimal():
        return None
    following = "" if after.trail else context.beyond(2).core
    is_sum = {context.before(2).core, following} & {*"+=×*"}
    said = language.minus if is_sum else language.words.to
    return SpokenForm(said) if said else None


def read_times(context: Context, language: Language) -> SpokenForm | None:
    """As in "3x a day"."""
    match, times = regex.fullmatch("([1-9][0-9]{0,3})[x×]", context.core), language.words.times
    if not (match and times) or {context.before().core, context.after().core} & {*"+-="}:
        return None
    return SpokenForm(times[match[1] != "1"].format(language.spell(int(match[1]), FEMININE)))


def split_first(text: str, language: Language) -> tuple[str, str]:
    """The words for what stands before a number, as in <5 or 3x4, and the rest of the text."""
    match, words = _FIRST.match(text), language.words
    if not (match and words.signs and text[match.end() :][:1].isdecimal()):
        return "", text
    sign = words.signs.get(_SAME_SIGNS.get(match["sign"], match["sign"]), words.plus)
    if not match["figure"]:
        return sign, text[match.end() :]
    figure = figures.parse(match["figure"], language)
    if figure is None or match["figure"] == "0":  # or it is hexadecimal
        return "", text
    return f"{figures.say(figure, language)} {sign}", text[match.end() :]


def read_joined(context: Context, language: Language) -> SpokenForm | None:
    """Numbers with one kind of mark between them: a version, a list, a score or a law's number."""
    text = _THOUSANDS.sub("", context.core)
    match, words = _JOINED.fullmatch(text), language.words
    if not (match and words.signs):
        return None
    mark, numbers = match[1], regex.findall("[0-9]+", text)
    is_pair, is_dated = len(numbers) == 2, any(map(_YEAR.fullmatch, numbers))
    if mark == "/" and is_pair and _YEAR.fullmatch(numbers[0]) and len(numbers[1]) in (2, 4):
        link = ""  # a season
    elif mark == "/" and is_pair and not is_dated:
        link = words.over
    else:
        link = {",": ",", ":": words.against or ","}.get(mark) or words.signs[mark]
    said = f" {link} ".join(figures.whole_or_year(each, language) for each in numbers)
    return SpokenForm(f"{'V ' if context.core[0] in 'vV' else ''}{said.replace(' ,', ',')}")
