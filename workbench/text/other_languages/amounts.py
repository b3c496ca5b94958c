"""A number or a range, with its currency, its unit or its noun."""

from dataclasses import dataclass, replace

import regex

from workbench.text.other_languages import figures, measures
from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.figures import FIGURE, Figure
from workbench.text.other_languages.measures import Measure
from workbench.text.tokens import NOTHING, Context, SpokenForm, Token

_AMOUNT = regex.compile(
    rf"(?:(?P<sign>[-+])?(?P<before>[^-+0-9¼-¾⅐-⅞]{{1,4}}?)\.?(?(sign)(?![-+])))?"
    rf"(?:(?P<low>{FIGURE})(?P<twice>[%°€])?[-–](?![-+])(?P=before)?)?(?P<figure>{FIGURE})"
    r"(?:[.,][-–]{1,2})?(?P<after>(?(twice)(?=(?P=twice)))[^0-9.,].*|(?(twice)(?!)))"
)
_SCALED_MONEY = regex.compile(r"(\p{L}{1,3}?)\.?(\p{Sc}.*|EUR|USD)")


@dataclass(slots=True)
class _Amount:
    figure: Figure
    count: int  # of its tokens
    measure: Measure | None
    scale: str = ""


def read(context: Context, language: Language) -> SpokenForm | None:
    ahead = 0  # tokens before the figure
    if measures.find_currency(context.core, language, is_first=True):
        ahead = int(bool(_AMOUNT.fullmatch(_after(context, 1, language).core)))
    match = _AMOUNT.fullmatch(context.core + (context.beyond().core if ahead else ""))
    if match is None:
        return None
    currency = measures.find_currency(match["before"] or "", language, is_first=True)
    text = (match["sign"] or "") + match["figure"]
    if match["after"]:
        figure, count = figures.parse(text, language), 1
    else:
        figure, count = figures.with_neighbours(context, text, ahead, language)
    low = figures.parse(match["low"], language) if match["low"] else None
    if low and regex.fullmatch("0[0-9]", low.whole):  # an hour or a day
        low = replace(low, whole=low.whole[1])
    if figure is None or (match["before"] and not currency):
        return None
    if match["low"] and not (low and language.words.to and not regex.match("0[0-9]", text)):
        return None
    amount = _Amount(figure, count + ahead, currency)
    if match["before"] == "Fr" and context.after(amount.count).core in language.words.after_clock:
        return None  # Friday
    if not _take_names(amount, match["after"], context, language):
        return None
    if not (spoken := _say(amount, low, context, language)):
        return None
    trail = context.beyond(amount.count - 1).trail
    following = _after(context, amount.count, language) if trail else NOTHING
    goes_on = figures.continues_a_sentence(following, language)
    return SpokenForm(spoken, amount.count, takes_period=goes_on or trail.startswith(".–"))


def _after(context: Context, count: int, language: Language) -> Token:
    """The token after so many, also past the period of an abbreviation."""
    last = context.beyond(count - 1)
    word = last.core.lstrip("0123456789.,")
    is_short = word in measures.WITH_PERIODS or (
        len(word) > 2 and word.lower() in language.short_scales and word not in language.scales
    )
    if is_short and last.trail == ".":
        return context.beyond(count)
    return context.beyond(count) if not last.trail else context.after(count)


def _take_names(amount: _Amount, joined: str, context: Context, language: Language) -> bool:
    """Add the scale and the measure that follow the figure. False if `joined` is neither."""
    word, size = _take_scale(amount, joined, context, language)
    if word in ("°", "º", "l/100", "L/100"):  # a symbol in two tokens
        whole = word + context.after(amount.count + size).core
        word, size = (
            (whole, size + 1) if whole != word and measures.find(whole, language) else (word, size)
        )
    measure = measures.find(word, language)
    if amount.measure and measure and not (measure.unit or measure.currency):
        measure = replace(amount.measure, per=measure.per)
    elif amount.measure and not (measure and measure.currency and word.isupper()):
        measure = None  # but "$5 MXN" is in pesos
    if measure and not _is_a_verb(word, amount, context, language):
        amount.measure, amount.count = measure, amount.count + size
        return True
    if size:
        _take_currency_noun(amount, word, context, language)
    return bool(size)


def _take_scale(
    amount: _Amount, joined: str, context: Context, language: Language
) -> tuple[str, int]:
    """Add the scale, if there is one. Gives the next word, and 1 if that is a token of its own."""
    word, size = (joined, 0) if joined else (_after(context, amount.count, language).core, 1)
    if (match := _SCALED_MONEY.fullmatch(word)) and (scale := _scale(match[1], amount, language)):
        amount.scale = scale
        return match[2], size
    if not (scale := _scale(word, amount, language)):
        return word, size
    following = _after(context, amount.count + size, language).core
    if not (len(word) > 2 or amount.measure or measures.find_currency(following, language)):
        return word, size
    amount.scale, amount.count = scale, amount.count + size
    if following in language.scales:  # a thousand million
        amount.scale, amount.count = f"{scale} {following}", amount.count + 1
    return _after(context, amount.count, language).core, 1


def _take_currency_noun(amount: _Amount, word: str, context: Context, language: Language) -> None:
    """A name that is written out. It replaces a sign, as in "$5 pesos", and it may have cents."""
    if amount.measure and word == language.words.of:
        if context.after(amount.count + 1).low in language.currency_nouns:
            amount.measure = None
    elif code := language.currency_nouns.get(word.lower()):
        has_cents = len(amount.figure.decimals) == 2 and not amount.scale
        amount.measure = Measure(currency=code) if has_cents else None
        amount.count += has_cents


def _is_a_verb(word: str, amount: _Amount, context: Context, language: Language) -> bool:
    """As in "2020 ha sido"."""
    if word not in language.cues.homographs or amount.figure.decimals:
        return False
    following = context.after(amount.count + 1)
    return figures.is_noun(following, language) or _is_named(context, language)


def _scale(word: str, amount: _Amount, language: Language) -> str:
    if word.lower() in language.scales:
        return word
    size = language.short_scales.get(word.lower() if len(word) > 2 else word)
    return language.scale(size, amount.figure.value) if size else ""


def _is_named(context: Context, language: Language) -> bool:
    """Whether the number is a label or a year, which counts nothing."""
    before, cues = context.before(), language.cues
    if context.token.is_label or (before.core in cues.labels and before.trail in ("", ".")):
        return True
    return len(context.core) == 4 and before.core in cues.before_years


def _counted_noun(amount: _Amount, context: Context, language: Language) -> str:
    following, figure = context.after(amount.count), amount.figure
    if not figures.is_noun(following, language) or _is_named(context, language):
        return ""
    if figure.is_whole and len(figure.whole) == 4 and language.words.has_years_in_hundreds:
        return following.core if not context.core.isdecimal() else ""
    is_singular = figure.value <= 1 or not figure.is_whole
    return following.core if is_singular or following.core in language.cues.plurals else ""


def _say(amount: _Amount, low: Figure | None, context: Context, language: Language) -> str | None:
    figure, before = amount.figure, context.before().low
    if amount.measure:
        noun = measures.find_noun(amount.measure, language) if low else ""
        said = measures.say(figure, amount.scale, amount.measure, before, language)
    elif noun := amount.scale:
        following = context.after(amount.count)
        is_thousands = language.scales.get(noun.lower()) == 1000
        noun = following.core if is_thousands and figures.is_noun(following, language) else noun
        number = figures.say(figure, language, noun.split()[0], before)
        said = number and f"{number} {amount.scale}"
    else:
        noun = _counted_noun(amount, context, language)
        before = "" if noun in language.words.after_clock else before
        said = _number(figure, noun, before, context, language)
    if not (low and said):
        return said
    is_score = not (amount.measure or amount.scale or low.sign) and low.value >= figure.value
    is_score &= low.value < 200 and bool(language.words.against)
    link = language.words.against if is_score else language.words.to
    if len(low.whole) == 4 and f"{int(low.whole) + 1}"[2:] == figure.whole:  # a season
        link = ""
    noun = "" if is_score else amount.scale or noun
    if noun and low == Figure("", "1") and language.words.one_in_ranges:
        return f"{language.words.one_in_ranges} {link} {said}"
    start = _number(low, noun if figures.is_feminine(noun, language) else "", "", context, language)
    return start and f"{start} {link} {said}"


def _number(
    figure: Figure, noun: str, before: str, context: Context, language: Language
) -> str | None:
    is_bare = figure.is_whole and not (noun or figure.sign) and figure.whole in context.core
    if is_bare:
        return figures.whole_or_year(figure.whole, language)
    if noun in language.cues.plurals:
        figure = replace(figure, mark=language.decimal_mark)
    return figures.say(figure, language, noun, before)
