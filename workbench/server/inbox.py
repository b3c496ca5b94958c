"""A request's text, as it comes in over a socket."""

import queue
from collections.abc import Iterator

from workbench.errors import WorkbenchError
from workbench.server.limits import Account

TEXT_IDLE_S = 300.0


class Inbox:
    """The event loop adds to it, and the engine reads it in a thread."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._pieces: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._so_far: list[str] = []
        self.is_open, self.num_chars = True, 0

    @property
    def text(self) -> str:
        return "".join(self._so_far)

    def add(self, text: str) -> None:
        if self.is_open and text:
            self._account.check_length(self.num_chars + len(text))
            self._account.pay(len(text))
            self.num_chars += len(text)
            self._so_far.append(text)
            self._pieces.put(text)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._pieces.put(None)

    def __iter__(self) -> Iterator[str]:
        try:
            while (piece := self._pieces.get(timeout=TEXT_IDLE_S)) is not None:
                yield piece
        except queue.Empty:
            raise WorkbenchError(
                f"No text came for {TEXT_IDLE_S:.0f} s. End a text when it is whole."
            ) from None
