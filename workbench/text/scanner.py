"""The tokenizer: cuts streamed text into tokens and breaks, and takes the markup out."""

import html
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import regex

from workbench.text import latex, markup, unsaid
from workbench.text.cursor import Cursor
from workbench.text.instructions import IPA_NOT_USED, LATE_IPA, Instructions
from workbench.text.list_labels import LETTERED, RomanLabels
from workbench.text.ssml import Ssml
from workbench.text.token_builder import TokenBuilder
from workbench.text.tokens import OPENERS, Block, Break, NeedMoreText, Token, make_token

_LETTERS = regex.compile(r"[\p{L}\p{N}\p{M}--[\uFE00-\uFE0F\u20E3ℹ⁰¹²³⁴-⁹]]+", regex.V1)
_SPACES = regex.compile(rf"[[\s\p{{Cc}}\p{{Cs}}]--[{markup.LINE_ENDS}\x1b]]+", regex.V1)
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Co}\uFFFC\uFFFD\x1b]")
_NEWLINE = regex.compile(markup.NEWLINE)
_GLUED_LETTER = regex.compile(r"[,;]\p{L}")
_GLUED_DASH = regex.compile(r"(?:—|…|--|\.\.\.)(?=[\p{L}\p{N}\"“])")


class Scanner:
    """Without `reads_markup` it still obeys instructions, in square brackets or SSML."""

    def __init__(self, reads_markup: bool, skips_code: bool, warn: Callable[[str], None]) -> None:
        self._reads_markup, self._skips_code, self._warn = reads_markup, skips_code, warn
        self._cursor = Cursor()
        self._tokens = TokenBuilder(self._cursor)
        self._instructions = Instructions(self._cursor, self._tokens, warn)
        self._ssml = Ssml(self._cursor, self._tokens, self._instructions, warn)

        self._line: Literal["start", "plain", "item"] = "start"
        self._line_block = Block.NONE  # the one that ends with this line
        self._is_heading = False  # this line's `#` has been read, and nothing after it
        self._may_break = False  # a capital at the start of this line would begin a new block
        self._in_fence = self._in_code = False
        self._roman_labels = RomanLabels()
        self._hidden_until: regex.Pattern[str] | None = None

    def feed(self, text: str, last: bool) -> list[Token | Break]:
        cursor = self._cursor
        cursor.extend(text, last)
        with suppress(NeedMoreText):
            while cursor.at < len(cursor.text):
                self._step()
        if last:
            if self._hidden_until:
                self._warn(unsaid.NOT_CLOSED)
            self._ssml.close_all()
            self._tokens.end_block(Block.SENTENCE)
        return self._tokens.drain()

    def flush(self) -> list[Token | Break]:
        """Settle the text so far, as if it ended here. A block that is skipped stays open."""
        cursor = self._cursor
        with cursor.ending_here() as end:
            while cursor.at < end:
                if not self._hidden_until:
                    self._step()
                elif closer := self._hidden_until.search(cursor.text, cursor.at, end):
                    cursor.at, self._hidden_until = closer.end(), None
                else:
                    break
        self._tokens.add_break()
        return self._tokens.drain()

    def _step(self) -> None:
        cursor = self._cursor
        text, at = cursor.text, cursor.at
        if self._hidden_until:
            if cursor.take(self._hidden_until):
                self._hidden_until = None
            else:
                cursor.at += 1
        elif spaces := _SPACES.match(text, at):
            self._tokens.end_word()
            self._may_break = False
            cursor.at = spaces.end()
        elif _NEWLINE.match(text, at):
            cursor.at += 1
            if text[at - 1 : at + 1] != "\r\n":
                self._end_line()
        elif self._line == "start" and not _INVISIBLE.match(text, at):
            self._start_line()
        elif letters := _LETTERS.match(text, at):
            cursor.at = letters.end()
            self._tokens.add(letters[0], at)
        elif not (self._read_instruction(text[at]) or self._read_markup(text[at])):
            self._punctuation()

    def _read_instruction(self, char: str) -> bool:
        if char == "[":
            return self._instructions.read(self._is_in_code)
        if char == "]" and not self._is_in_code and self._cursor.take(LATE_IPA):
            self._warn(IPA_NOT_USED)
            return True
        if char != "<" or self._is_in_code:
            return False
        if self._skips_code and (pre := self._cursor.take(markup.PRE)):
            self._skip_code(markup.closer_of(pre))
            return True
        return self._ssml.read()

    def _read_markup(self, char: str) -> bool:
        if self._reads_markup:
            return self._read_formula() or self._inline_markup()
        return self._ssml.in_document and char in "<&" and self._inline_markup()

    def _start_line(self) -> None:
        cursor, tokens = self._cursor, self._tokens
        kind, match, numeral = "", None, None
        is_opening = cursor.offset + cursor.at <= 1  # after a byte order mark
        if self._reads_markup and is_opening and cursor.take(unsaid.FRONT_MATTER_BLOCK):
            self._warn(unsaid.FRONT_MATTER)
            return
        if self._skips_code and (fence := cursor.take(markup.FENCE)):
            self._skip_code(markup.closer_of_fence(fence[1]))
            return
        if self._reads_markup and not cursor.text[cursor.at].isalpha():
            kind, match = cursor.take_first(
                markup.IN_FENCE if self._in_fence else markup.LINE_STARTS
            )
        if kind in ("quote", "lettered heading"):  # the line starts again after its mark
            self._is_heading = kind != "quote"
            return
        if self._reads_markup and not (kind or self._in_fence):
            numeral = self._roman_label()
            kind = "heading" if self._is_heading else "label" if numeral else ""
        if kind == "underline":  # only under words that end no sentence
            kind = "heading" if tokens.last_word[-1:].isalnum() else "scene"
        self._is_heading = False
        block = markup.LINE_BLOCKS.get(kind, Block.NONE)
        if block or (self._may_break and cursor.text[cursor.at].isupper()):
            tokens.end_block(block or Block.ITEM)
        self._in_fence ^= kind == "fence"
        tokens.is_cell_start = kind == "row"
        if match and (label := match.groupdict().get("label")):
            start = cursor.offset + match.start("label")
            tokens.add_label(make_token(label, start, start + len(label), is_label=True))
        elif numeral:
            tokens.add_label(numeral)
        self._may_break = False
        if kind in ("bullet", "label"):
            self._line = "item"
        else:
            self._line = "plain"
            self._line_block = block or (Block.SENTENCE if self._in_fence else Block.NONE)

    def _skip_code(self, closer: regex.Pattern[str]) -> None:
        self._warn(unsaid.CODE)
        self._tokens.end_block(Block.PARAGRAPH)
        self._hidden_until = closer

    def _roman_label(self) -> Token | None:
        """A list's Roman numeral, as a token in digits, which every language can read."""
        at = self._cursor.at
        if match := self._cursor.take(LETTERED):
            has_ended = self._tokens.last_word[-1:] in ".:!?"  # also true with no last word
            may_start = has_ended or self._may_break or self._is_heading
            if value := self._roman_labels.value(match[1], may_start):
                token = make_token(
                    match[0], self._cursor.offset + at, self._cursor.offset + self._cursor.at, True
                )
                return replace(token, core=str(value))
        self._cursor.at = at
        return None

    def _end_line(self) -> None:
        self._tokens.end_word()
        if block := Block.PARAGRAPH if self._line == "start" else self._line_block:
            self._tokens.end_block(block)
        self._may_break = self._line == "item" or self._tokens.is_title
        self._line, self._line_block, self._in_code = "start", Block.NONE, False

    def _read_formula(self) -> bool:
        at = self._cursor.at
        patterns = latex.FORMULAS.get(self._cursor.text[at])
        if not patterns or self._is_in_code or self._is_in_a_path:
            return False
        if not (match := next(filter(None, map(self._cursor.take, patterns)), None)):
            return False
        self._tokens.add_formula(" ".join(match[0].split()), match["said"], at)
        if match[0].startswith(("$$", "\\[")) and self._cursor.text[at - 1] in "\r\n":
            self._line_block = Block.SENTENCE
        return True

    @property
    def _is_in_code(self) -> bool:
        return self._in_fence or self._in_code

    @property
    def _is_in_a_path(self) -> bool:
        is_drive = len(self._tokens.word) == 2 and self._tokens.word[1] == ":"
        return not self._tokens.formula and (
            is_drive or "\\" in self._tokens.word or "://" in self._tokens.word
        )

    def _inline_markup(self) -> bool:
        cursor, tokens = self._cursor, self._tokens
        at = cursor.at
        if cursor.text[at] == "<" and self._is_in_code:
            return False
        rules = markup.INLINE.get(cursor.text[at], markup.OTHER_INLINE)
        if self._ssml.in_document and cursor.text[at] == "<":
            rules = [("tag", markup.BARE_TAG), *rules]
        kind, match = cursor.take_first(rules)
        if match is None:
            return False
        self._in_code ^= match[0] == "`" and kind == "drop" and cursor.text[at - 1] != "`"
        if kind == "tag":
            kind = markup.tag_effect(match)
            if kind == "hide" and tokens.last_word[-1:].isalpha() and cursor.text[at - 1] == " ":
                kind = "name"  # a sentence that speaks of the tag
        elif kind in ("citation", "references"):
            word_before = "" if tokens.is_cell_start else tokens.last_word
            is_cited = kind == "citation" or unsaid.is_citation(match[0], word_before)
            if self._is_in_code or not is_cited:
                cursor.at, kind = at + 1, "space" if tokens.word[-1:] == "," else "drop"
        elif kind == "raised" and ("[" in match[0] or unsaid.marks_a_footnote(tokens.word)):
            kind = "citation"
        elif kind == "sign" and self._is_in_a_path:
            cursor.at = at
            return False
        elif kind == "star":
            is_mark = match[0] == "*"
            is_said = markup.is_rating(tokens.word) and not (is_mark and tokens.in_emphasis)
            kind = kind if is_said else "emphasis" if is_mark else "space"
        match kind:
            case "star":
                tokens.add("*", at)
            case "emphasis":
                tokens.in_emphasis = not tokens.word.strip(OPENERS)
            case "space":
                tokens.end_word()
            case "block":
                tokens.end_block(markup.BLOCKS[match[1].lower()])
            case "cell":
                tokens.end_cell()
            case "unknown":
                self._ssml.ignore(match[1])
                if match[1].lower() != "emphasis":  # which may stress a part of a word
                    tokens.complete_word()
            case "placeholder":
                self._ssml.read_aloud(match[1])
                tokens.add("<", at)
            case "check" if tokens.is_cell_start and not tokens.word:
                tokens.add("✓" if match[0][0] in "✅✓✔☑" else "✗", at)
            case "citation" | "references":
                self._warn(unsaid.CITATION)
            case "raised":
                tokens.add(markup.raised(match[1]), at)
            case "sign":
                tokens.add(latex.sign_of(match[1]) or "", at)
            case "hide":
                is_models = match[0] != "<!--" and match[1].lower() in unsaid.MODELS_TAGS
                self._warn(unsaid.MODELS_BLOCK if is_models else unsaid.HIDDEN)
                self._hidden_until = markup.closer_of(match)
            case "name":
                tokens.add(match[1], at)
            case "entity":
                self._add_entity(html.unescape(match[0]), at)
            case "wrap" if markup.keeps_hyphen(tokens.word):
                tokens.add("-", at)
            case "keep":
                tokens.add(markup.plain_form(match), at)
        return True

    def _add_entity(self, text: str, at: int) -> None:
        if not text.strip() or markup.EMOJI.match(text):
            self._tokens.end_word()
        elif not _INVISIBLE.match(text):
            self._tokens.add(text, at)

    def _punctuation(self) -> None:
        cursor, tokens = self._cursor, self._tokens
        at, char = cursor.at, cursor.text[cursor.at]
        if _INVISIBLE.match(char):
            cursor.at += 1
            if char == "\u200c" and tokens.word[-1:] >= "\u0600":  # part of Persian spelling
                tokens.add(char, at)
            return
        may_end_a_quote = char in "?!…." and tokens.in_quote
        goes_on = may_end_a_quote and bool(cursor.peek(markup.QUOTE_GOES_ON))
        is_address = "/" in tokens.word
        if not (is_address or goes_on) and (dash := cursor.take(_GLUED_DASH)):
            tokens.add(dash[0], at)
            tokens.end_word()
            return
        is_glued = char in ",;" and not is_address and cursor.take(_GLUED_LETTER)
        cursor.at = at + 1
        # These end a word whatever follows, so speech need not wait for a space. Inside a quote,
        # it waits for the closing mark.
        ends = char in "。！？，、；：" or (char in "!?" and tokens.word[-1:].isalpha())
        tokens.add(char, at)
        tokens.goes_on |= goes_on
        tokens.follow_quote(char)
        if is_glued or (ends and not is_address and not tokens.in_quote) or char in "」』":
            tokens.end_word()
