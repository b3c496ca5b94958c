"""Units of measure, joined to a number or after it."""

import re

from workbench.text.english.numbers import (
    QUANTITY,
    SCALES,
    VULGAR,
    cardinal,
    is_number,
    is_one,
    quantity,
)
from workbench.text.english.periods import abbreviation, before_any_capital
from workbench.text.tokens import Context, SpokenForm

# An `s` in brackets is where the plural goes. A bar separates an irregular singular and plural.
_ENTRIES = """
    km Km KM: kilometer(s); m: meter(s); cm: centimeter(s); mm: millimeter(s);
    μm: micrometer(s); nm: nanometer(s);
    mi: mile(s); yd yds: yard(s); ft ′: foot|feet; in ″: inch|inches;
    kg kgs Kg KG: kilogram(s); g: gram(s); mg: milligram(s); μg mcg: microgram(s);
    lb lbs: pound(s);
    oz: ounce(s); l L: liter(s); ml mL: milliliter(s); dL dl: deciliter(s); gal: gallon(s);
    qt: quart(s); tsp: teaspoon(s); tbsp Tbsp: tablespoon(s); ha: hectare(s);
    s sec secs: second(s); ms: millisecond(s); μs: microsecond(s); ns: nanosecond(s);
    min mins: minute(s); h hr hrs: hour(s); wk wks: week(s); mo: month(s); yr yrs: year(s);
    mph: mile(s) per hour; kph kmh: kilometer(s) per hour; mpg: mile(s) per gallon;
    rpm: revolution(s) per minute; bpm: beat(s) per minute; fps: frame(s) per second;
    ° º: degree(s); °C ºC: degree(s) Celsius; °F ºF: degree(s) Fahrenheit; °N: degree(s) north;
    °S: degree(s) south; °E: degree(s) east; °W: degree(s) west; %: percent; ‰: per mille;
    Hz: hertz; kHz: kilohertz; MHz: megahertz; GHz: gigahertz; dB: decibel(s); px: pixel(s);
    KB kB kb: kilobyte(s); MB: megabyte(s); GB gb: gigabyte(s); TB: terabyte(s); PB: petabyte(s);
    KiB: kibibyte(s); MiB: mebibyte(s); GiB: gibibyte(s); Mb: megabit(s); Gb: gigabit(s);
    kbps Kbps: kilobit(s) per second; Mbps mbps: megabit(s) per second;
    Gbps gbps: gigabit(s) per second; cc: C C;
    W: watt(s); kW: kilowatt(s); MW: megawatt(s); GW: gigawatt(s); Wh: watt hour(s);
    kWh: kilowatt hour(s); MWh: megawatt hour(s); V: volt(s); kV: kilovolt(s); mV: millivolt(s);
    mA: milliamp(s); mAh: milliamp hour(s); Ω: ohm(s); kΩ: kilohm(s); hp: horsepower;
    kJ: kilojoule(s); cal: calorie(s); kcal: kilocalorie(s); Pa: pascal(s); kPa: kilopascal(s);
    hPa: hectopascal(s); psi: pound(s) per square inch; ppm: part(s) per million;
    mmHg: millimeter(s) of mercury; mol: mole(s); mmol: millimole(s)
"""


def _forms(name: str) -> tuple[str, str]:
    one, _, many = name.partition("|")
    return one.replace("(s)", ""), (many or one).replace("(s)", "s")


_UNITS = {
    short: _forms(entry.partition(":")[2].strip())
    for entry in _ENTRIES.split(";")
    for short in entry.partition(":")[0].split()
}
_TAKE_PERIODS = frozenset(
    "ft in lb lbs oz mi yd gal qt tsp tbsp sec min mins hr hrs yr yrs".split()
)
_JOINED_ONLY = {"k": "thousand", "M": "million", "bn": "billion", "x": "times", "×": "times"}
_JOINED_ONLY |= {"+": "plus", "%+": "percent plus"}
_PER_ONLY = {"d": "day", "y": "year"}
_POWERS = {"²": "square", "2": "square", "^2": "square", "³": "cubic", "3": "cubic", "^3": "cubic"}
_MODIFIERS = {"sq": "square", "cu": "cubic", "fl": "fluid"}
_POWER = re.compile(r"([kcm]?m|ft|in|mi|yd|s)([²³]|\^?[23])")
_MEASURE = re.compile(rf"(?:({QUANTITY})(\D*?)[-–])?({QUANTITY})(-?)([^-0-9.,].*)")
_PART = re.compile(rf"[{VULGAR}]|[1-7]/[2348]")
_NOT_PLURALS = frozenset("was is has as his its this thus does marks census series perhaps".split())
_PLURALS = frozenset("people men women children feet times".split()) | set(SCALES)
_DURATION = re.compile("([0-9]+)(h|m)([0-9]+)(m|s)")
_HEIGHT = re.compile(r"([0-9]{1,2})['′]([0-9]{1,2})[″\"]?")


def unit_name(text: str, singular: bool) -> str | None:
    top, slash, bottom = text.partition("/")
    form = 0 if singular else 1
    if slash:
        name = unit_name(top, singular) if top else ""
        is_known = all(part.isalpha() or _POWER.fullmatch(part) for part in bottom.split("/"))
        return f"{name} {per(bottom)}" if name is not None and is_known else None
    if match := _POWER.fullmatch(text):
        name, power = _UNITS[match[1]][form], _POWERS[match[2]]
        return f"{name} squared" if match[1] == "s" else f"{power} {name}"
    return _UNITS[text][form] if text in _UNITS else None


def per(text: str) -> str:
    parts = filter(None, text.split("/"))
    names = (unit_name(part, singular=True) or _PER_ONLY.get(part, part) for part in parts)
    return " ".join(f"per {name}" for name in names)


def is_unit(text: str) -> bool:
    return text != "in" and unit_name(text, singular=False) is not None


def is_counted(context: Context) -> bool:
    after = context.after().core
    is_plural = bool(re.fullmatch("[a-z]+[^su']s", after)) and after not in _NOT_PLURALS
    return is_plural or after in _PLURALS or is_unit(after)


def is_adjective(context: Context, count: int = 1, distance: int = 1) -> bool:
    """As in "a five mile walk". The article is `distance` back, and the phrase `count` long."""
    has_article = context.before(distance).low in ("a", "an")
    return has_article and context.after(count).core.isalpha()


def read_unit(context: Context) -> SpokenForm | str | None:
    """A unit that is a token of its own, after its number."""
    core, before = context.core, context.before()
    distance = 2 if before.core in _MODIFIERS or before.low in SCALES else 1
    number = context.before(distance)
    if before.core.endswith("°") and core in ("C", "F"):
        return "Celsius" if core == "C" else "Fahrenheit"
    if before.core == "per" and len(core) > 1 and is_unit(core):
        return unit_name(core, singular=True)
    if not is_number(number.core) or number.trail:
        return None
    if core in _MODIFIERS:
        return abbreviation(context, _MODIFIERS[core], before_any_capital)
    is_inches = context.before(2).low in ("ft", "feet", "foot") and core == "in"
    if core == "in" and not (
        is_inches or (context.has_period and context.beyond().core[:1].islower())
    ):
        return None
    if len(core) == 1 and core.isupper() and context.has_period and context.beyond().is_capitalised:
        return None if core == "W" else unit_name(core, is_one(number.core))  # "12 W. Main"
    if unit_name(core, singular=False) is None:
        return None
    if distance == 1 and _PART.fullmatch(number.core) and not is_number(context.before(2).core):
        return _with_period(context, core, _part_of(core))
    singular = (is_one(number.core) and distance == 1) or is_adjective(context, 1, distance + 1)
    return _with_period(context, core, unit_name(core, singular) or "")


def read_duration(context: Context) -> str | None:
    """A duration such as 1h30m, in which `m` is minutes and not meters."""
    names = {"h": "h", "m": "min", "s": "s"}
    if match := _DURATION.fullmatch(context.core):
        parts = [match.groups()[:2], match.groups()[2:]]
    elif (match := re.fullmatch("([0-9]+)(m)", context.core)) and (
        re.fullmatch("[0-9]+h", context.before().core)
        or re.fullmatch("[0-9]+s", context.after().core)
    ):
        parts = [match.groups()]
    else:
        return None
    return " ".join(f"{cardinal(n)} {unit_name(names[unit], is_one(n))}" for n, unit in parts)


def read_measure(context: Context) -> SpokenForm | str | None:
    """A number or a range, with its unit joined to it."""
    if match := _HEIGHT.fullmatch(context.core):
        return SpokenForm(f"{cardinal(match[1])} foot {cardinal(match[2])}", takes_mark='"”')
    match = _MEASURE.fullmatch(context.core)
    if match is None:
        return None
    low, low_unit, high, hyphen, unit = match.groups()
    if unit == "x" and context.after().core in ("+", "-", "="):  # algebra
        return f"{quantity(high)} x"
    if unit in ("m", "B") and not (hyphen or low) and is_counted(context):
        return f"{quantity(high)} {'million' if unit == 'm' else 'billion'}"
    singular = bool(hyphen) or (is_one(high) and not low)
    name = _JOINED_ONLY.get(unit) or unit_name(unit, singular)
    if name is None or (hyphen and not is_unit(unit)) or low_unit not in (None, "", unit):
        return None
    if is_adjective(context):
        name = unit_name(unit, singular=True) or name
    start = f"{quantity(low)} to " if low else ""
    return _with_period(context, unit, f"{start}{quantity(high)} {name}")


def _part_of(unit: str) -> str:
    name = unit_name(unit, singular=True) or ""
    return f"of {'an' if re.match('[aeio]|hour', name) else 'a'} {name}"


def _with_period(context: Context, unit: str, spoken: str) -> SpokenForm | str:
    return abbreviation(context, spoken, before_any_capital) if unit in _TAKE_PERIODS else spoken
