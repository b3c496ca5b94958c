"""Where the pages' questions about history are worked out, off the event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar
from weakref import WeakKeyDictionary

from workbench.server.limits import ClientQuota, ServerLimits, TokenBucket

_T = TypeVar("_T")
_LEAST_S = 1.0  # a visitor with less time left cannot ask


class QuestionThreads:
    """The owner has one thread, and all visitors share another, so no number of them adds load."""

    def __init__(self, limits: ServerLimits) -> None:
        self._period_s = limits.period_sizing_s
        self._owners, self._visitors = (ThreadPoolExecutor(1, "workbench-question") for _ in "ov")
        self._seconds: WeakKeyDictionary[ClientQuota, TokenBucket] = WeakKeyDictionary()

    def close(self) -> None:
        for pool in (self._owners, self._visitors):
            pool.shutdown(wait=False, cancel_futures=True)

    def seconds_of(self, quota: ClientQuota) -> TokenBucket:
        fresh = TokenBucket(self._period_s, "seconds of explanations")
        return self._seconds.setdefault(quota, fresh)

    async def run(self, work: Callable[[], _T], quota: ClientQuota, is_owner: bool) -> _T:
        """Work that is cancelled before it starts never runs. Otherwise it is paid for in full."""
        loop, seconds = asyncio.get_running_loop(), self.seconds_of(quota)
        seconds.check(min(_LEAST_S, seconds.size))

        def timed() -> _T:
            started_s = time.monotonic()
            try:
                return work()
            finally:
                loop.call_soon_threadsafe(seconds.spend, time.monotonic() - started_s)

        pool = self._owners if is_owner else self._visitors
        return await loop.run_in_executor(pool, copy_context().run, timed)
