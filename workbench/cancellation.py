"""Stops a download, a load or a bake once no caller waits for it.

A caller gives `cancelled_when` a check that turns true once it stops waiting. The check follows the
work in a context variable, and slow code calls `check_cancelled` wherever it can stop.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

POLL_S = 0.1
_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


class WorkCancelled(BaseException):
    """Not an `Exception`, like asyncio's `CancelledError`, so nothing reports it as a failure."""


@contextmanager
def cancelled_when(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    token = _is_cancelled.set(is_cancelled)
    try:
        yield
    finally:
        _is_cancelled.reset(token)


def also_cancelled_when(is_cancelled: Callable[[], bool]) -> AbstractContextManager[None]:
    """Add a check to the one that already applies."""
    outer = _is_cancelled.get()
    return cancelled_when(lambda: outer() or is_cancelled())


def check_cancelled() -> None:
    if _is_cancelled.get()():
        raise WorkCancelled


@contextmanager
def acquired(lock: threading.Lock) -> Iterator[None]:
    """As `with lock`, but a caller that is cancelled stops waiting for it."""
    while not lock.acquire(timeout=POLL_S):
        check_cancelled()
    try:
        check_cancelled()
        yield
    finally:
        lock.release()


@dataclass(slots=True)
class _Waiters:
    lock: threading.Lock = field(default_factory=threading.Lock)
    checks: list[Callable[[], bool]] = field(default_factory=list)


class KeyedLock:
    """One caller at a time does the work for a key, and the others then find its result.

    The work is cancelled only when every caller that waits for that key is cancelled.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiters: dict[Hashable, _Waiters] = {}

    @contextmanager
    def holding(self, key: Hashable) -> Iterator[None]:
        own = _is_cancelled.get()
        with self._lock:
            waiters = self._waiters.setdefault(key, _Waiters())
            waiters.checks.append(own)
        try:
            with (
                acquired(waiters.lock),
                cancelled_when(lambda: all(check() for check in tuple(waiters.checks))),
            ):
                yield
        finally:
            with self._lock:
                waiters.checks.remove(own)
                if not waiters.checks:
                    del self._waiters[key]
