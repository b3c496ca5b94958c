"""Amounts of money."""

import re
from typing import NamedTuple

from workbench.text.english.numbers import DECIMAL, SCALES, cardinal, is_number, quantity
from workbench.text.english.units import is_adjective, per
from workbench.text.tokens import Context, SpokenForm


class _Currency(NamedTuple):
    one: str
    many: str
    cent: str = ""
    cents: str = ""


def _dollar(country: str = "") -> _Currency:
    return _Currency(f"{country} dollar", f"{country} dollars", "cent", "cents")


_CURRENCIES = {
    sign: currency
    for signs, currency in {
        "$": _dollar(),
        "US$ USD": _dollar("U S"),
        "C$ CA$ CAD": _dollar("Canadian"),
        "A$ AU$ AUD": _dollar("Australian"),
        "NZ$ NZD": _dollar("New Zealand"),
        "HK$ HKD": _dollar("Hong Kong"),
        "€ EUR": _Currency("euro", "euros", "cent", "cents"),
        "£ GBP": _Currency("pound", "pounds", "penny", "pence"),
        "¥ JPY": _Currency("yen", "yen"),
        "CNY RMB": _Currency("yuan", "yuan"),
        "₹ INR": _Currency("rupee", "rupees", "paisa", "paise"),
        "₩ KRW": _Currency("won", "won"),
        "₽": _Currency("ruble", "rubles", "kopek", "kopeks"),
        "R$ BRL": _Currency("real", "reais", "centavo", "centavos"),
        "₺": _Currency("lira", "lira"),
        "₪": _Currency("shekel", "shekels"),
        "₱": _Currency("peso", "pesos", "centavo", "centavos"),
        "₴": _Currency("hryvnia", "hryvnias"),
        "₦": _Currency("naira", "naira"),
        "₫": _Currency("dong", "dong"),
        "฿": _Currency("baht", "baht"),
        "CHF": _Currency("Swiss franc", "Swiss francs"),
        "₿ BTC": _Currency("bitcoin", "bitcoin"),
        "¢": _Currency("cent", "cents"),
    }.items()
    for sign in signs.split()
}
_SHORT_SCALES = {"k": "thousand", "m": "million", "mn": "million", "mm": "million"}
_SHORT_SCALES |= {"b": "billion", "bn": "billion", "t": "trillion", "tn": "trillion"}
_SIGN = "|".join(map(re.escape, sorted(_CURRENCIES, key=len, reverse=True)))
_SCALE = f"(?i:{'|'.join([*SCALES, *sorted(_SHORT_SCALES, key=len, reverse=True)])})"
_FIGURE = rf"(?:[0-9]+,[0-9]{{2}}(?![0-9,])|{DECIMAL})"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+~–])?(?P<before>{_SIGN})?(?P<minus>-)?(?P<low>{_FIGURE})(?P<low_scale>{_SCALE})?"
    rf"(?:[-–](?:{_SIGN})?(?P<high>{_FIGURE})(?P<high_scale>{_SCALE})?)?"
    rf"(?P<after>{_SIGN})?(?P<plus>\+)?(?:/(?P<per>[A-Za-z]+))?"
)
_SIGN_WORDS = {"-": "minus", "–": "minus", "+": "plus", "~": "about"}


def read_amount(context: Context) -> SpokenForm | None:
    match = _AMOUNT.fullmatch(context.core)
    if match is None:
        return None
    sign, count, scale = match["before"] or match["after"], 1, ""
    before = context.before()
    follows_a_sign = before.core in _CURRENCIES and not before.trail
    if not sign and follows_a_sign and not is_number(context.before(2).core):
        sign = before.core
    if not sign and context.after().core not in _CURRENCIES:
        return None
    if (word := context.after().low) in (*SCALES, "bn", "mn", "tn", "b"):
        scale, count = word, 2
    if context.after(count).core in _CURRENCIES and not match["after"]:
        sign, count = context.after(count).core, count + 1
    elif context.after(count).low == _CURRENCIES[sign].many.split()[-1]:  # "$5 dollars"
        count += 1

    currency = _CURRENCIES[sign]
    if is_adjective(context, count):
        currency = currency._replace(many=currency.one, cents=currency.cent)
    last = "high" if match["high"] else "low"
    words = [_SIGN_WORDS.get(match["sign"] or match["minus"], "")]
    if match["high"]:
        link = "and" if before.low == "between" else "to"
        low, low_scale = _plain(match["low"]), _scale(match["low_scale"])
        has_cents = low[-3:-2] == "." and not (low_scale or match["high_scale"] or scale)
        words += [_say_sum(low, "", currency) if has_cents else quantity(low), low_scale, link]
    words.append(_say_sum(_plain(match[last]), _scale(match[f"{last}_scale"] or scale), currency))
    words += ["plus" if match["plus"] else "", per(match["per"]) if match["per"] else ""]
    return SpokenForm(" ".join(words), count)


def read_currency(context: Context) -> SpokenForm | str | None:
    """A currency sign or code that stands alone. Before an amount, `read_amount` speaks it."""
    currency = _CURRENCIES.get(context.core)
    if currency is None:
        return None
    if not is_number(context.before().core) and _AMOUNT.fullmatch(context.after().core):
        return SpokenForm("")
    is_amount = context.before().low in SCALES or is_number(context.before().core)
    return currency.many if is_amount or not context.core.isalpha() else None


def _plain(figure: str) -> str:
    return re.sub(r"^([0-9]+),([0-9]{2})$", r"\1.\2", figure)


def _scale(text: str | None) -> str:
    return _SHORT_SCALES.get((text or "").lower(), (text or "").lower())


def _say_sum(figure: str, scale: str, currency: _Currency) -> str:
    whole, _, part = figure.partition(".")
    if scale or (part and (len(part) > 2 or not currency.cent)):
        return f"{quantity(figure)} {scale} {currency.many}"
    units, cents = int(whole.replace(",", "") or 0), int(part.ljust(2, "0"))
    large = f"{cardinal(units)} {currency.one if units == 1 else currency.many}"
    small = f"{cardinal(cents)} {currency.cent if cents == 1 else currency.cents}"
    return large if not cents else f"{large} and {small}" if units else small
