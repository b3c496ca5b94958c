"""Reads a caller's iterator of text, away from the engine's thread, which it could block."""

import asyncio
import io
import threading
from collections.abc import AsyncIterable, Iterable
from contextlib import suppress

from workbench.engine.request import Request
from workbench.errors import WorkbenchError, one_line


class Transcript:
    """A request's text so far. One thread adds to it, and others may read."""

    def __init__(self, text: str = "") -> None:
        self._buffer = io.StringIO(text, newline="")
        self._lock = threading.Lock()

    def add(self, piece: str) -> None:
        with self._lock:
            self._buffer.seek(0, io.SEEK_END)
            self._buffer.write(piece)

    def between(self, start: int, end: int) -> str:
        with self._lock:
            self._buffer.seek(start)
            return self._buffer.read(max(0, end - start))


class TextInput:
    """A plain iterator gets a thread. An async one stays on the caller's event loop, if any."""

    def __init__(self, request: Request, source: Iterable[str] | AsyncIterable[str]) -> None:
        self._request, self._source = request, source
        self.transcript = Transcript()
        self._task: asyncio.Task[None] | None = None
        self._started = False
        if isinstance(source, AsyncIterable) and (event_loop := _running_loop()):
            self._task = event_loop.create_task(self._read_all_async(source))
            self._task.add_done_callback(self._abort_if_cancelled)
        else:
            self._start_thread()

    def before_blocking(self) -> None:
        """Move the reading to a thread, since this one will block its event loop for audio."""
        if self._task is None or self._task.done() or self._task.get_loop() is not _running_loop():
            return
        if self._started:
            raise WorkbenchError(
                "This would block the event loop that supplies the text. "
                "Use `async for chunk in speech` or `await speech`."
            )
        self._task.cancel()
        self._task = None
        self._start_thread()

    def _abort_if_cancelled(self, task: asyncio.Task[None]) -> None:
        """A task that is cancelled before it starts runs none of its own code."""
        if task is self._task and task.cancelled():
            self._request.end()

    def _start_thread(self) -> None:
        threading.Thread(target=self._read_all, name="workbench-text", daemon=True).start()

    def _read_all(self) -> None:
        if isinstance(self._source, AsyncIterable):
            with suppress(asyncio.CancelledError, KeyboardInterrupt):  # the request has been told
                asyncio.run(self._read_all_async(self._source))
            return
        try:
            for piece in self._source:
                self._push(piece)
                self._request.text_wanted.wait(self._can_continue)
                if self._request.finish_reason:
                    return
            self._push("", last=True)
        except BaseException as error:
            self._fail(error)

    async def _read_all_async(self, source: AsyncIterable[str]) -> None:
        self._started = True
        event_loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None

        def cancel() -> None:
            with suppress(RuntimeError):  # the event loop has closed
                event_loop.call_soon_threadsafe(task.cancel)

        self._request.stop_text = cancel
        if self._request.finish_reason:
            return
        try:
            async for piece in source:
                self._push(piece)
                await self._request.text_wanted.wait_async(self._can_continue)
                await asyncio.sleep(0)  # a source that never waits would starve its own reader
            self._push("", last=True)
        except BaseException as error:
            if task.cancelling():
                self._request.end()
                raise
            self._fail(error)
            if isinstance(error, KeyboardInterrupt):  # it may be the user's Ctrl-C
                raise

    def _push(self, piece: object, *, last: bool = False) -> None:
        if not isinstance(piece, str):
            raise WorkbenchError(
                f"Each piece of text must be a str, not {type(piece).__name__}. Convert it first."
            )
        self._request.push(piece, last=last)
        self.transcript.add(piece)
        if timeline := self._request.timeline:
            timeline.add_text(piece, self._request.table.clock())

    def _can_continue(self) -> bool:
        return self._request.can_take_text or self._request.finish_reason is not None

    def _fail(self, error: BaseException) -> None:
        if not isinstance(error, WorkbenchError):
            cause = error
            error = WorkbenchError(
                f"The text's iterator raised {type(cause).__name__}: {one_line(cause)}."
            )
            error.__cause__ = cause
        self._request.end(error)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
