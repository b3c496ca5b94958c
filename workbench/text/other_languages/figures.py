"""Numbers as a region writes them, and in words that agree with what they count."""

import unicodedata
from dataclasses import dataclass
from decimal import Decimal

import regex

from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.words import DATIVE
from workbench.text.tokens import Context

FIGURE = r"[-+]?(?:[0-9]*[¼-¾⅐-⅞]|[0-9]+/[0-9]+|[0-9]+(?:[.,'][0-9]+)*)"
_MAX_DIGITS = 17  # a longer number is read digit by digit
_FRACTION = regex.compile("([1-9][0-9]{0,2})/([2-9]|[1-9][0-9]{1,8})")
_PART = regex.compile("[¼-¾⅐-⅞]|[1-9]/[0-9]{1,4}")
_GROUPED = regex.compile(r"[1-9][0-9]{0,2}(?:([.,'])[0-9]{2,3}(?=\1))*+(?:(?(1)\1|[.,'])[0-9]{3})")


@dataclass(frozen=True, slots=True)
class Figure:
    sign: str
    whole: str  # empty for a fraction alone
    decimals: str = ""
    fraction: tuple[int, int] | None = None

    @property
    def value(self) -> Decimal:
        """Enough of it to choose between a name's singular and plurals."""
        if self.fraction:
            return Decimal(2 if self.whole or self.fraction[0] > self.fraction[1] else 1)
        return Decimal(f"{self.whole[-_MAX_DIGITS:]}.{self.decimals[:3]}")

    @property
    def is_whole(self) -> bool:
        return not (self.decimals or self.fraction)


def parse(text: str, language: Language) -> Figure | None:
    """A mark sets thousands apart if it can, unless it is the region's decimal mark."""
    sign, text = (text[0], text[1:]) if text[0] in "+-" else ("", text)
    if not text[-1].isascii():
        top, bottom = unicodedata.normalize("NFKC", text[-1]).split("⁄")
        return Figure(sign, text[:-1], fraction=(int(top), int(bottom)))
    if "/" in text:
        match = _FRACTION.fullmatch(text)
        return Figure(sign, "", fraction=(int(match[1]), int(match[2]))) if match else None
    marks = regex.findall("[.,']", text)
    if not marks or (marks != [language.decimal_mark] and _GROUPED.fullmatch(text)):
        return Figure(sign, regex.sub("[.,']", "", text))
    whole, mark, decimals = text.rpartition(marks[-1])
    if mark == "'" or mark in whole or not (whole.isdecimal() or _GROUPED.fullmatch(whole)):
        return None
    return Figure(sign, regex.sub("[.,']", "", whole), decimals)


def with_neighbours(
    context: Context, text: str, at: int, language: Language
) -> tuple[Figure | None, int]:
    """The figure `at` tokens on, with thousands or a fraction after spaces, and its token count."""
    count = 1
    while count < 7 and regex.fullmatch("[-+]?[1-9][0-9]{0,2}(?:'[0-9]{3})*", text):
        if not regex.fullmatch("[0-9]{3}(?:[.,][0-9]+)?", group := context.after(at + count).core):
            break
        text, count = f"{text}'{group}", count + 1
    figure = parse(text, language)
    if not (figure and figure.is_whole):
        return figure, count
    following = context.after(at + count).core
    part = parse(following, language) if _PART.fullmatch(following) else None
    if part and part.fraction and part.fraction[0] < part.fraction[1]:
        return Figure(figure.sign, figure.whole, fraction=part.fraction), count + 1
    return figure, count


def say(figure: Figure, language: Language, noun: str = "", before: str = "") -> str | None:
    """None for a fraction that the language has no words for here."""
    words = [{"-": language.minus, "+": language.words.plus}.get(figure.sign, "")]
    if figure.fraction:
        if not (part := _fraction(*figure.fraction, language)):
            return None
        if figure.whole and language.code == "de":
            words.append(whole(figure.whole, language, noun="Teil"))  # "ein", and not "eins"
        elif figure.whole:
            words += [whole(figure.whole, language), language.conjunction]
            part = half(noun, language) if figure.fraction == (1, 2) and language.words.of else part
        words.append(part)
    elif figure.decimals:
        has_period = language.decimal_mark == "." and language.words.period
        point = language.words.period if has_period else language.words.point
        is_number = language.words.of and len(figure.decimals) <= 3  # as Romance languages say it
        decimals = (whole if is_number else by_digit)(figure.decimals, language)
        words += [whole(figure.whole, language), point, decimals]
    else:
        words.append(whole(figure.whole, language, noun, before))
    return " ".join(filter(None, words))


def half(noun: str, language: Language) -> str:
    """As a Romance language says it after a whole number."""
    word = language.words.parts[2][0]
    return regex.sub("o$", "a", word) if is_feminine(noun, language) else word


def whole(digits: str, language: Language, noun: str = "", before: str = "") -> str:
    if len(digits) > _MAX_DIGITS or (digits[0] == "0" and len(digits) > 1):
        return by_digit(digits, language)
    if not noun:
        return language.spell(int(digits))
    is_female = is_feminine(noun, language)
    if language.code == "de" and digits == "1" and before in DATIVE:
        return language.spell(1, "cardinal-r" if is_female else "cardinal-m")
    return language.spell(int(digits), "cardinal-feminine" if is_female else "cardinal-masculine")


def by_digit(digits: str, language: Language) -> str:
    return " ".join(language.spell(int(digit)) for digit in digits)


def is_feminine(noun: str, language: Language) -> bool:
    """By its ending, which is right for most nouns."""
    words, noun = language.words, noun.lower()
    if not (words.feminine and regex.search(f"(?:{words.feminine})$", noun)):
        return False
    return not regex.search(f"(?:{words.masculine})$", noun)


def _fraction(top: int, bottom: int, language: Language) -> str | None:
    above, is_one = language.spell(top, "cardinal-masculine"), top == 1
    if bottom in language.words.parts:
        return f"{above} {language.words.parts[bottom][not is_one]}"
    ordinal = language.spell(bottom, "ordinal-masculine", "ordinal")
    has_name = bottom <= 10 or bottom in (100, 1000)
    match language.code if bottom <= 100 or has_name else "":
        case "de":
            name = regex.sub("^ein(?=hundertste$|tausendste$)", "", ordinal)
            return f"{above} {name.capitalize()}l"
        case "it":
            return f"{above} {ordinal if is_one else ordinal[:-1] + 'i'}"
        case "es" if not has_name:
            stem = language.spell(bottom).replace(" y ", "i").replace(" ", "")
            stem = stem.translate(str.maketrans("éó", "eo")).replace("uno", "un").removesuffix("a")
            return f"{above} {stem}avo{'' if is_one else 's'}"
        case "pt" if not has_name:
            return f"{above} {language.spell(bottom)} avos"
        case "es" | "fr" | "pt":
            return f"{above} {ordinal}{'' if is_one else 's'}"
    over = language.words.over
    return f"{language.spell(top)} {over} {language.spell(bottom)}" if over else None
