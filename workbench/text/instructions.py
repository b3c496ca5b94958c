"""Instructions in square brackets: a pause, a voice, or a word's sounds in IPA."""

from collections.abc import Callable
from dataclasses import replace

import regex

from workbench.text.cursor import Cursor
from workbench.text.token_builder import TokenBuilder
from workbench.text.tokens import Override

MAX_PAUSE_S = 30.0
DEFAULT_PAUSE_S = 0.5
MAX_IPA_CHARS = MAX_VOICE_CHARS = 200

_PAUSE = regex.compile(
    r"\[ ?pause(?:[ :=]{1,3}(\d{0,9}\.?\d{1,9}) ?(ms|s|secs?|seconds?)?)? ?\]", regex.I
)
_BAD_PAUSE = regex.compile(r"\[(?= ?pause[ :=]{0,3}[-+]?\d)", regex.I)
_VOICE = regex.compile(
    rf"\[ ?voice(?: ?[:=]([^\[\]\p{{Cc}}\p{{Cs}}]{{0,{MAX_VOICE_CHARS}}}))? ?\](?=[^(])", regex.I
)

# Without one of these, /guide/ is a link's address and [[main page]] is a wiki's link.
_ONLY_IN_IPA = r"æðŋθ\u0250-\u02BB\u02BD-\u02FF\u1D00-\u1DBF"
_IS_IPA = regex.compile(f"[{_ONLY_IN_IPA}]")
# The capitals are how Kokoro's makers write diphthongs.
_SYMBOL = rf"[\p{{Ll}}\p{{M}}{_ONLY_IN_IPA}\u02BC\u01C0-\u01C3ⁿAIOQTWY ,;:'’()‿↗↘→↓-]"
_IPA = rf"(?:{_SYMBOL}|[.!?](?=\S| \])){{1,{MAX_IPA_CHARS}}}"
_LABEL_WORD = r"[^\s\[\]\p{Cc}\p{Cs}]{1,40}"
# No sentence ends inside it, so a link holds back at most six words, and no finished sentence.
_LABEL = rf"(?:(?:{_LABEL_WORD}(?<![.!?])|\p{{Lu}}\p{{L}}{{0,2}}\.)\s{{1,2}}){{0,5}}{_LABEL_WORD}"
_WORD_WITH_IPA = regex.compile(rf"\[(?P<word>{_LABEL})\]\(/(?P<ipa>{_IPA})/\)")
_IPA_ALONE = regex.compile(rf"\[\[/?(?P<ipa>{_IPA})/?\]\]")
# IPA that the patterns above refused would otherwise be dropped as a link's address.
LATE_IPA = regex.compile(
    rf"\]\(/[^/\[\]\n{_ONLY_IN_IPA}]{{0,200}}+[{_ONLY_IN_IPA}][^/\[\]\n]{{0,2000}}+/\)"
)
IPA_NOT_USED = (
    f"Some IPA was not used. Write it as [word](/wɜːd/), with at most 6 words and {MAX_IPA_CHARS} "
    "IPA symbols."
)
# After a word's own reading, a possessive belongs to it, and a hyphen starts another word.
SUFFIX = regex.compile(r"(['’]s)(?=\W)|-(?=\p{L})")
_EMPHASIS = "*_`"
_ENDING = regex.compile(r"(?:[,;:!?…]+|(?<=\p{Ll}{4})\.+)$")  # not the period of "Dr."


class Instructions:
    def __init__(self, cursor: Cursor, tokens: TokenBuilder, warn: Callable[[str], None]) -> None:
        self._cursor, self._tokens, self._warn = cursor, tokens, warn

    def read(self, is_in_code: bool) -> bool:
        """Act on an instruction at the cursor, if there is one."""
        cursor, tokens = self._cursor, self._tokens
        if pause := cursor.take(_PAUSE):
            is_ms = (pause[2] or "").lower() == "ms"
            self.pause(float(pause[1] or DEFAULT_PAUSE_S) / (1000 if is_ms else 1))
        elif cursor.take(_BAD_PAUSE):
            self._warn("A pause was read aloud. Write it as [pause 500ms] or [pause 1.5s].")
        elif is_in_code:
            return False
        elif voice := cursor.take(_VOICE):
            tokens.start_word()
            tokens.delivery = replace(tokens.delivery, voice=voice_name(voice[1] or ""))
        else:
            return self._read_ipa()
        return True

    def pause(self, seconds: float) -> None:
        if seconds > MAX_PAUSE_S:
            self._warn(f"A pause was cut to the longest that is allowed, {MAX_PAUSE_S:.0f} s.")
        self._tokens.add_break(min(seconds, MAX_PAUSE_S))

    def _read_ipa(self) -> bool:
        match = self._cursor.peek(_WORD_WITH_IPA) or self._cursor.peek(_IPA_ALONE)
        if not (match and _IS_IPA.search(match["ipa"])):
            return False
        group = "word" if match.re is _WORD_WITH_IPA else "ipa"
        words = (word.strip(_EMPHASIS) for word in match["word"].split()) if group == "word" else ()
        self.add_ipa(" ".join(filter(None, words)), match["ipa"], match, group)
        return True

    def add_ipa(self, words: str, ipa: str, match: regex.Match[str], group: str) -> None:
        """`words` may be empty. The punctuation that ends them, or else the IPA, is a mark."""
        ending = _ENDING.search(words) if words else regex.search("[,;!?.]+$", ipa.strip())
        marks = ending[0] if ending else ""
        ipa = " ".join(ipa.split()).rstrip(",;!?.") or ipa
        words = words.removesuffix(marks)
        self.add_override(Override(words, ipa=ipa), words or ipa, match, group, marks)

    def add_override(
        self, override: Override, shown: str, match: regex.Match[str], group: str, marks: str = ""
    ) -> None:
        """Move past the match. `shown` stands in subtitles for the match's `group`."""
        start, end = match.span(group) if match[group].strip() else match.span()
        suffix = self._cursor.peek(SUFFIX, match.end())
        self._cursor.at = (suffix or match).end()
        if possessive := (suffix and suffix[1]) or "":
            end = self._cursor.at
        override = replace(override, typed=shown + possessive, is_possessive=bool(possessive))
        self._tokens.add_override(override, start, end, marks)


def voice_name(typed: str) -> str | None:
    """None for the request's own voice."""
    name = " ".join(typed.split())[:MAX_VOICE_CHARS]
    return None if name.lower() in ("", "default") else name
