"""A request's text, as it arrives over a socket."""

import queue
from collections.abc import Iterator

from workbench.errors import WorkbenchError
from workbench.server.limits import ClientQuota
from workbench.text.flush import FLUSH

TEXT_IDLE_S = 300.0


class SocketText:
    """The event loop adds text, which is charged to the client. The engine reads it in a thread."""

    def __init__(self, quota: ClientQuota) -> None:
        self._quota = quota
        self._unread: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._received: list[str] = []
        self.is_open, self.has_words, self.num_chars = True, False, 0
        self._flushed_chars = 0

    @property
    def text(self) -> str:
        return "".join(self._received)

    def add(self, text: str) -> None:
        if self.is_open and text:
            self._quota.check_length(self.num_chars + len(text))
            self._quota.charge(len(text))
            self.num_chars += len(text)
            self.has_words |= not text.isspace()
            self._received.append(text)
            self._unread.put(text)

    def flush(self) -> None:
        """Have all text so far spoken. With no new text it does nothing, so none can pile up."""
        if self.is_open and self._flushed_chars < self.num_chars:
            self._flushed_chars = self.num_chars
            self._unread.put(FLUSH)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._unread.put(None)

    def __iter__(self) -> Iterator[str]:
        try:
            while (piece := self._unread.get(timeout=TEXT_IDLE_S)) is not None:
                yield piece
        except queue.Empty:
            raise WorkbenchError(
                f"No text came for {TEXT_IDLE_S:.0f} s. Mark the end of a text once it is all sent."
            ) from None
