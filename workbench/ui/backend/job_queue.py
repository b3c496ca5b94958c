"""Runs a page's slow work in the background, so that its next messages are still read."""

import asyncio
from collections.abc import Awaitable, Callable

from workbench.errors import QueueFullError


class JobQueue:
    """Runs jobs one at a time, in order. Each has the context variables of its `add`."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = limit, what
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, job: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            async with self._lock:
                await job()

        if len(self._tasks) >= self._limit:
            raise QueueFullError(
                f"A page may have {self._limit} {self._what} waiting. Let one end first."
            )
        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.discard)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
