"""SSML, read a tag at a time, since an XML parser refuses the loose text that people write."""

import html
from collections.abc import Callable
from dataclasses import replace

import regex

from workbench.text import markup, say_as
from workbench.text.cursor import Cursor
from workbench.text.instructions import (
    DEFAULT_PAUSE_S,
    MAX_IPA_CHARS,
    SUFFIX,
    Instructions,
    voice_name,
)
from workbench.text.segments import Delivery
from workbench.text.token_builder import TokenBuilder
from workbench.text.tokens import Block, Override

MAX_DEPTH, MAX_CONTENT_CHARS = 32, 400
MIN_RATE, MAX_RATE = 0.25, 4.0
_RATES = {"x-slow": 0.6, "slow": 0.8, "medium": 1.0, "default": 1.0, "fast": 1.25, "x-fast": 1.6}
_STRENGTHS_S = {
    "none": 0.0,
    "x-weak": 0.1,
    "weak": 0.25,
    "medium": DEFAULT_PAUSE_S,
    "strong": 0.8,
    "x-strong": 1.2,
}
_USED_ATTRIBUTES = {
    "break": ("time", "strength"),
    "phoneme": ("ph", "alphabet"),
    "prosody": ("rate",),
    "say-as": ("interpret-as", "format"),
    "sub": ("alias",),
    "voice": ("name",),
}

_NUMBER = r"([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})"
_TIME = regex.compile(rf"\+?{_NUMBER} ?(ms|s)?")
_RATE = regex.compile(rf"([-+]?){_NUMBER} ?(%|x)?")
_PREFIX = r"(?:\w{1,20}:)?"
_TAG = regex.compile(
    rf"<(?P<closes>/?){_PREFIX}(?P<name>(?i:speak|p|s|{'|'.join(_USED_ATTRIBUTES)}))"
    rf"(?P<attributes>{markup.ATTRIBUTES})?\s{{0,40}}/?>"
)
_ATTRIBUTE = regex.compile(r"""([\w:-]+)\s*=\s*(?|"([^"]*)"|'([^']*)'|(\S+?)(?=\s|/?$))""")
_PROLOG = regex.compile(r"<(?i:\?xml|!doctype speak)[^<>]{0,400}>")
_STYLE_TAG = regex.compile(r"</?(?:b|i|u|em|strong|span|emphasis)(?: [^<>]{0,200})?>")
_CONTENT = {
    name: regex.compile(
        rf"(?P<text>(?:[^<]|{_STYLE_TAG.pattern}){{0,{MAX_CONTENT_CHARS}}})"
        rf"</{_PREFIX}(?i:{name})\s{{0,40}}>"
    )
    for name in ("phoneme", "say-as", "sub")
}
_NO_CONTENT = regex.compile("(?P<text>)")
_UNREADABLE = regex.compile(r"[\p{Cc}\p{Cs}\p{Co}\uFFFD]")


class Ssml:
    def __init__(
        self,
        cursor: Cursor,
        tokens: TokenBuilder,
        instructions: Instructions,
        warn: Callable[[str], None],
    ) -> None:
        self._cursor, self._tokens, self._instructions = cursor, tokens, instructions
        self._warn = warn
        self.in_document = False  # inside <speak>, where <s> is a sentence and any tag is a tag
        # What each open element replaced. Each has its own stack, so they may close in any order.
        self._outer: dict[str, list[Delivery]] = {"prosody": [], "voice": []}
        self._too_deep = {"prosody": 0, "voice": 0}

    def read(self) -> bool:
        """Act on an SSML tag at the cursor, if there is one. HTML's <p>, <s> and <sub> are not."""
        cursor = self._cursor
        if cursor.take(_PROLOG):
            return True
        if not (tag := cursor.peek(_TAG)):
            return False
        name, is_empty = tag["name"].lower(), tag[0].endswith("/>")
        found = _ATTRIBUTE.findall(tag["attributes"] or "")
        attributes = {key.lower(): _plain(value) for key, value in found}
        if name in ("p", "s", "sub") and not (self.in_document or "alias" in attributes):
            return False
        content = None
        if name in _CONTENT and not tag["closes"]:
            content = cursor.peek(_NO_CONTENT if is_empty else _CONTENT[name], tag.end())
            if content:  # wait here if need be, before anything has changed
                cursor.peek(SUFFIX, content.end())
        cursor.at = tag.end()
        for key in attributes:
            if name in _USED_ATTRIBUTES and key not in _USED_ATTRIBUTES[name]:
                self._warn(f"Ignored the attribute {key} of <{name}>.")
        if name in ("speak", "p", "s"):
            self._tokens.end_block(Block.PARAGRAPH if name == "p" else Block.SENTENCE)
            if name == "speak":
                self.close_all()
                self.in_document = not (tag["closes"] or is_empty)
        elif tag["closes"]:
            if name in self._outer:
                self._close(name)
        elif name == "break":
            self._instructions.pause(self._pause_s(attributes))
        elif name in _CONTENT:
            self._override(name, attributes, content)
        elif not is_empty:
            self._open(name, attributes)
        return True

    def ignore(self, name: str) -> None:
        self._warn(f"Ignored the tag <{name.lower()}>. Any text in it is read.")

    def read_aloud(self, name: str) -> None:
        self._warn(f"<{name.lower()}> is not a known tag, and was read as text.")

    def close_all(self) -> None:
        for name, outer in self._outer.items():
            if outer:
                self._warn(f"A <{name}> is not closed, and held to the end.")
                self._too_deep[name] = 0
                del outer[1:]
                self._close(name)

    def _bad_value(self, name: str, key: str, value: str, example: str) -> None:
        self._warn(f'Ignored {key}={value[:40]!r} of <{name}>. Write it as {key}="{example}".')

    def _pause_s(self, attributes: dict[str, str]) -> float:
        if time := _TIME.fullmatch(attributes.get("time", "").lower()):
            return float(time[1]) / (1000 if time[2] == "ms" else 1)
        if "time" in attributes:
            self._bad_value("break", "time", attributes["time"], "500ms")
        strength = attributes.get("strength", "medium").lower()
        if strength not in _STRENGTHS_S:
            self._bad_value("break", "strength", strength, "strong")
        return _STRENGTHS_S.get(strength, DEFAULT_PAUSE_S)

    def _open(self, name: str, attributes: dict[str, str]) -> None:
        tokens = self._tokens
        if len(self._outer[name]) == MAX_DEPTH:
            self._warn(f"Ignored a <{name}> inside {MAX_DEPTH} others.")
            self._too_deep[name] += 1
            return
        tokens.start_word()
        self._outer[name].append(tokens.delivery)
        if name == "prosody" and "rate" in attributes:
            tokens.delivery = replace(tokens.delivery, rate=self._rate(attributes["rate"].lower()))
        elif name == "voice" and "name" in attributes:
            tokens.delivery = replace(tokens.delivery, voice=voice_name(attributes["name"]))

    def _close(self, name: str) -> None:
        tokens = self._tokens
        if self._too_deep[name]:
            self._too_deep[name] -= 1
        elif not self._outer[name]:
            self._warn(f"Ignored a </{name}> that closes nothing.")
        else:
            tokens.complete_word()
            outer, inner = self._outer[name].pop(), tokens.delivery
            is_voice = name == "voice"
            tokens.delivery = (
                Delivery(outer.voice, inner.rate) if is_voice else Delivery(inner.voice, outer.rate)
            )

    def _rate(self, value: str) -> float:
        """A name is relative to the request's speed, and a number to the rate around it."""
        outer = self._tokens.delivery.rate
        if value in _RATES:
            return _RATES[value]
        if not (match := _RATE.fullmatch(value)):
            self._bad_value("prosody", "rate", value, "80%")
            return outer
        sign, number, unit = match.groups()
        amount = float(sign + number) / (100 if unit == "%" else 1)
        rate = round(outer * (1 + amount if sign else amount), 4)
        if not MIN_RATE <= rate <= MAX_RATE:
            self._warn(f"A rate was kept within its limits, {MIN_RATE:.0%} to {MAX_RATE:.0%}.")
        return min(max(rate, MIN_RATE), MAX_RATE)

    def _override(
        self, name: str, attributes: dict[str, str], content: regex.Match[str] | None
    ) -> None:
        """Give the element's text its reading, or leave it to be read as usual."""
        if content is None:
            self._warn(
                f"Ignored a <{name}>. It needs a closing tag, and at most {MAX_CONTENT_CHARS} "
                "characters of plain text before that."
            )
            return
        text = _plain(_STYLE_TAG.sub("", content["text"]))
        kind, alias = attributes.get("interpret-as", "").lower(), attributes.get("alias")
        alphabet = attributes.get("alphabet", "ipa").lower()
        ipa = attributes.get("ph", "").strip("/[] ")
        if name == "phoneme" and alphabet != "ipa":
            self._bad_value(name, "alphabet", alphabet, "ipa")
        elif name == "phoneme" and not 0 < len(ipa) <= MAX_IPA_CHARS:
            self._warn(f"Ignored a <phoneme>. It needs ph, of 1 to {MAX_IPA_CHARS} IPA symbols.")
        elif name == "say-as" and kind not in say_as.KINDS:
            self._bad_value(name, "interpret-as", kind, "characters")
        elif name == "sub" and (alias is None or len(alias) > MAX_CONTENT_CHARS):
            self._warn(
                f"Ignored a <sub>. It needs alias, of at most {MAX_CONTENT_CHARS} characters."
            )
        else:
            if "<emphasis" in content["text"]:
                self.ignore("emphasis")
            if name == "phoneme":
                self._instructions.add_ipa(text, ipa, content, "text")
            elif name == "sub" and (shown := text or alias):
                self._instructions.add_override(Override(alias or ""), shown, content, "text")
            elif text:
                override = Override(text, kind=kind, format=attributes.get("format", "").lower())
                self._instructions.add_override(override, text, content, "text")


def _plain(text: str) -> str:
    """Without entities, control characters and runs of spaces."""
    text = markup.ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return " ".join(_UNREADABLE.sub(" ", text).split())
