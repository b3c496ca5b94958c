"""A number or a range, with its currency, its unit or its noun."""

from dataclasses import replace
from decimal import Decimal

import regex

from workbench.text.other_languages import figures
from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.figures import FIGURE, Figure
from workbench.text.tokens import Context, SpokenForm

# CLDR's names. Only these symbols are taken, since many of its others are words somewhere.
_UNITS = {
    symbol: key
    for entry in """% percent; ‰ permille; °C ºC celsius; °F ºF fahrenheit; ° angle-degree;
    km км length-kilometer; m length-meter; cm см length-centimeter; mm мм length-millimeter;
    µm μm micrometer; nm nanometer; ft length-foot; km² km2 square-kilometer; m² m2 square-meter;
    cm² cm2 square-centimeter; m³ m3 cubic-meter; cm³ cm3 cubic-centimeter; kg кг kilogram;
    g mass-gram; mg mass-milligram; lb lbs mass-pound; oz mass-ounce; l L volume-liter;
    ml mL milliliter; cl centiliter; h Std duration-hour; min Min duration-minute;
    s Sek seg duration-second; ms millisecond; km/h kph speed-kilometer-per-hour; mph mile-per-hour;
    m/s speed-meter-per-second; W power-watt; kW kilowatt; MW megawatt; GW gigawatt;
    kWh kwh energy-kilowatt-hour; V volt; mA milliampere; Hz frequency-hertz; kHz kilohertz;
    MHz megahertz; GHz gigahertz; kcal kilocalorie; hPa hectopascal; kB KB ko Ko kilobyte;
    MB Mo megabyte; GB Go gigabyte; TB To terabyte""".split(";")
    for *symbols, key in [entry.split()]
    for symbol in symbols
}
_HALF_LAST = ("es", "fr", "it", "pt")  # a litre and a half
_SHORT_SCALES = {"Mio": ("Million", "Millionen"), "Mrd": ("Milliarde", "Milliarden")}
_CODES = frozenset(
    """AUD BRL CHF CLP CNY CRC CZK DKK DOP EUR GBP GTQ HKD HNL HUF INR JPY KRW MXN NZD PLN PYG SGD
    TTD UAH USD UYU ZAR""".split()
)
# In lower case these are also words.
_CAPITALS_ONLY = frozenset("ARS BOB CAD COP NIO NOK PEN RON RUB SEK TRY VES".split())
_AMOUNT = regex.compile(
    rf"(?:(?P<sign>[-+])?(?P<before>[^-+0-9¼-¾⅐-⅞]{{1,3}})(?(sign)(?![-+])))?"
    rf"(?:(?P<low>{FIGURE})[-–](?![-+]))?(?P<figure>{FIGURE})(?:,[-–]{{1,2}})?(?P<after>[^0-9.,].*)?"
)


def read(context: Context, language: Language) -> SpokenForm | None:
    ahead = 0  # tokens before the figure
    if _currency(context.core, language) and _AMOUNT.fullmatch(context.after().core):
        ahead = 1
    match = _AMOUNT.fullmatch(context.core + (context.after().core if ahead else ""))
    if match is None or (match["before"] and not _currency(match["before"], language)):
        return None
    text = (match["sign"] or "") + match["figure"]
    if match["after"]:
        figure, count = figures.parse(text, language), 1
    else:
        figure, count = figures.with_neighbours(context, text, ahead, language)
    low = figures.parse(match["low"], language) if match["low"] else None
    if figure is None or (low and regex.match("0[0-9]", match["figure"])):
        return None
    if match["low"] and not (low and language.words.to):
        return None
    count += ahead

    scale, name = "", match["before"] or match["after"]
    if not match["after"] and (scale := _scale(context.after(count).core, figure, language)):
        count += 1
    is_short = bool(scale) and context.beyond(count - 1).core in _SHORT_SCALES
    if not name:
        has_period = is_short and context.beyond(count - 1).trail == "."
        following = (context.beyond if has_period else context.after)(count).core
        if _currency(following, language) or _unit(following, Decimal(1), language):
            name, count, is_short = following, count + 1, following in ("Std", "Min", "Sek")
    if match["before"] and match["after"]:
        return None
    if name:
        spoken = _with_name(figure, scale, name, context.before().low, language)
    elif scale:
        spoken = _counted(figure, scale, "", language)
    else:
        spoken = _alone(context, figure, count, language)
    start = f"{_plain(low, language)} {language.words.to} " if low else ""
    if not spoken or (low and low.fraction):
        return None
    goes_on = is_short and context.beyond(count - 1).trail == "." and context.beyond(count).core
    return SpokenForm(start + spoken, count, takes_period=bool(goes_on))


def _currency(text: str, language: Language) -> str | None:
    if text.upper() in _CODES or text in _CAPITALS_ONLY:
        return text.upper()
    return language.currency_signs.get(text)


def _unit(text: str, value: Decimal, language: Language) -> str | None:
    if text in _UNITS:
        return language.unit(_UNITS[text], value)
    top, _, bottom = text.partition("/")
    if not top and bottom in _UNITS:
        return language.unit("length-meter", value, _UNITS[bottom]).replace(
            language.unit("length-meter", value), "{}"
        )
    if top in _UNITS and bottom in _UNITS:
        return language.unit(_UNITS[top], value, _UNITS[bottom])
    return None


def _scale(word: str, figure: Figure, language: Language) -> str:
    if word in _SHORT_SCALES and language.code == "de":
        return _SHORT_SCALES[word][figure.value != 1]
    return word if word.lower() in language.scales else ""


def _plain(figure: Figure, language: Language) -> str | None:
    is_year = figure.is_whole and not figure.sign and regex.fullmatch("1[1-9]..", figure.whole)
    if is_year and language.code in ("de", "hi", "nl"):  # in hundreds, which suits a count too
        return language.spell(int(figure.whole), "numbering-year")
    return figures.say(figure, language)


def _alone(context: Context, figure: Figure, count: int, language: Language) -> str | None:
    following, before = context.after(count), context.before()
    is_noun = following.core.isalpha() and following.low not in language.words.not_nouns.split()
    is_noun &= following.is_capitalised == (language.code == "de") and bool(language.words.feminine)
    if following.low in language.months and (figure.fraction or figure.value <= 31):
        return _day(figure, language)
    if following.core == "Uhr" and figure == Figure("", "1"):
        return language.spell(1, "cardinal-masculine")
    if is_noun and len(figure.whole) != 4 and not context.token.is_label:
        return figures.say(figure, language, following.core, before.low)
    return _plain(figure, language) if context.core.isdecimal() else figures.say(figure, language)


def _day(figure: Figure, language: Language) -> str | None:
    """Before its month. A slash is then between two days."""
    if figure.fraction and not figure.whole:
        return ", ".join(map(language.spell, figure.fraction))
    said = language.day(1) if figure == Figure("", "1") else figures.say(figure, language)
    return said and f"{said} {language.words.in_dates}"


def read_dash(context: Context, language: Language) -> SpokenForm | None:
    """With a space on each side, between two numbers."""
    before = context.before()
    if context.core != "-" or before.trail or not before.core[-1:].isdecimal():
        return None
    if not context.after().core[:1].isdecimal():
        return None
    is_sum = {context.before(2).core, context.after(2).core} & {*"+=×*"}
    said = language.minus if is_sum else language.words.to
    return SpokenForm(said) if said else None


def _counted(figure: Figure, noun: str, before: str, language: Language) -> str | None:
    number = figures.say(figure, language, noun.split()[0], before)
    return number and f"{number} {noun}"


def _with_name(
    figure: Figure, scale: str, written: str, before: str, language: Language
) -> str | None:
    if figure.whole:
        figure = replace(figure, whole=figure.whole.lstrip("0") or "0")
    if figure.whole and figure.fraction == (1, 2) and language.code in _HALF_LAST and not scale:
        name = _with_name(replace(figure, fraction=None), "", written, before, language)
        half = figures.half(name.split()[-1], language) if name else ""
        return name and f"{name} {language.conjunction} {half}"
    value, code = Decimal(1_000_000) if scale else figure.value, _currency(written, language)
    has_cents = len(figure.decimals) == 2 and not scale
    if code and has_cents and (said := _with_cents(figure, code, written, before, language)):
        return said
    if code:
        pattern = "{} " + language.currency(code, value, is_sign=_is_sign(written))
    elif not (pattern := _unit(written, value, language) or ""):
        return None
    noun = pattern.replace("{}", "").split()[0]
    is_millions = figure.is_whole and figure.whole.endswith("000000")
    if scale:
        number = _counted(figure, scale, before, language)
    else:
        is_counting = is_millions or (written == "%" and language.code != "de")
        number = figures.say(figure, language, "" if is_counting else noun, before)
        if figure == Figure("", "", fraction=(1, 2)) and language.code in ("es", "it", "pt"):
            number = figures.half(noun, language)
    if number and (scale or is_millions) and language.words.of:
        number += f" {language.words.of}"
    if not number:
        return None
    said = pattern.replace("{}", number)
    return regex.sub(r"\bde (?=[aeéo])", "d'", said) if language.code == "fr" else said


def _is_sign(written: str) -> bool:
    return not regex.fullmatch(r"\p{L}{3}|US\$", written)


def _with_cents(
    figure: Figure, code: str, written: str, before: str, language: Language
) -> str | None:
    units, cents = replace(figure, decimals=""), int(figure.decimals)
    large = _with_name(units, "", written, before, language)
    names = language.words.cents.get(code) or language.words.cents.get(
        "" if "$" in written else code
    )
    if not (cents and names):
        return None if cents else large
    small = Figure("" if units.value else figure.sign, str(cents))
    said = _counted(small, names[cents != 1], "", language)
    return f"{large} {language.words.with_cents} {said}" if units.value else said
