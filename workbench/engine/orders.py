"""What a caller has asked for, once it has been checked. An order can go to another process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from workbench.models.contract import SpeechOptions


@dataclass(frozen=True, kw_only=True)
class Order:
    id: str
    submitted_s: float
    model: str
    options: SpeechOptions
    realtime: bool = True
    serial: int = 0  # given to a replica, which does not number its own


@dataclass(frozen=True, kw_only=True)
class SpeechOrder(Order):
    text: str | None  # None if it is to be pushed in pieces
    voice: object
    normalize: bool = True
    pronunciations: Mapping[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class AnswerOrder(Order):
    question: str
    system: str | None
    history: Sequence[Mapping[str, str]]
    max_tokens: int
    stops: list[str]
