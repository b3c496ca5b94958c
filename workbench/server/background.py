"""A page's slow work, run while its next messages are read."""

import asyncio
from collections.abc import Awaitable, Callable

from workbench.errors import QueueFullError


class BackgroundJobs:
    """Runs jobs one at a time, in order. Each has the context variables of its `add`."""

    def __init__(self, most: int, what: str) -> None:
        self._most, self._what = most, what
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, job: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            async with self._turn:
                await job()

        if len(self._tasks) >= self._most:
            raise QueueFullError(
                f"A page may have {self._most} {self._what} waiting. Let one end first."
            )
        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.discard)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
