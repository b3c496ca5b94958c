"""Like a condition variable, but threads and coroutines can both wait on it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


class Notifier:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiters: set[Future[None]] = set()

    def notify(self) -> None:
        """Call after the change that waiters look for."""
        with self._lock:
            waiters, self._waiters = self._waiters, set()
        for waiter in waiters:
            if waiter.set_running_or_notify_cancel():
                waiter.set_result(None)

    def wait(self, until: Callable[[], object]) -> None:
        while waiter := self._add_waiter(until):
            waiter.result()

    async def wait_async(self, until: Callable[[], object]) -> None:
        while waiter := self._add_waiter(until):
            try:
                await asyncio.wrap_future(waiter)
            finally:
                with self._lock:
                    self._waiters.discard(waiter)

    def _add_waiter(self, until: Callable[[], object]) -> Future[None] | None:
        with self._lock:
            if until():
                return None
            waiter: Future[None] = Future()
            self._waiters.add(waiter)
            return waiter
