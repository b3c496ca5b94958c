"""Holds what an app has given a player, until that player's browser asks to hear it."""

import asyncio
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

Text = Iterable[str] | AsyncIterable[str]
_KEPT_S, _MAX_KEPT = 600.0, 1000


@dataclass(frozen=True, slots=True)
class PendingSpeech:
    text: Text
    choice: Mapping[str, Any]  # the voice, the model and the speed
    made_s: float = field(default_factory=time.monotonic)


class Tickets:
    """A ticket is a secret that works once."""

    def __init__(self) -> None:
        self._pending: OrderedDict[str, PendingSpeech] = OrderedDict()
        self._lock = threading.Lock()

    def issue(self, speech: PendingSpeech) -> str:
        ticket, pending = secrets.token_urlsafe(), self._pending
        with self._lock:
            pending[ticket] = speech
            while (
                len(pending) > _MAX_KEPT
                or next(iter(pending.values())).made_s < speech.made_s - _KEPT_S
            ):
                pending.popitem(last=False)
        return ticket

    def take(self, ticket: str) -> PendingSpeech | None:
        with self._lock:
            return self._pending.pop(ticket, None)


class GrowingText:
    """Turns the texts that a generator yields, each longer than the last, into their new parts."""

    ticket: str

    def __init__(self, text: str) -> None:
        self._text = text
        self._pieces: asyncio.Queue[str | None] = asyncio.Queue()
        self._pieces.put_nowait(text)

    def extend_to(self, text: str) -> bool:
        """False if `text` does not start with the text so far. Spaces at its end may be dropped."""
        if not text.startswith(self._text.rstrip()):
            return False
        shared = self._text if text.startswith(self._text) else self._text.rstrip()
        self._pieces.put_nowait(text[len(shared) :])
        self._text = text
        return True

    def close(self) -> None:
        self._pieces.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[str]:
        while (piece := await self._pieces.get()) is not None:
            yield piece


tickets = Tickets()
