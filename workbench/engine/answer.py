"""The caller's handle on what a language model writes."""

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator
from functools import partial

from workbench.engine.job import Job
from workbench.engine.scope import add_to_scope
from workbench.errors import WorkbenchError
from workbench.models.contract import Usage
from workbench.scheduler.records import FinishReason


class Answer:
    """Iterate for pieces of text as they come, or hand it to `speak`. Each reader gets them all."""

    def __init__(self, owner: object, job: Job) -> None:
        self._lease = job.lease(owner)
        self._job, self._pieces = job, job.pieces
        self.id, self.serial = job.id, job.serial
        job.watch_reader(self)
        add_to_scope(job)

    def __repr__(self) -> str:
        return f"<Answer {self.id!r}: {self.finish_reason or 'running'}>"

    @property
    def finish_reason(self) -> FinishReason | None:
        return self._job.finish_reason

    @property
    def text(self) -> str:
        """So far."""
        return "".join(self._pieces)

    @property
    def tokens(self) -> list[int]:
        return list(self._job.tokens)

    @property
    def usage(self) -> Usage:
        return self._job.status.usage or Usage(0, 0)

    def __iter__(self) -> Iterator[str]:
        add_to_scope(self._job)
        count = 0
        while True:
            self._job.block(partial(self._has_news, count))
            if self._is_over(count):
                return
            yield self._pieces[count]
            count += 1

    async def __aiter__(self) -> AsyncIterator[str]:
        add_to_scope(self._job)
        count = 0
        while True:
            await self._job.changed.wait_async(partial(self._has_news, count))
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
                self._job.end()
                raise

        return collect().__await__()

    def stop_with(self, speech: Job) -> None:
        """Stop writing when that speech ends, if it is of the same engine."""
        if speech.roster is self._job.roster:
            speech.source = self._job

    def _has_news(self, count: int) -> bool:
        return self._job.finish_reason is not None or len(self._pieces) > count

    def _is_over(self, count: int) -> bool:
        if count < len(self._pieces):
            return False
        if self._job.error:
            raise self._job.error
        return True

    def _whole(self, text: str) -> str:
        if self.finish_reason == "aborted":
            raise WorkbenchError(
                f"The answer {self.id!r} was aborted, so it is not whole. Ask again."
            )
        return text
