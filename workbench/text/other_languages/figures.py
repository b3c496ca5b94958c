"""Numbers as a region writes them, and in words that agree with what they count."""

import unicodedata
from dataclasses import dataclass
from decimal import Decimal

import regex

from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.cues import ACCUSATIVE, DATIVE
from workbench.text.other_languages.words import FEMININE, MASCULINE
from workbench.text.tokens import Context, Token

FIGURE = r"[-+]?(?:[0-9]*[¼-¾⅐-⅞]|[0-9]+/[0-9]+(?:[.,][0-9]{3})*|[0-9]+(?:[.,'][0-9]+)*)"
_MAX_DIGITS = 17  # a longer number is read digit by digit
# Not with a year below, as in the number of a law.
_FRACTION = regex.compile(
    "([1-9][0-9]{0,2})/(?!19..$|20(?!00)..$)"
    "([2-9]|[1-9][0-9]{1,8}|[1-9][0-9]{0,2}(?:[.,'][0-9]{3}){1,4})"
)
_UNFINISHED = regex.compile("(?:[-+]|1/)?[1-9][0-9]{0,2}(?:'[0-9]{3})*")
_PART = regex.compile("[¼-¾⅐-⅞]|[1-9]/[0-9]{1,4}")
_GROUPED = regex.compile(r"[1-9][0-9]{0,2}(?:([.,'])[0-9]{2,3}(?=\1))*+(?:(?(1)\1|[.,'])[0-9]{3})")


@dataclass(frozen=True, slots=True)
class Figure:
    sign: str
    whole: str  # empty for a fraction alone
    decimals: str = ""
    fraction: tuple[int, int] | None = None
    mark: str = ""  # before the decimals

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
        if not (match := _FRACTION.fullmatch(text)):
            return None
        return Figure(sign, "", fraction=(int(match[1]), int(regex.sub("[.,']", "", match[2]))))
    marks = regex.findall("[.,']", text)
    if not marks or (marks != [language.decimal_mark] and _GROUPED.fullmatch(text)):
        return Figure(sign, regex.sub("[.,']", "", text))
    whole, mark, decimals = text.rpartition(marks[-1])
    if mark == "'" or mark in whole or not (whole.isdecimal() or _GROUPED.fullmatch(whole)):
        return None
    return Figure(sign, regex.sub("[.,']", "", whole), decimals, mark=mark)


def with_neighbours(
    context: Context, text: str, at: int, language: Language
) -> tuple[Figure | None, int]:
    """The figure `at` tokens on, with thousands or a fraction after spaces, and its token count."""
    count = 1
    while count < 7 and _UNFINISHED.fullmatch(text):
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
    words = language.words
    said = [{"-": language.minus, "+": words.plus}.get(figure.sign, "")]
    if figure.fraction == (1, 2) and not figure.whole and noun and words.half_a:
        said.append(_agreeing(words.half_a, noun, language))
    elif figure.fraction:
        if not (part := _fraction(*figure.fraction, language)):
            return None
        if figure.whole and language.code == "de":
            said.append(whole(figure.whole, language, noun="Teil"))  # "ein", and not "eins"
        elif figure.whole:
            said.append(whole(figure.whole, language, noun if is_feminine(noun, language) else ""))
            part = last_part(figure.fraction, noun, language) or part
        said.append(part)
    elif figure.decimals:
        point = words.period if figure.mark == "." and words.period else words.point
        is_number = words.has_whole_decimals and len(figure.decimals) <= 3
        decimals = (whole if is_number else by_digit)(figure.decimals, language)
        said += [whole(figure.whole, language), point, decimals]
    else:
        said.append(whole(figure.whole, language, noun, before))
    return " ".join(filter(None, said))


def last_part(fraction: tuple[int, int], noun: str, language: Language) -> str | None:
    """A fraction after a whole number, as in "and a half"."""
    if fraction == (1, 2) and language.words.and_a_half:
        return f"{language.conjunction} {_agreeing(language.words.and_a_half, noun, language)}"
    part = _fraction(*fraction, language)
    return part and f"{language.conjunction} {part}"


def _agreeing(forms: tuple[str, ...], noun: str, language: Language) -> str:
    return forms[2 if noun in language.cues.neuter else is_feminine(noun, language)]


def whole(digits: str, language: Language, noun: str = "", before: str = "") -> str:
    if len(digits) > _MAX_DIGITS or (digits[0] == "0" and len(digits) > 1):
        return by_digit(digits, language)
    if not noun:
        return language.spell(int(digits))
    is_female = is_feminine(noun, language)
    if language.code == "de" and digits != "1":  # a plural's ending shows no gender
        is_female = False
    elif language.code == "de" and before in DATIVE:
        return language.spell(1, "cardinal-r" if is_female else "cardinal-m")
    elif language.code == "de" and before in ACCUSATIVE and noun in language.cues.masculine:
        return language.spell(1, "cardinal-n")
    return language.spell(int(digits), FEMININE if is_female else MASCULINE)


def whole_or_year(digits: str, language: Language) -> str:
    is_year = regex.fullmatch("1[1-9]..", digits) and language.words.has_years_in_hundreds
    return language.year(int(digits)) if is_year else whole(digits, language)


def by_digit(digits: str, language: Language) -> str:
    return " ".join(language.spell(int(digit)) for digit in digits)


def is_noun(token: Token, language: Language) -> bool:
    return token.core in language.cues.nouns and token.core not in language.cues.not_nouns


def continues_a_sentence(token: Token, language: Language) -> bool:
    """After an abbreviation's period. A German noun has a capital wherever it stands."""
    if not token.is_capitalised:
        return bool(token.core)
    return is_noun(token, language) and not language.starts_a_sentence(token.core)


def is_feminine(noun: str, language: Language) -> bool:
    """By its ending, which is right for most nouns."""
    cues = language.cues
    return noun in cues.feminine and noun not in cues.masculine and noun not in cues.neuter


def _fraction(top: int, bottom: int, language: Language) -> str | None:
    above, is_one = language.spell(top, MASCULINE), top == 1
    if bottom in language.words.parts:
        return f"{above} {language.words.parts[bottom][not is_one]}"
    has_name = bottom <= 10 or bottom in (100, 1000)
    is_score = top == bottom or (bottom == 20 and top > 3)
    is_named = (bottom <= 100 or has_name) and not is_score
    ordinal = language.spell(bottom, "ordinal-masculine", "ordinal") if is_named else ""
    match language.code if is_named else "":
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
