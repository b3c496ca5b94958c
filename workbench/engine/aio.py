"""Calls the engine from an event loop, without blocking the loop."""

import asyncio
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from workbench.cancellation import cancelled_when
from workbench.downloads import watched
from workbench.engine.answer import Answer
from workbench.engine.engine import Engine
from workbench.engine.speech import Speech
from workbench.errors import QueueFullError

_T = TypeVar("_T")
_Handle = TypeVar("_Handle", Speech, Answer)
_LONGEST_TURN_S = 0.25  # for a start that is slow without saying so, as a plugin's may be


class _Turn:
    """A request's place in the order in which an engine's requests were started."""

    def __init__(self, engine: Engine) -> None:
        self._begun, self._ended = threading.Event(), threading.Event()
        with _turns_lock:
            self._before, _last_turns[engine] = _last_turns.get(engine), self

    def take(self, start: Callable[[], _T]) -> _T:
        if before := self._before:
            before._begun.wait()
            before._ended.wait(_LONGEST_TURN_S)
        self._before = None
        self._begun.set()
        try:
            return start()
        finally:
            self.end()

    def end(self) -> None:
        self._begun.set()
        self._ended.set()


_last_turns: WeakKeyDictionary[Engine, _Turn] = WeakKeyDictionary()
_turns_lock = threading.Lock()


async def in_thread(
    work: Callable[[], _T],
    discard: Callable[[_T], object] = lambda _: None,
    on_slow: Callable[[], object] = lambda: None,
) -> _T:
    """Run a call that may download, load or bake in a new thread, since a pool could fill up.

    Cancelling stops the call at its next `check_cancelled`. A late result goes to `discard`.
    Every download, load and bake begins with that check, so `on_slow` is called there.
    A call that stops to ask about a large download is made again.
    """
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()
    cancelled = threading.Event()

    def is_cancelled() -> bool:
        on_slow()
        return cancelled.is_set()

    def run() -> None:
        try:
            with cancelled_when(is_cancelled):
                future.set_result(watched(work))
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(None, copy_context().run, "workbench-call", [run], daemon=True).start()
    except RuntimeError:
        raise QueueFullError("The server can start no more threads. Try again soon.") from None
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        cancelled.set()
        future.add_done_callback(lambda done: done.exception() or discard(done.result()))
        raise


def speaking(
    engine: Engine, text: Iterable[str] | AsyncIterable[str], /, **options: Any
) -> AbstractAsyncContextManager[Speech]:
    return _running(engine, lambda: engine.speak(text, **options))


def asking(engine: Engine, question: str, **options: Any) -> AbstractAsyncContextManager[Answer]:
    return _running(engine, lambda: engine.ask(question, **options))


@asynccontextmanager
async def _running(engine: Engine, start: Callable[[], _Handle]) -> AsyncIterator[_Handle]:
    """Start a request. It is aborted when the block ends, or if the start is cancelled.

    Requests reach the engine in the order of these calls, but none waits for another's load.
    """
    if engine.simulated and not engine.is_threaded:  # on a virtual clock, nothing takes time
        handle = start()
    else:
        turn = _Turn(engine)
        try:
            handle = await in_thread(
                partial(turn.take, start), lambda late: engine.abort(late.id), turn.end
            )
        finally:
            turn.end()  # it may have got no thread
    try:
        yield handle
    finally:
        engine.abort(handle.id)
