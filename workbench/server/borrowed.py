"""Speech on a GPU that is lent for one call at a time, in another process."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable
from contextlib import closing, suppress
from contextvars import copy_context
from typing import Any, Self

from workbench.audio.chunk import AudioChunk
from workbench.clock import clock
from workbench.engine.aio import in_thread
from workbench.engine.engine import Engine
from workbench.engine.worker import Order, Report
from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.models.catalog import CATALOG
from workbench.models.contract import Usage
from workbench.models.loading import hub
from workbench.scheduler.records import Arrival, Departure, FinishReason
from workbench.server.gpu_tokens import unless_expired
from workbench.voicebank import store

_log = logging.getLogger(__name__)
News = Report | WorkbenchError
BorrowedGpu = Callable[[Order, str | None], Generator[News, None, None]]  # with the payer's token
FetchToken = Callable[[], Awaitable[str | None]]


class BorrowedSpeech:
    """It reads like a `Speech`, and its steps join the engine's records."""

    sample_rate: int
    serial = 0
    committed_chars = 0
    warnings: tuple[str, ...] = ()
    usage: Usage | None = None
    finish_reason: FinishReason | None = None

    def __init__(
        self, engine: Engine, gpu: BorrowedGpu, token: str | None, fetch_token: FetchToken | None
    ) -> None:
        self._engine, self._gpu, self._token, self._fetch_token = engine, gpu, token, fetch_token
        # The GPU is paid for by the second, so it does not wait for the reader.
        self._news: asyncio.Queue[News | None] = asyncio.Queue()
        self._is_left = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_left = True
        if self.serial:
            ending = Departure(0, clock(), self.finish_reason or "aborted")
            self._engine.adopt([ending], self.serial)

    async def start(self, text: Iterable[str], model: str, options: dict[str, Any]) -> None:
        await in_thread(lambda: self._engine.bank.baker(model))
        self.serial = self._engine.adopt([Arrival(0, clock(), model, True)])
        try:
            order = await in_thread(lambda: self._prepare(text, model, options))
        except Exception as error:
            self.finish_reason = "failed"
            raise _as_failure(error) from None
        # Only now, since typing the text or a download can outlast a token.
        fresh = await self._fetch_token() if self._fetch_token else None
        token = fresh or unless_expired(self._token)
        arguments = self._call, asyncio.get_running_loop(), order, token
        threading.Thread(None, copy_context().run, "workbench-gpu", arguments, daemon=True).start()
        await self._next()

    async def __aiter__(self) -> AsyncIterator[AudioChunk]:
        while report := await self._next():
            if report.chunk:
                yield report.chunk

    async def _next(self) -> Report | None:
        news = await self._news.get()
        if isinstance(news, WorkbenchError):
            self.finish_reason = "failed"
            raise news
        if news:
            self._engine.adopt(news.steps, self.serial)
            self.sample_rate, self.finish_reason = news.sample_rate, news.finish_reason
            self.committed_chars, self.warnings = news.committed_chars, news.warnings
            self.usage = news.usage
        return news

    def _call(self, loop: asyncio.AbstractEventLoop, order: Order, token: str | None) -> None:
        def post(news: News | None) -> None:
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(self._news.put_nowait, news)

        try:
            with closing(self._gpu(order, token)) as answers:
                for news in answers:
                    if self._is_left:
                        break
                    post(news)
        except Exception as error:
            post(_as_failure(error))
        post(None)

    def _prepare(self, text: Iterable[str], model: str, options: dict[str, Any]) -> Order:
        """All that can be done before the GPU is taken. A call's arguments go in once, whole."""
        is_dummy = model in self._engine.bank.models.dummies
        if not is_dummy and model in CATALOG:
            for repo in (CATALOG[model].hub_id, *CATALOG[model].more_repos):
                hub.fetch_all(repo)
        load_format = "dummy" if is_dummy else "auto"
        return Order("".join(text), model, options, load_format, store.visitor_folder.get())


def _as_failure(error: Exception) -> WorkbenchError:
    if isinstance(error, WorkbenchError):
        return error
    _log.error("A call to the GPU failed", exc_info=error)
    return FaultError(f"The call to the GPU failed: {one_line(error)}. Try it again.")
