"""A language's words for numbers, months, units and currencies, from Unicode's CLDR."""

from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache

import regex
from babel import Locale, UnknownLocaleError, numbers, units
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import NoRuleForNumberError

from workbench.text.other_languages.words import WORDS
from workbench.text.segments import primary_language

_OWN_NUMBERS = ("de_CH", "fr_BE", "fr_CH", "pt_PT")
_FIGURE = regex.compile(r"\d(?:[\d.,'’\s]*\d)?")
_SAME_NAME = {"USD": "CAD", "GBP": "EGP"}  # the word that both have is the sign's name


class Language:
    def __init__(self, code: str) -> None:
        self.code, self.words = primary_language(code), WORDS[primary_language(code)]
        try:
            self.locale = Locale.parse(code.replace("-", "_"))
        except (ValueError, UnknownLocaleError):  # a voice's own variant
            self.locale = Locale(self.code)
        own = str(self.locale)
        self._rules = RbnfEngine.for_language(own if own in _OWN_NUMBERS else self.code)
        self.decimal_mark: str = numbers.get_decimal_symbol(self.locale)
        self.minus = self.spell(-2).removesuffix(self.spell(2)).strip()
        self.conjunction: str = self.locale.list_patterns["standard"]["2"].format("", "").strip()

    def spell(self, number: int, *forms: str) -> str:
        """In the first of CLDR's forms that the language has, or else as in counting."""
        for form in forms:
            with suppress(NoRuleForNumberError):
                return self._in_form(number, form)
        return self._in_form(number, "numbering")

    def _in_form(self, number: int, form: str) -> str:
        said = self._rules.format_number(number, ruleset_names=[f"spellout-{form}"]).text
        # CLDR leaves the plural off Catalan hundreds that another number follows.
        return said.replace("-cent ", "-cents ") if self.code == "ca" else said

    def unit(self, key: str, value: Decimal, per: str | None = None) -> str:
        """Its name, with {} for the number."""
        if per:
            said = units.format_compound_unit(value, key, 1, per, "long", locale=self.locale)
        else:
            said = units.format_unit(value, key, "long", locale=self.locale)
        pattern, has_figure = _FIGURE.subn(" {} ", said or "", count=1)
        return " ".join(pattern.split()) if has_figure else f"{{}} {pattern}"

    def currency(self, code: str, value: Decimal, is_sign: bool) -> str:
        name: str = numbers.get_currency_name(code, value, self.locale)
        if is_sign and self.words.of:  # the noun comes first, and the sign names no country
            return name.split()[0]
        if is_sign and code in _SAME_NAME:
            other = numbers.get_currency_name(_SAME_NAME[code], value, self.locale).lower()
            return next((w for w in regex.split("[- ]", name) if w.lower() in other), name)
        return name

    @cached_property
    def currency_signs(self) -> dict[str, str]:
        """Where a country's own money has the sign $, that is what it means there."""
        signs = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "R$": "BRL"}
        signs |= {"US$": "USD", "₽": "RUB", "₩": "KRW", "₺": "TRY", "₴": "UAH", "zł": "PLN"}
        signs |= {"₡": "CRC", "₲": "PYG", "₫": "VND", "₪": "ILS", "₱": "PHP"}
        for code in numbers.get_territory_currencies(self.locale.territory or "")[:1]:
            signs[numbers.get_currency_symbol(code, self.locale)] = code
        return signs

    @cached_property
    def months(self) -> dict[str, int]:
        """By each name and abbreviation, in lower case with no period."""
        forms = [
            widths[w] for widths in self.locale.months.values() for w in ("abbreviated", "wide")
        ]
        return {name.lower().rstrip("."): month for form in forms for month, name in form.items()}

    def day(self, number: int) -> str:
        is_ordinal = number == 1 and self.words.has_ordinal_first
        return self.spell(1, "ordinal-masculine") if is_ordinal else self.spell(number)

    def month(self, number: int) -> str:
        return str(self.locale.months["format"]["wide"][number])

    @cached_property
    def scales(self) -> frozenset[str]:
        """The words for a million and more."""
        formats = self.locale.compact_decimal_formats["long"].values()
        patterns = (p.pattern for each in formats for size, p in each.items() if len(size) > 5)
        return frozenset(pattern.split()[-1].lower() for pattern in patterns) - {"0"}


@lru_cache(maxsize=64)
def find_language(code: str) -> Language | None:
    return Language(code) if primary_language(code) in WORDS else None
