"""Units and currencies: their symbols, and their names after a number."""

from dataclasses import dataclass, replace
from decimal import Decimal

import regex

from workbench.text.other_languages import figures
from workbench.text.other_languages.cldr import Language, currency_codes
from workbench.text.other_languages.figures import Figure

# CLDR's names. Only these symbols are taken, since many of its others are words somewhere.
_UNITS = {
    symbol: key
    for entry in """% percent; ‰ permille; °C ºC °c celsius; °F ºF fahrenheit; °K °k kelvin;
    ° º angle-degree; km Km KM км किमी length-kilometer; m length-meter;
    cm см सेमी length-centimeter; mm мм मिमी length-millimeter; µm μm micrometer; nm nanometer;
    ft length-foot; yd length-yard; km² km2 square-kilometer; m² m2 qm mq square-meter;
    cm² cm2 square-centimeter; m³ m3 cubic-meter; cm³ cm3 cubic-centimeter;
    kg Kg KG кг किग्रा kilogram; g gr mass-gram; mg mass-milligram; µg μg microgram; t mass-tonne;
    lb lbs mass-pound; oz mass-ounce; l L volume-liter; ml mL milliliter; cl centiliter;
    dl dL deciliter; hl hectoliter; gal volume-gallon; qt volume-quart; yr duration-year;
    h hr hrs hs Std duration-hour; min Min duration-minute; s Sek seg sec duration-second;
    ms millisecond; km/h Km/h kmh kph speed-kilometer-per-hour; mph speed-mile-per-hour;
    m/s speed-meter-per-second; W power-watt; kW kilowatt; MW megawatt; GW gigawatt;
    kWh kwh energy-kilowatt-hour; V volt; mA milliampere; Ω electric-ohm; Hz frequency-hertz;
    kHz kilohertz; MHz megahertz; GHz gigahertz; kcal kilocalorie; kJ kilojoule; hPa hectopascal;
    mbar millibar; kB KB ko Ko kilobyte; MB Mo megabyte; GB Go gigabyte; TB To terabyte;
    kbit kilobit; Mbit Mb megabit; Gbit Gb gigabit; ha area-hectare""".split(";")
    for *symbols, key in [entry.split()]
    for symbol in symbols
}
_CENTS = ("ct", "Ct", "cts", "¢")
_FUEL = "100km"
WITH_PERIODS = ("Std", "Min", "Sek", "Fr", "kr", "Rs", "रु", "ptas")
# These codes are also words or acronyms. They are money only in capitals, and after a number.
_ALSO_WORDS = frozenset(
    """ALL AMD ANG BAM BOB BSD COP CUP CVE DOP ERN GEL GIP ILS KES LAK MAD MOP MUR NAD PEN PHP RON
    SAR SDG SEK SOS TOP TRY VES YER""".split()
)
_CAPITALS_ONLY = ("ARS", "CAD", "HUF", "NOK", "RUB")
_VOWEL = regex.compile("[aeiouéh]", regex.I)


@dataclass(frozen=True, slots=True)
class Measure:
    unit: str = ""  # CLDR's name
    currency: str = ""  # or its code
    written: str = ""
    per: str = ""  # a unit's symbol, or a word


def find_currency(text: str, language: Language, *, is_first: bool = False) -> Measure | None:
    code = text.upper()
    if is_first and code == "FR" and language.locale.territory != "CH":  # Friday, in German
        return None
    if text in language.currency_signs:
        return Measure(currency=language.currency_signs[text], written=text)
    if len(code) != 3 or code not in currency_codes() or code == "KGS":
        return None
    if (code in _ALSO_WORDS and is_first) or (
        text != code and (code in _ALSO_WORDS or code in _CAPITALS_ONLY)
    ):
        return None
    return Measure(currency=code, written=code)


def find(text: str, language: Language) -> Measure | None:
    if text in _UNITS:
        return Measure(_UNITS[text], written=text)
    if text in _CENTS and "EUR" in language.words.cents:
        return Measure(currency="EUR", written=text)
    top, slash, per = text.partition("/")
    if not (slash and per):
        return find_currency(text, language)
    measure = find(top, language) if top else Measure()
    is_known = per in (*_UNITS, _FUEL) or (per.isalpha() and len(per) > 2)
    return replace(measure, per=per) if measure and is_known else None


def say(
    figure: Figure, scale: str, measure: Measure, before: str, language: Language
) -> str | None:
    """`scale` is a word such as "million", or empty."""
    figure = replace(figure, mark=language.decimal_mark)
    if figure.whole:
        figure = replace(figure, whole=figure.whole.lstrip("0") or "0")
    has_cents = measure.currency and len(figure.decimals) == 2 and not scale
    has_cents = has_cents and measure.written not in _CENTS
    said = _with_cents(figure, measure, before, language) if has_cents else None
    said = said or _with_name(figure, scale, measure, before, language)
    if not (said and measure.per) or (measure.unit and measure.per in _UNITS):
        return said
    if measure.per == _FUEL:
        distance = language.unit(_UNITS["km"], Decimal(100)).format(language.spell(100))
        return language.per(said, distance)
    if measure.per in _UNITS:
        return language.per(said, _bare(language.unit(_UNITS[measure.per], Decimal(1))))
    return language.per(said, measure.per)


def _pattern(measure: Measure, value: Decimal, language: Language) -> str:
    """Its name, with {} for the number."""
    if measure.unit:
        return language.unit(measure.unit, value, _UNITS.get(measure.per))
    if not measure.currency:
        return "{}"
    if measure.written in _CENTS:
        return "{} " + language.words.cents[measure.currency][value != 1]
    names_a_country = regex.fullmatch(r"[A-Z]{3}|(?i:.*\p{L}{2}.*\$|\$..|A\$)", measure.written)
    return "{} " + language.currency(measure.currency, value, is_sign=not names_a_country)


def _bare(pattern: str) -> str:
    return pattern.replace("{}", "").strip()


def _noun_of(measure: Measure, pattern: str, language: Language) -> str:
    """What its number agrees with."""
    is_phrase = measure.unit in ("percent", "permille") and not language.words.is_percent_a_noun
    return "" if is_phrase else _bare(pattern).partition(" ")[0]


def _with_name(
    figure: Figure, scale: str, measure: Measure, before: str, language: Language
) -> str | None:
    words = language.words
    if figure.whole and figure.fraction and words.and_a_half and measure.unit and not scale:
        return _with_part_last(figure, figure.fraction, measure, language)
    is_part = figure.fraction and not (figure.whole or scale)
    value = Decimal(1_000_000) if scale else figure.value
    pattern = _pattern(measure, Decimal(1) if is_part and words.of else value, language)
    noun = _noun_of(measure, pattern, language)
    if scale:
        number = _counted(figure, scale, before, language)
        takes_of = language.scales.get(scale.split()[-1].lower(), 0) >= 10**6
    else:
        is_millions = figure.is_whole and figure.whole.endswith("000000")
        number = figures.say(figure, language, "" if is_millions else noun, before)
        takes_of = is_millions or bool(is_part and figure.fraction != (1, 2))
    if not number:
        return None
    if not (takes_of and noun and words.of):
        return pattern.replace("{}", number)
    link = words.elided_of if words.elided_of and _VOWEL.match(noun) else f"{words.of} "
    return f"{number} {link}{_bare(pattern)}"


def _with_part_last(
    figure: Figure, fraction: tuple[int, int], measure: Measure, language: Language
) -> str | None:
    """As in "a mile and a half per hour"."""
    units = replace(figure, fraction=None)
    said = _with_name(units, "", measure, "", language)
    top = regex.sub("^speed-(.*)-per-.*", r"length-\1", measure.unit)
    name = _bare(language.unit(top, units.value))
    part = figures.last_part(fraction, name.split()[0], language)
    if not (said and part):
        return None
    start, _, end = said.partition(name)
    return f"{start}{name} {part}{end}" if name in said else f"{said} {part}"


def _counted(figure: Figure, noun: str, before: str, language: Language) -> str | None:
    number = figures.say(figure, language, noun.split()[0], before)
    return number and f"{number} {noun}"


def _with_cents(figure: Figure, measure: Measure, before: str, language: Language) -> str | None:
    units, cents = replace(figure, decimals=""), int(figure.decimals)
    large = _with_name(units, "", measure, before, language)
    is_dollar = "$" in measure.written or measure.currency in ("USD", "MXN")
    names = language.words.cents.get(measure.currency)
    names = names or (language.words.cents.get("") if is_dollar else None)
    if not (cents and names):
        return None if cents else large
    small = Figure("" if units.value else figure.sign, str(cents))
    said = _counted(small, names[cents != 1], "", language)
    return f"{large} {language.words.with_cents} {said}" if units.value else said


def find_noun(measure: Measure, language: Language) -> str:
    """For the first number of a range, which stands apart from it."""
    return _noun_of(measure, _pattern(measure, Decimal(1), language), language)
