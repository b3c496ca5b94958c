"""German ordinals, which have a period and take their case from the word before, and compounds."""

import regex

from workbench.text.other_languages import figures, measures
from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.cues import ACCUSATIVE, DATIVE, Cue
from workbench.text.other_languages.figures import Figure
from workbench.text.tokens import Context, SpokenForm

_DETERMINER = "(?:[dms]?ein|kein|ihr|unser|eur|dies|jed)"
_FORMS = {
    "ordinal-n": Cue(f"am im vom zum zur beim den dem des ab bis seit {_DETERMINER}e[mnr]"),
    "ordinal": Cue(f"der die das ins ans aufs {_DETERMINER}es?"),
    "ordinal-r": Cue(_DETERMINER),
}
_PREPOSITIONS = ("ab", "bis", "seit")  # a number after one may also end a sentence
_ORDINAL = "0?[1-9][0-9]{0,2}|1000"
_ORDINALS = regex.compile(rf"(?:({_ORDINAL})\.([-–/]))?({_ORDINAL})")
_COMPOUND = regex.compile(
    r"([1-9][0-9]{0,8})(?:(?P<tail>ern?|er-\p{L}+|-?(?:fach|mal)\p{L}*)|-?(?P<percent>%-?ig\p{L}*)"
    r"|-(?P<unit>[^-]+)(?P<rest>(?:-\p{L}+)+)|-(?P<word>\p{L}{3,}))"
)
_BEFORE_DATIVE_NAMES = Cue("aus bei mit nach seit unter von vor zu")
_TITLES = Cue("König(?:in)? Kaiser(?:in)? Papst Zar(?:in)? Herzog Kurfürst Queen Pharao")


def ordinal_form(context: Context) -> str | None:
    """CLDR's form for an ordinal here, if the words before it call for one."""
    before = context.before()
    if before.low in ("bis", "und", "oder") and context.before(2).trail == ".":
        return _form_after(context.before(3).low) or "ordinal-n"
    if before.low in ("der", "dieser", "jeder"):
        return "ordinal-n" if context.before(2).low in DATIVE else "ordinal"
    if before.trail.endswith(",") and context.before(2).low in (
        "am",
        "vom",
        "zum",
    ):  # and a weekday
        return _form_after(context.before(2).low)
    return _form_after(before.low)


def _form_after(word: str) -> str | None:
    return next((form for form, cue in _FORMS.items() if word in cue), None)


def read(context: Context, language: Language) -> SpokenForm | None:
    if match := regex.fullmatch("([1-9][0-9]{0,3})s?te([mnrs]?)", context.core):
        return SpokenForm(language.spell(int(match[1]), "ordinal") + match[2])
    if match := _COMPOUND.fullmatch(context.core):
        return _compound(match, context, language)
    match = _ORDINALS.fullmatch(context.core)
    if match is None or context.token.trail not in (".", ".,"):
        return None
    numbers = [int(number) for number in (match[1], match[3]) if number]
    return read_ordinals(numbers, "," if match[2] == "/" else " bis", context, language)


def read_ordinals(
    numbers: list[int], link: str, context: Context, language: Language
) -> SpokenForm | None:
    """Of a token with a period, which may also be a cardinal at a sentence's end."""
    form, following = ordinal_form(context), context.beyond()
    is_inside = context.token.trail != "." or following.core[:1].islower()
    is_inside &= not context.token.is_label
    is_named = following.core in language.cues.ranked or following.low in language.months
    is_last = not following.core or language.starts_a_sentence(following.core)
    is_cued = form and context.before().low not in _PREPOSITIONS
    is_cued = is_cued and not (is_last and context.before().low == "die")  # "die 112" is a number
    if not (is_cued or is_inside or is_named or len(numbers) > 1):
        return None
    if not form and following.is_capitalised and figures.is_feminine(following.core, language):
        form = "ordinal-r" if context.before().low in DATIVE else "ordinal"
    elif not form and following.core in language.cues.neuter:
        form = "ordinal-s"
    said = f"{link} ".join(language.spell(number, form or "ordinal-r") for number in numbers)
    return SpokenForm(said, takes_period=is_inside or not is_last)


def read_ruler(number: int, is_queen: bool, context: Context, language: Language) -> SpokenForm:
    """The numeral after a ruler's name, in the case that the words before the name call for."""
    name, cues = context.before().core, language.cues
    earlier = context.before(2)
    if earlier.core in _TITLES or earlier.core in cues.kings:
        earlier = context.before(3)
    if name not in cues.kings and name not in cues.queens:  # a genitive
        article = "der" if is_queen else "des"
    elif earlier.core in _BEFORE_DATIVE_NAMES:
        article = "der" if is_queen else "dem"
    elif earlier.core in ACCUSATIVE and not is_queen:
        article = "den"
    else:
        article = ""
    ordinal = language.spell(number, "ordinal-n" if article else "ordinal").capitalize()
    said = f"{article or ('die' if is_queen else 'der')} {ordinal}"
    if context.token.trail != ".":
        return SpokenForm(said, takes_period=context.has_period)
    following = context.beyond().core
    goes_on = bool(following) and not language.starts_a_sentence(following)
    return SpokenForm(said, takes_period=goes_on)


def _compound(match: regex.Match[str], context: Context, language: Language) -> SpokenForm | None:
    """As in 1990er, 20%ig, 1-jährig and 100-m-Lauf."""
    number = "ein" if match[1] == "1" else figures.whole_or_year(match[1], language)
    if match["tail"]:
        return SpokenForm(number + match["tail"].lstrip("-"))
    if match["percent"]:
        return SpokenForm(f"{number}prozent{match['percent'].lstrip('%-')}")
    if match["unit"] and (measure := measures.find(match["unit"], language)):
        said = measures.say(Figure("", match[1]), "", measure, "", language)
        return SpokenForm(f"{said}{match['rest']}")
    return SpokenForm(number + context.core.removeprefix(match[1]))
