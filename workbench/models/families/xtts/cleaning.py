"""Text as XTTS saw it in training: in lower case, spelled out, and for some scripts romanised."""

import re
from collections.abc import Callable
from importlib import import_module

from num2words import num2words

from workbench.errors import WorkbenchError
from workbench.models.families.xtts.languages import LANGUAGES, SYMBOLS
from workbench.models.loading.tokenizer import SURROGATE
from workbench.text.chinese import spell_in_chinese

_CURRENCIES = {"£": "GBP", "$": "USD", "€": "EUR"}
_AMOUNT = "[0-9.,]*[0-9]"
_MONEY = re.compile(f"[£$€]{_AMOUNT}|{_AMOUNT}[£$€]")
_SERIAL = re.compile("[0-9]{16,}")  # read digit by digit, since as one number it would be too long
_CHINESE_MARK = re.compile(r"[!-/:-@\[-`{-~！-－／：-＠［-｀｛-､、-〃〈-】〔-〟〰〾〿–—‘’‛-‟…‧﹏·]")
_PACKAGES = {"ja": "cutlet unidic-lite", "ko": "ko-speech-tools", "zh": "pypinyin"}


class Cleaner:
    def __init__(self, code: str) -> None:
        self.code, self._language = code, LANGUAGES[code]
        self.tag, self.max_chars = "zh-cn" if code == "zh" else code, self._language.max_chars
        try:
            self.romanise = _romaniser(code)
        # MeCab raises RuntimeError if it has no dictionary.
        except (ImportError, RuntimeError) as error:
            raise WorkbenchError(
                f"XTTS reads {code!r} in Latin letters, which takes another package. "
                f"Install it with: pip install {_PACKAGES[code]}"
            ) from error

    def clean(self, text: str) -> str:
        text = SURROGATE.sub("", text).strip()
        text = (text.replace("İ", "i") if self.code == "tr" else text).lower()
        if self.code == "ja":
            return text
        text = text.replace('"', "")
        if self.code == "zh":
            text = _CHINESE_MARK.sub(",", spell_in_chinese(text))
        else:
            text = self._expand_numbers(text)
        for entry in filter(None, self._language.titles.split(",")):
            short, full = entry.split(" ", 1)
            end = "" if short.endswith(".") else r"\b"
            text = re.sub(rf"\b{re.escape(short)}{end}", full, text)
        readings = zip(SYMBOLS, self._language.symbols.split(","), strict=True)
        return " ".join(text.translate({ord(s): f" {word} " for s, word in readings}).split())

    def _expand_numbers(self, text: str) -> str:
        mark = "," if self.code in ("en", "ru") else "."
        text = re.sub(rf"\b\d{{1,3}}(?:[{mark}]\d{{3}})+\b", lambda m: m[0].replace(mark, ""), text)
        text = re.sub("(?<=[0-9]) €(?![0-9])", "€", text)  # a € on its own has no reading
        text = _MONEY.sub(self._money, _SERIAL.sub(lambda m: " ".join(m[0]), text))
        if self.code != "tr":
            text = re.sub("[0-9]+[.,][0-9]+", lambda m: self._number(m[0]), text)
        if ending := self._language.ordinal:
            text = re.sub(f"([0-9]+)(?:{ending})", lambda m: self._number(m[1], True), text)
        return re.sub("[0-9]+", lambda m: self._number(m[0]), text)

    def _number(self, digits: str, is_ordinal: bool = False) -> str:
        value = int(digits) if digits.isdecimal() else float(digits.replace(",", "."))
        try:
            return str(num2words(value, is_ordinal, self.code))
        except Exception as error:  # each num2words language raises its own kinds
            raise self._unreadable(digits) from error

    def _money(self, match: re.Match[str]) -> str:
        digits = match[0].strip("".join(_CURRENCIES))
        currency = _CURRENCIES[match[0].replace(digits, "")]
        try:
            amount = float(digits.replace(",", "."))
            words = str(num2words(amount, lang=self.code, to="currency", currency=currency))
        except Exception:  # num2words lacks the currency, so the sign is read separately
            return match[0]
        return words.rsplit(self._language.before_cents, 1)[0] if amount.is_integer() else words

    def _unreadable(self, digits: str) -> WorkbenchError:
        return WorkbenchError(
            f"XTTS cannot read the number {digits[:20]} in {self.code!r}. Write it in words."
        )


def _romaniser(code: str) -> Callable[[str], str]:
    if code == "ja":
        cutlet = import_module("cutlet").Cutlet()
        return lambda text: str(cutlet.romaji(text)).lower()
    if code == "ko":
        hangul_romanize = import_module("ko_speech_tools").hangul_romanize
        return lambda text: str(hangul_romanize(text))
    if code == "zh":
        pypinyin = import_module("pypinyin")
        style = {"style": pypinyin.Style.TONE3, "neutral_tone_with_five": True}
        return lambda text: "".join(choices[0] for choices in pypinyin.pinyin(text, **style))
    return str
