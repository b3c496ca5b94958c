"""A position in streamed text.

A pattern matches only once no later character could change whether it does. So patterns end in
something definite, have no optional tail, and are bounded in length. A negative lookahead is not
definite: it holds at the end of the text so far.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import regex

from workbench.text.markup import MAX_MARKUP_CHARS, Rules
from workbench.text.tokens import NeedMoreText


class Cursor:
    def __init__(self) -> None:
        self.text, self.at = "\n", 1  # one character is kept behind, for patterns to look at
        self.offset = -1  # of `text`, in the whole text
        self._is_last = False

    def extend(self, text: str, last: bool) -> None:
        self.offset += self.at - 1
        self.text, self.at = self.text[self.at - 1 :] + text + ("\n" if last else ""), 1
        self._is_last = last

    @contextmanager
    def ending_here(self) -> Iterator[int]:
        """Within the block, patterns see the text end. Gives the position of that end."""
        text = self.text
        self.text, self._is_last = text + "\n", True
        yield len(text)
        self.text, self.at, self._is_last = text, min(self.at, len(text)), False

    def peek(self, pattern: regex.Pattern[str], at: int | None = None) -> regex.Match[str] | None:
        """Raises `NeedMoreText` if the text so far does not decide."""
        at = self.at if at is None else at
        end = at + MAX_MARKUP_CHARS
        may_go_on = not self._is_last and len(self.text) <= end
        match = pattern.match(self.text, at, end, partial=may_go_on)
        if match and (match.partial or (match.end() == len(self.text) and may_go_on)):
            raise NeedMoreText
        return match

    def take(self, pattern: regex.Pattern[str]) -> regex.Match[str] | None:
        if match := self.peek(pattern):
            self.at = match.end()
        return match

    def take_first(self, rules: Rules) -> tuple[str, regex.Match[str] | None]:
        return next(((kind, m) for kind, pattern in rules if (m := self.take(pattern))), ("", None))
