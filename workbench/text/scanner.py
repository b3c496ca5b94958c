"""The tokenizer: cuts streamed text into tokens and breaks, and takes the markup out.

It acts on a pattern only once no later character could change whether it matches. So patterns here
end in something definite, have no optional tail, and are bounded in length. A negative lookahead
is not definite: it holds at the end of the text so far.
"""

import html
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import regex

from workbench.text import latex, markup, unsaid
from workbench.text.list_labels import LETTERED, RomanLabels
from workbench.text.segments import Delivery
from workbench.text.tokens import OPENERS, SAYABLE, Block, Break, NeedMoreText, Token, make_token

MAX_WORD_CHARS = 100
MAX_PAUSE_S = 30.0
_DEFAULT_PAUSE_S = 0.5
_MAX_TITLE_WORDS = 8

_LETTERS = regex.compile(r"[\p{L}\p{N}\p{M}--[\uFE00-\uFE0F\u20E3ℹ⁰¹²³⁴-⁹]]+", regex.V1)
_SPACES = regex.compile(rf"[[\s\p{{Cc}}\p{{Cs}}]--[{markup.LINE_ENDS}\x1b]]+", regex.V1)
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Co}\uFFFC\uFFFD\x1b]")
_NEWLINE = regex.compile(markup.NEWLINE)
_PAUSE = regex.compile(
    r"\[ ?pause(?:[ :=]{1,3}(\d{0,9}\.?\d{1,9}) ?(ms|s|secs?|seconds?)?)? ?\]", regex.I
)
_BAD_PAUSE = regex.compile(r"\[(?= ?pause[ :=]{0,3}[-+]?\d)", regex.I)
_VOICE = regex.compile(r"\[ ?voice(?: ?[:=]([^\[\]\p{Cc}\p{Cs}]{0,200}))? ?\](?=[^(])", regex.I)
_GLUED_LETTER = regex.compile(r"[,;]\p{L}")
_GLUED_DASH = regex.compile(r"(?:—|…|--|\.\.\.)(?=[\p{L}\p{N}\"“])")
_MINOR_WORDS = frozenset("a an and at by for in of on or the to with".split())


class Scanner:
    def __init__(
        self,
        reads_markup: bool,
        skips_code: bool,
        warn: Callable[[str], None],
    ) -> None:
        self._reads_markup, self._skips_code, self._warn = reads_markup, skips_code, warn
        self._text, self._at = "\n", 1  # one character is kept behind, for patterns to look at
        self._offset = -1  # of `_text`, in the whole text
        self._is_last = False
        self._found: list[Token | Break] = []

        self._word, self._word_start, self._word_end = "", 0, 0
        self._formula = ("", "")  # the one in this word, with its marks and without them
        self._delivery = self._latest_delivery = Delivery()  # as asked for, and as last given out
        self._is_cell_start = False
        self._last_word = ""  # since the last break
        self._title_words = 0  # in this block so far; too many if it does not look like a title
        self._in_quote = False
        self._line: Literal["start", "plain", "item", "whole"] = "start"
        self._is_heading = False  # this line's `#` has been read, and nothing after it
        self._may_break = False  # a capital at the start of this line would begin a new block
        self._in_fence = self._in_code = self._in_emphasis = False
        self._roman_labels = RomanLabels()
        self._hidden_until: regex.Pattern[str] | None = None

    def feed(self, text: str, last: bool) -> list[Token | Break]:
        self._offset += self._at - 1
        self._text, self._at = self._text[self._at - 1 :] + text + ("\n" if last else ""), 1
        self._is_last = last
        with suppress(NeedMoreText):
            while self._at < len(self._text):
                self._step()
        if last:
            if self._hidden_until:
                self._warn(unsaid.NOT_CLOSED)
            self._break()
        found, self._found = self._found, []
        return found

    def flush(self) -> list[Token | Break]:
        """Settle the text so far, as if it ended here. A block that is skipped stays open."""
        text = self._text
        self._text, self._is_last = text + "\n", True
        while self._at < len(text) and not self._hidden_until:
            self._step()
        self._text, self._at = text, min(self._at, len(text))
        self._end_word()
        return [*self.feed("", last=False), Break()]

    def _take(self, pattern: regex.Pattern[str]) -> regex.Match[str] | None:
        end = self._at + markup.MAX_MARKUP_CHARS
        may_go_on = not self._is_last and len(self._text) <= end
        match = pattern.match(self._text, self._at, end, partial=may_go_on)
        if match is None:
            return None
        if match.partial or (match.end() == len(self._text) and may_go_on):
            raise NeedMoreText
        self._at = match.end()
        return match

    def _step(self) -> None:
        text, at = self._text, self._at
        if self._hidden_until:
            if self._take(self._hidden_until):
                self._hidden_until = None
            else:
                self._at += 1
        elif spaces := _SPACES.match(text, at):
            self._end_word()
            self._may_break = False
            self._at = spaces.end()
        elif text[at - 1 : at + 1] == "\r\n":
            self._at += 1
        elif _NEWLINE.match(text, at):
            self._end_line()
        elif self._line == "start" and not _INVISIBLE.match(text, at):
            self._start_line()
        elif letters := _LETTERS.match(text, at):
            self._at = letters.end()
            self._add(letters[0], at)
        elif text[at] == "[" and (pause := self._take(_PAUSE)):
            self._pause(*pause.groups())
        elif text[at] == "[" and self._take(_BAD_PAUSE):
            self._warn("A pause was read aloud. Write it as [pause 500ms] or [pause 1.5s].")
        elif text[at] == "[" and not self._is_in_code and (voice := self._take(_VOICE)):
            self._end_word()
            name = (voice[1] or "").strip()
            self._delivery = Delivery(None if name.lower() in ("", "default") else name)
        elif self._skips_code and not self._is_in_code and (pre := self._take(markup.PRE)):
            self._skip_code(markup.closer_of(pre))
        elif not (self._reads_markup and (self._read_formula() or self._inline_markup())):
            self._punctuation()

    def _start_line(self) -> None:
        kind, match, numeral = "", None, None
        is_opening = self._reads_markup and self._offset + self._at <= 1  # after a byte order mark
        if is_opening and self._take(unsaid.FRONT_MATTER_BLOCK):
            self._warn(unsaid.FRONT_MATTER)
            return
        if self._skips_code and (fence := self._take(markup.FENCE)):
            self._skip_code(markup.closer_of_fence(fence[1]))
            return
        if self._reads_markup and not self._text[self._at].isalpha():
            rules = markup.IN_FENCE if self._in_fence else markup.LINE_STARTS
            kind, match = next(((k, m) for k, p in rules if (m := self._take(p))), ("", None))
        if kind in ("quote", "lettered heading"):  # the line starts again after its mark
            self._is_heading = kind != "quote"
            return
        if self._reads_markup and not (kind or self._in_fence):
            numeral = self._roman_label()
            kind = "heading" if self._is_heading else "label" if numeral else ""
        self._is_heading = False
        if kind or (self._may_break and self._text[self._at].isupper()):
            self._break()
        self._in_fence ^= kind == "fence"
        self._is_cell_start = kind == "row"
        if match and (label := match.groupdict().get("label")):
            start = self._offset + match.start("label")
            self._emit(make_token(label, start, start + len(label), is_label=True))
        elif numeral:
            self._emit(numeral)
        self._may_break = False
        if kind in ("bullet", "label"):
            self._line = "item"
        else:
            self._line = "whole" if kind or self._in_fence else "plain"

    def _skip_code(self, closer: regex.Pattern[str]) -> None:
        self._warn(unsaid.CODE)
        self._break()
        self._hidden_until = closer

    def _roman_label(self) -> Token | None:
        """A list's Roman numeral, as a token in digits, which every language can read."""
        at = self._at
        if match := self._take(LETTERED):
            has_ended = self._last_word[-1:] in ".:!?"  # also true with no last word
            may_start = has_ended or self._may_break or self._is_heading
            if value := self._roman_labels.value(match[1], may_start):
                token = make_token(match[0], self._offset + at, self._offset + self._at, True)
                return replace(token, core=str(value))
        self._at = at
        return None

    def _end_line(self) -> None:
        self._end_word()
        if self._line in ("start", "whole"):
            self._break()
        self._at += 1
        last = self._last_word
        is_title = self._title_words <= _MAX_TITLE_WORDS and last[-1:].isalnum()
        self._may_break = self._line == "item" or (is_title and last not in _MINOR_WORDS)
        self._line, self._in_code = "start", False

    def _read_formula(self) -> bool:
        at = self._at
        patterns = latex.FORMULAS.get(self._text[at])
        if not patterns or self._is_in_code or self._is_in_a_path:
            return False
        if not (match := next(filter(None, map(self._take, patterns)), None)):
            return False
        if self._word.strip(OPENERS):
            self._end_word()
        self._formula = " ".join(match[0].split()), match["said"]
        self._add(self._formula[0], at)
        if match[0].startswith(("$$", "\\[")) and self._text[at - 1] in "\r\n":
            self._line = "whole"
        return True

    @property
    def _is_in_code(self) -> bool:
        return self._in_fence or self._in_code

    @property
    def _is_in_a_path(self) -> bool:
        is_drive = len(self._word) == 2 and self._word[1] == ":"
        return not self._formula[0] and (is_drive or "\\" in self._word or "://" in self._word)

    def _inline_markup(self) -> bool:
        at = self._at
        if self._text[at] == "<" and self._is_in_code:
            return False
        rules = markup.INLINE.get(self._text[at], markup.OTHER_INLINE)
        kind, match = next(((k, m) for k, p in rules if (m := self._take(p))), ("", None))
        if match is None:
            return False
        self._in_code ^= match[0] == "`" and kind == "drop" and self._text[at - 1] != "`"
        if kind == "tag":
            kind = markup.tag_effect(match)
            if kind == "hide" and self._last_word[-1:].isalpha() and self._text[at - 1] == " ":
                kind = "name"  # a sentence that speaks of the tag
        elif kind in ("citation", "references"):
            word_before = "" if self._is_cell_start else self._last_word
            is_cited = kind == "citation" or unsaid.is_citation(match[0], word_before)
            if self._is_in_code or not is_cited:
                self._at, kind = at + 1, "space" if self._word[-1:] == "," else "drop"
        elif kind == "raised" and ("[" in match[0] or unsaid.marks_a_footnote(self._word)):
            kind = "citation"
        elif kind == "sign" and self._is_in_a_path:
            self._at = at
            return False
        elif kind == "star":
            is_mark = match[0] == "*"
            is_said = markup.is_rating(self._word) and not (is_mark and self._in_emphasis)
            kind = kind if is_said else "emphasis" if is_mark else "space"
        match kind:
            case "star":
                self._add("*", at)
            case "emphasis":
                self._in_emphasis = not self._word.strip(OPENERS)
            case "space":
                self._end_word()
            case "break":
                self._break()
            case "cell":
                self._end_word()
                self._found.append(replace(make_token(","), typed=""))
                self._is_cell_start = True
            case "check" if self._is_cell_start and not self._word:
                self._add("✓" if match[0][0] in "✅✓✔☑" else "✗", at)
            case "citation" | "references":
                self._warn(unsaid.CITATION)
            case "raised":
                self._add(markup.raised(match[1]), at)
            case "sign":
                self._add(latex.sign_of(match[1]) or "", at)
            case "hide":
                is_models = match[0] != "<!--" and match[1].lower() in unsaid.MODELS_TAGS
                self._warn(unsaid.MODELS_BLOCK if is_models else unsaid.HIDDEN)
                self._hidden_until = markup.closer_of(match)
            case "name":
                self._add(match[1], at)
            case "entity":
                self._add_entity(html.unescape(match[0]), at)
            case "wrap" if markup.keeps_hyphen(self._word):
                self._add("-", at)
            case "keep":
                self._add(markup.plain_form(match), at)
        return True

    def _add_entity(self, text: str, at: int) -> None:
        if not text.strip() or markup.EMOJI.match(text):
            self._end_word()
        elif not _INVISIBLE.match(text):
            self._add(text, at)

    def _punctuation(self) -> None:
        at, char = self._at, self._text[self._at]
        if _INVISIBLE.match(char):
            self._at += 1
            if char == "\u200c" and self._word[-1:] >= "\u0600":  # part of Persian spelling
                self._add(char, at)
            return
        is_address = "/" in self._word
        if not is_address and (dash := self._take(_GLUED_DASH)):
            self._add(dash[0], at)
            self._end_word()
            return
        is_glued = char in ",;" and not is_address and self._take(_GLUED_LETTER)
        self._at = at + 1
        # These end a word whatever follows, so speech need not wait for a space. Inside a quote,
        # it waits for the closing mark.
        ends = char in "。！？，、；：" or (char in "!?" and self._word[-1:].isalpha())
        self._add(char, at)
        if char in '"“”«»()「」（）':
            self._in_quote = char in "“«(「（" or (char == '"' and not self._in_quote)
        if is_glued or (ends and not is_address and not self._in_quote) or char in "」』":
            self._end_word()

    def _pause(self, amount: str | None, unit: str | None) -> None:
        seconds = float(amount or _DEFAULT_PAUSE_S) / (1000 if (unit or "").lower() == "ms" else 1)
        if seconds > MAX_PAUSE_S:
            self._warn(f"A pause was cut to the longest that is allowed, {MAX_PAUSE_S:.0f} s.")
        self._end_word()
        self._found.append(Break(pause_s=min(seconds, MAX_PAUSE_S)))

    def _add(self, text: str, at: int) -> None:
        """Add to the current word. `text` stands for the source from `at` to the position."""
        while text:
            is_address = "://" in self._word or "www." in self._word
            most = markup.MAX_ADDRESS_CHARS if is_address else MAX_WORD_CHARS
            room = most + len(self._formula[0]) - len(self._word)
            if room <= 0:
                self._end_word()
                continue
            if not self._word:
                self._word_start = self._offset + at
            self._word, text = self._word + text[:room], text[room:]
            at = min(at + room, self._at) if text else self._at
            self._word_end = self._offset + at

    def _end_word(self) -> None:
        if self._word:
            token = make_token(self._word, self._word_start, self._word_end)
            self._emit(replace(token, formula=self._formula) if self._formula[0] else token)
            self._word, self._formula = "", ("", "")

    def _emit(self, token: Token) -> None:
        if self._delivery != self._latest_delivery and SAYABLE.search(token.core):
            self._latest_delivery = self._delivery
            self._found.append(Break(delivery=self._delivery))
        self._found.append(token)
        self._last_word, self._is_cell_start = token.typed, False
        is_prose = token.core[:1].islower() and token.core not in _MINOR_WORDS
        self._title_words += _MAX_TITLE_WORDS + 1 if is_prose else 1

    def _break(self) -> None:
        self._end_word()
        if self._last_word:
            self._found.append(Break(Block.PARAGRAPH))
        self._last_word, self._title_words, self._in_quote = "", 0, False
        self._in_emphasis = False
