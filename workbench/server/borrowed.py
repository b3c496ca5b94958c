"""Speech on a GPU that is lent for one call at a time, in another process."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from contextlib import closing, suppress
from contextvars import copy_context
from typing import Any, Self

from starlette.requests import HTTPConnection

from workbench.audio.chunk import AudioChunk
from workbench.engine.clock import clock
from workbench.engine.engine import Engine
from workbench.engine.worker import Order, Report
from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.models import hub
from workbench.models.catalog import CATALOG
from workbench.models.contract import Usage
from workbench.scheduler.records import Arrival, Departure, FinishReason
from workbench.voicebank import store

_log = logging.getLogger(__name__)
News = Report | WorkbenchError
BorrowedGpu = Callable[[Order, HTTPConnection], Generator[News, None, None]]


class BorrowedSpeech:
    """It reads like a `Speech`, and its steps join the engine's records."""

    sample_rate: int
    serial = 0
    committed_chars = 0
    warnings: tuple[str, ...] = ()
    usage: Usage | None = None
    finish_reason: FinishReason | None = None

    def __init__(self, engine: Engine, gpu: BorrowedGpu, connection: HTTPConnection) -> None:
        self._engine, self._gpu, self._connection = engine, gpu, connection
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
        await asyncio.to_thread(self._engine.bank.baker, model)
        self.serial = self._engine.adopt([Arrival(0, clock(), model, True)])
        arguments = self._call, asyncio.get_running_loop(), text, model, options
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

    def _call(
        self,
        loop: asyncio.AbstractEventLoop,
        text: Iterable[str],
        model: str,
        options: dict[str, Any],
    ) -> None:
        def post(news: News | None) -> None:
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(self._news.put_nowait, news)

        try:
            order = self._prepare(text, model, options)
            if not self._is_left:
                with closing(self._gpu(order, self._connection)) as answers:
                    for news in answers:
                        if self._is_left:
                            break
                        post(news)
        except WorkbenchError as error:
            post(error)
        except Exception as error:
            _log.exception("A call to the GPU failed")
            post(FaultError(f"The call to the GPU failed: {one_line(error)}. Try it again."))
        post(None)

    def _prepare(self, text: Iterable[str], model: str, options: dict[str, Any]) -> Order:
        """All that can be done before the GPU is taken. A call's arguments go in once, whole."""
        is_dummy = model in self._engine.bank.models.dummies
        if not is_dummy and model in CATALOG:
            for repo in (CATALOG[model].hub_id, *CATALOG[model].more_repos):
                hub.fetch_all(repo)
        load_format = "dummy" if is_dummy else "auto"
        return Order("".join(text), model, options, load_format, store.locker.get())
