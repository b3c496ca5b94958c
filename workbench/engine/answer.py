"""The caller's handle on what a language model writes."""

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator
from functools import partial

from workbench.engine.request import Request
from workbench.engine.scope import add_to_scope
from workbench.errors import WorkbenchError
from workbench.models.contract import Usage
from workbench.scheduler.records import FinishReason


class Answer:
    """Iterate for pieces of text as they come, or hand it to `speak`. Each reader gets them all."""

    def __init__(self, owner: object, request: Request) -> None:
        self._engine_ref = request.attach_reader(self, owner)
        self._request, self._pieces = request, request.pieces
        self.id, self.serial = request.id, request.serial

    def __repr__(self) -> str:
        return f"<Answer {self.id!r}: {self.finish_reason or 'running'}>"

    @property
    def finish_reason(self) -> FinishReason | None:
        return self._request.finish_reason

    @property
    def text(self) -> str:
        """The text written so far."""
        return "".join(self._pieces)

    @property
    def tokens(self) -> list[int]:
        return list(self._request.tokens)

    @property
    def usage(self) -> Usage:
        return self._request.status.usage or Usage(0, 0)

    def __iter__(self) -> Iterator[str]:
        add_to_scope(self._request)
        count = 0
        while True:
            self._request.wait(partial(self._has_output, count))
            if self._is_over(count):
                return
            yield self._pieces[count]
            count += 1

    async def __aiter__(self) -> AsyncIterator[str]:
        add_to_scope(self._request)
        count = 0
        while True:
            await self._request.output_ready.wait_async(partial(self._has_output, count))
            if self._is_over(count):
                return
            yield self._pieces[count]
            count += 1

    def result(self) -> str:
        """Wait for the end, and return all of the text."""
        return self._whole("".join(self))

    def __await__(self) -> Generator[object, None, str]:
        async def collect() -> str:
            try:
                return self._whole("".join([piece async for piece in self]))
            except asyncio.CancelledError:
                self._request.end()
                raise

        return collect().__await__()

    def stop_with(self, speech: Request) -> None:
        """Stop writing when that speech ends, if it is of the same engine."""
        if speech.table is self._request.table:
            speech.answer = self._request

    def _has_output(self, count: int) -> bool:
        return self._request.finish_reason is not None or len(self._pieces) > count

    def _is_over(self, count: int) -> bool:
        if count < len(self._pieces):
            return False
        if self._request.error:
            raise self._request.error
        return True

    def _whole(self, text: str) -> str:
        if self.finish_reason == "aborted":
            raise WorkbenchError(
                f"The answer {self.id!r} was aborted, so it is not whole. Ask again."
            )
        return text
