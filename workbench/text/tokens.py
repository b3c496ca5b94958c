"""Words as typed, and the context in which a normalization rule sees them."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import regex

from workbench.text.segments import Delivery

CLAUSE_MARKS = ",;:—–，、；：،؛"
SENTENCE_MARKS = ".!?…。！？．｡।॥۔؟։።"
OPENERS = "\"'“‘„«‹({¿¡「『（《"
CLOSERS = "\"'”’“»›)}」』）》"
TRAILERS = CLAUSE_MARKS + SENTENCE_MARKS + CLOSERS
CLOSING_QUOTES = str.maketrans("“‘", "”’")

SAYABLE = regex.compile(r"[\p{L}\p{N}\p{Sc}%&+=@°§×÷]")

_COMPATIBLE = regex.compile(r"[[\p{L}\p{M}\p{Nd}\p{Nl}℃℉％＄＋＝＆＠／Ⓐ-ⓩ㎀-㏟]--[ºª]]+", regex.V1)
_OTHER_DIGIT = regex.compile(r"[\d--[0-9]]", regex.V1)
_INNER_APOSTROPHE = regex.compile(r"(?<=\w)[’ʼ´‘](?=\w)")
_PLAIN_SIGNS = str.maketrans("−‐‑‒⁄∕", "---–//")
_MAX_PHONE_GROUPS = 6


class NeedMoreText(Exception):
    """A rule has looked past the text that has arrived. It is tried again when there is more.

    This is why the spoken words do not depend on how the text is cut into pieces.
    """


@dataclass(frozen=True, slots=True)
class Override:
    """How markup asks for a stretch of the text to be read."""

    text: str  # to read in its place; empty if there is only IPA
    ipa: str = ""
    kind: str = ""  # with `format`, from SSML's <say-as>
    format: str = ""
    typed: str = ""
    is_possessive: bool = False


@dataclass(frozen=True, slots=True)
class Token:
    typed: str
    start: int
    end: int
    lead: str  # opening quotes and brackets
    core: str  # in one Unicode form
    trail: str  # punctuation, closing quotes and brackets
    is_label: bool = False  # the number of a list item
    formula: tuple[str, str] | None = None  # one in `typed`: with its marks, and without them
    override: Override | None = None
    form: "SpokenForm | None" = None  # the override's reading, which no rule changes
    goes_on: bool = False  # its `?` or `!` ends a quotation, and not the sentence

    @property
    def low(self) -> str:
        return self.core.lower()

    @property
    def is_capitalised(self) -> bool:
        return self.core[:1].isupper()


class Block(IntEnum):
    """The unit of layout that a break ends. Each but `NONE` also ends a sentence."""

    NONE = 0
    SENTENCE = 1
    ITEM = 2
    PARAGRAPH = 3
    HEADING = 4
    SCENE = 5


@dataclass(frozen=True, slots=True)
class Break:
    """A place that no reading looks past, and where a segment ends."""

    block: Block = Block.NONE
    pause_s: float | None = None  # one that the text asks for
    delivery: Delivery | None = None  # of the tokens after it


NOTHING = Token("", 0, 0, "", "", "")


def make_token(typed: str, start: int = 0, end: int = 0, is_label: bool = False) -> Token:
    text = typed
    if not text.isascii():
        text = _COMPATIBLE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
        text = _OTHER_DIGIT.sub(lambda match: _plain_digit(match[0]), text)
        text = _INNER_APOSTROPHE.sub("'", text).translate(_PLAIN_SIGNS)
    body = text.rstrip(TRAILERS)
    core = body.lstrip(OPENERS + "’")
    return Token(typed, start, end, body.removesuffix(core), core, text[len(body) :], is_label)


@cache
def _plain_digit(digit: str) -> str:
    """`regex` knows digits that are newer than `unicodedata`."""
    return next(value for value in "0123456789" if regex.match(rf"\p{{nv={value}}}", digit))


@dataclass(frozen=True, slots=True)
class SpokenForm:
    spoken: str
    count: int = 1  # how many tokens it replaces
    takes_period: bool = False  # the period after it is an abbreviation's, and ends nothing
    takes_mark: str = ""  # a quote or bracket beside it that is part of it, as in '80s or 5'11"
    ipa: str = ""  # the user's own


class Context:
    """One token among its neighbours. A break hides whatever lies beyond it."""

    def __init__(
        self,
        past: Sequence[Token],
        coming: Sequence[Token | Break],
        language: str,
        awaited: str,
        follows_a_question: bool,
    ) -> None:
        token = coming[0]
        assert isinstance(token, Token)
        self.token, self.core, self.language = token, token.core, language
        self._past, self._coming = past, coming
        self.follows_a_question = follows_a_question
        # The marks that would close a quotation that is open here.
        self.awaited = awaited + token.lead.translate(CLOSING_QUOTES)

    @property
    def has_period(self) -> bool:
        return self.token.trail.startswith(".") and not self.token.trail.startswith("..")

    def before(self, distance: int = 1) -> Token:
        """An earlier token of this sentence."""
        return self._past[-distance] if distance <= len(self._past) else NOTHING

    def beyond(self, distance: int = 1) -> Token:
        """A later token, whatever punctuation lies between. May raise `NeedMoreText`."""
        token = self.token
        for index in range(1, distance + 1):
            if index >= len(self._coming):
                raise NeedMoreText
            if isinstance(item := self._coming[index], Break):
                return NOTHING
            token = item
        return token

    def after(self, distance: int = 1) -> Token:
        """A later token, or `NOTHING` past punctuation, so a sentence never waits for the next."""
        if any(self.beyond(index).trail for index in range(distance)):
            return NOTHING
        return self.beyond(distance)

    def phone_groups(self, is_group: Callable[[str], object]) -> list[str]:
        """This token, and the groups of digits that follow it after a space or an area code."""
        groups = [self.core]
        while len(groups) < _MAX_PHONE_GROUPS and self.beyond(len(groups) - 1).trail in ("", ")"):
            if not is_group(following := self.beyond(len(groups)).core):
                break
            groups.append(following)
        return groups
