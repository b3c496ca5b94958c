"""A language's words for numbers, months, units and currencies, from Unicode's CLDR."""

from contextlib import suppress
from decimal import Decimal
from functools import cache, cached_property, lru_cache

import regex
from babel import Locale, UnknownLocaleError, numbers, units
from babel.core import get_global
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import NoRuleForNumberError

from workbench.text.other_languages.cues import CUES, Cues
from workbench.text.other_languages.words import WORDS
from workbench.text.segments import primary_language

_OWN_NUMBERS = ("de_CH", "fr_BE", "fr_CH", "pt_PT")
_FIGURE = regex.compile(r"\d(?:[\d.,'’\s]*\d)?")
_SAME_NAME = {"USD": "CAD", "GBP": "EGP", "SEK": "DKK"}  # the word in both names is the sign's
# Beside those that CLDR has for every language.
_SIGNS = {"$": "USD", "¥": "JPY", "₽": "RUB", "₺": "TRY", "₴": "UAH", "zł": "PLN", "₡": "CRC"}
_SIGNS |= {"₲": "PYG", "₦": "NGN", "฿": "THB", "৳": "BDT", "Mex$": "MXN"}
_SIGNS |= dict.fromkeys(("U$S", "$US"), "USD")
_SIGNS |= dict.fromkeys(("Rs", "rs", "₨", "रु"), "INR") | dict.fromkeys(("₧", "ptas"), "ESP")
_SIGNS |= dict.fromkeys(("Fr", "fr"), "CHF") | {"kr": "SEK", "DM": "DEM"}


class Language:
    def __init__(self, code: str) -> None:
        self.code, self.words = primary_language(code), WORDS[primary_language(code)]
        self.cues = CUES.get(self.code, Cues())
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
        for start, pattern, mended in self.words.corrections:
            if form.startswith(start):
                said = regex.sub(pattern, mended, said)
        return said

    def year(self, number: int) -> str:
        if not (self.words.has_years_in_hundreds and 1100 <= number < 2000):
            return self.spell(number, "numbering-year")
        hundreds, rest = divmod(number, 100)
        hundred = self.spell(200).removeprefix(self.spell(2))
        space = " " if hundred.startswith(" ") else ""
        return self.spell(hundreds) + hundred + (space + self.spell(rest) if rest else "")

    def unit(self, key: str, value: Decimal, per: str | None = None) -> str:
        """Its name, with {} for the number."""
        if per:
            said = units.format_compound_unit(value, key, 1, per, "long", locale=self.locale)
        else:
            said = units.format_unit(value, key, "long", locale=self.locale)
        pattern, has_figure = _FIGURE.subn(" {} ", said or "", count=1)
        return " ".join(pattern.split()) if has_figure else f"{{}} {pattern}"

    def per(self, top: str, bottom: str) -> str:
        return units.format_compound_unit(top, None, bottom, None, "long", locale=self.locale) or ""

    def currency(self, code: str, value: Decimal, is_sign: bool) -> str:
        """A sign names no country."""
        name: str = numbers.get_currency_name(code, value, self.locale)
        words, noun = regex.split(r"[-\s]", name), self.words.currency_noun
        if is_sign and code in _SAME_NAME and noun != 0:
            other = numbers.get_currency_name(_SAME_NAME[code], value, self.locale).lower()
            return next((word for word in words if word.lower() in other), name)
        return words[noun] if is_sign and noun is not None else name

    @cached_property
    def currency_signs(self) -> dict[str, str]:
        """Where a country's own money has the sign $, that is what it means there."""
        signs = {sign: code for code, sign in Locale("root").currency_symbols.items()} | _SIGNS
        for code in numbers.get_territory_currencies(self.locale.territory or "")[:1]:
            signs[numbers.get_currency_symbol(code, self.locale).rstrip(".")] = code
        return {sign.lower(): code for sign, code in signs.items() if "$" in sign} | signs

    @cached_property
    def currency_nouns(self) -> dict[str, str]:
        """The codes of the common ones that a text may write out, by their names in lower case."""
        codes, values = ("USD", "MXN", "BRL", "EUR", "CHF"), (Decimal(1), Decimal(2))
        return {self.currency(c, v, is_sign=True).lower(): c for c in codes for v in values}

    @cached_property
    def months(self) -> dict[str, int]:
        """By each name and abbreviation, in lower case with no period."""
        forms = [
            widths[w] for widths in self.locale.months.values() for w in ("abbreviated", "wide")
        ]
        return {name.lower().rstrip("."): month for form in forms for month, name in form.items()}

    @cached_property
    def weekdays(self) -> dict[str, str]:
        """By CLDR's abbreviation and by one with a letter more, in lower case with no period."""
        names, days = self.locale.days["format"], {}
        for day, name in names["wide"].items():
            short = names["abbreviated"][day].lower().rstrip(".")
            days[short] = days[name.lower()[: max(len(short) + 1, 3)]] = name
        return days

    def starts_a_sentence(self, word: str) -> bool:
        """Whether it is a common first word, and so no noun or name."""
        return word[:1].isupper() and word in self.cues.starters

    def day(self, number: int) -> str:
        is_ordinal = number == 1 and self.words.has_ordinal_first
        return self.spell(number, "ordinal-masculine" if is_ordinal else self.words.day_form)

    def month(self, number: int) -> str:
        return str(self.locale.months["format"]["wide"][number])

    def scale(self, size: int, value: Decimal) -> str:
        """The word for a thousand, a million and so on, after this value."""
        forms = self.locale.compact_decimal_formats["long"]
        form = forms.get(self.locale.plural_form(value), {}) if size > 1000 or value >= 2 else {}
        return _scale_word(form.get(str(size), forms["other"][str(size)]).pattern)

    @cached_property
    def scales(self) -> dict[str, int]:
        """The size of each word for a thousand and more."""
        formats = self.locale.compact_decimal_formats["long"].values()
        sizes = [(int(size), p.pattern) for each in formats for size, p in each.items()]
        words = ((_scale_word(pattern).lower(), size) for size, pattern in sorted(sizes)[::-1])
        return {word: size for word, size in words if word}

    @cached_property
    def short_scales(self) -> dict[str, int]:
        """The same for abbreviations, in lower case if they have over two letters."""
        patterns = self.locale.compact_decimal_formats["short"]["other"]
        sizes = {"k": 10**3, "K": 10**3, "M": 10**6}
        for size in (10**9, 10**6, 10**3):
            if word := _scale_word(patterns[str(size)].pattern).rstrip("."):
                sizes[word.lower() if len(word) > 2 else word] = size
        return sizes | self.words.short_scales


def _scale_word(pattern: str) -> str:
    return " ".join(regex.sub("[0']", "", pattern).split())


@cache
def currency_codes() -> frozenset[str]:
    """Of the money that is in use in some country."""
    countries = get_global("territory_currencies")
    return frozenset(code for each in countries for code in numbers.get_territory_currencies(each))


@lru_cache(maxsize=64)
def find_language(code: str) -> Language | None:
    return Language(code) if primary_language(code) in WORDS else None
