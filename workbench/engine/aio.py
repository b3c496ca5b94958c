"""Calls the engine from an event loop, without blocking the loop."""

import asyncio
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from workbench.cancellation import cancelled_when
from workbench.engine.answer import Answer
from workbench.engine.engine import Engine
from workbench.engine.speech import Speech
from workbench.errors import QueueFullError

_T = TypeVar("_T")
_Handle = TypeVar("_Handle", Speech, Answer)


async def in_thread(work: Callable[[], _T], discard: Callable[[_T], object] = lambda _: None) -> _T:
    """Run a call that may download, load or bake in a new thread, since a pool could fill up.

    Cancelling stops the call at its next `check_cancelled`. A late result goes to `discard`.
    """
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()
    cancelled = threading.Event()

    def run() -> None:
        try:
            with cancelled_when(cancelled.is_set):
                future.set_result(work())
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
    """Start a request. It is aborted when the block ends, or if the start is cancelled."""
    if engine.simulated and not engine.is_threaded:  # on a virtual clock, nothing takes time
        handle = start()
    else:
        handle = await in_thread(start, discard=lambda late: engine.abort(late.id))
    try:
        yield handle
    finally:
        engine.abort(handle.id)
