"""Requests from a server's event loop.

Each starts in a thread, since it may load weights. Leaving the block aborts it, and so does a
cancellation that comes before it exists.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from workbench.engine.answer import Answer
from workbench.engine.engine import Engine
from workbench.engine.speech import Speech

_Handle = TypeVar("_Handle", Speech, Answer)


def speaking(
    engine: Engine, text: Iterable[str], **options: Any
) -> AbstractAsyncContextManager[Speech]:
    return _holding(engine, lambda: engine.speak(text, **options))


def asking(engine: Engine, question: str, **options: Any) -> AbstractAsyncContextManager[Answer]:
    return _holding(engine, lambda: engine.ask(question, **options))


@asynccontextmanager
async def _holding(engine: Engine, start: Callable[[], _Handle]) -> AsyncIterator[_Handle]:
    def abort(done: asyncio.Future[_Handle]) -> None:
        if not done.cancelled() and done.exception() is None:
            engine.abort(done.result().id)

    submission = asyncio.get_running_loop().run_in_executor(None, copy_context().run, start)
    try:
        yield await asyncio.shield(submission)
    finally:
        if submission.done():
            abort(submission)
        else:
            submission.add_done_callback(abort)
