"""Sends the requests of large models to ZeroGPU's worker."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from fastapi.requests import HTTPConnection

from workbench.audio.chunk import AudioChunk
from workbench.clock import clock
from workbench.engine.aio import in_thread
from workbench.engine.engine import Engine
from workbench.engine.heard import HeardText
from workbench.engine.text_input import Transcript
from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.models.catalog import CATALOG
from workbench.models.contract import Usage
from workbench.models.loading import hub
from workbench.scheduler.records import Arrival, Departure, FinishReason
from workbench.scheduler.work import CHARS_PER_S
from workbench.server.access import Access
from workbench.server.history_options import HistoryOptions
from workbench.server.request_log import ServedRequest
from workbench.server.service import Service, SpeechLike
from workbench.text.dictionary import SharedDictionary
from workbench.ui.zerogpu.tokens import GpuTokens
from workbench.ui.zerogpu.worker import GpuCall, GpuOutput, GpuUpdate
from workbench.voicebank import store

_log = logging.getLogger(__name__)
RunOnGpu = Callable[[GpuCall, str | None], Generator[GpuOutput, None, None]]  # takes a quota token


class ZeroGpuService(Service):
    def __init__(
        self,
        engine: Engine,
        access: Access,
        metrics: bool,
        history: HistoryOptions,
        run: RunOnGpu,
        dictionary: SharedDictionary | None = None,
    ) -> None:
        super().__init__(engine, access, metrics, history, dictionary)
        self._run, self.tokens = run, GpuTokens()

    def uses_gpu(self, model: str) -> bool:
        return self.models[model].wants_gpu

    def _start(
        self,
        connection: HTTPConnection,
        request: ServedRequest,
        text: Iterable[str],
        options: dict[str, Any],
    ) -> AbstractAsyncContextManager[SpeechLike]:
        start = self._start_on_gpu if self.uses_gpu(options["model"]) else super()._start
        return start(connection, request, text, options)

    @asynccontextmanager
    async def _start_on_gpu(
        self,
        connection: HTTPConnection,
        request: ServedRequest,
        text: Iterable[str],
        options: dict[str, Any],
    ) -> AsyncIterator[SpeechLike]:
        await in_thread(lambda: self.engine.bank.baker(options["model"]))
        with closing(_GpuSpeech(self.engine, options["model"])) as speech:
            self.requests.set_serial(request, speech.serial)  # it may fail before it starts
            describe = partial(
                self.engine.recorder.describe,
                speech.serial,
                voice=options["voice"],
                priority=request.priority,
                tags=request.tags,
            )
            describe(text=text if isinstance(text, str) else "")
            try:
                call = await in_thread(lambda: self._prepare(text, options))
            except Exception as error:
                raise speech.fail(_as_failure(error)) from None
            if not isinstance(text, str):
                describe(text=call.text)
            # The large models are autoregressive, so their words are timed after their audio.
            chars_per_s = CHARS_PER_S * (options.get("speed") or 1)
            speech.heard_text = HeardText(Transcript(call.text), chars_per_s)
            # Get the token last, since typing the text or downloading can outlast a token.
            await speech.start(self._run(call, await self.tokens.fetch(connection)))
            yield speech

    def _prepare(self, text: Iterable[str], options: dict[str, Any]) -> GpuCall:
        """Download the model and collect all of the text, before the GPU's time starts."""
        model = options["model"]
        is_dummy = model in self.engine.bank.models.dummies
        if not is_dummy and model in CATALOG:
            for repo in (CATALOG[model].hub_id, *CATALOG[model].more_repos):
                hub.fetch_all(repo)
        load_format = "dummy" if is_dummy else "auto"
        return GpuCall("".join(text), options, load_format, store.visitor_folder.get())


class _GpuSpeech:
    """Speech from the worker. Its steps are added to the engine's records, for the live view."""

    sample_rate: int
    heard_text: HeardText
    committed_chars = 0
    warnings: tuple[str, ...] = ()
    usage: Usage | None = None
    finish_reason: FinishReason | None = None

    def __init__(self, engine: Engine, model: str) -> None:
        self._engine, self._is_closed = engine, False
        self.serial = engine.adopt([Arrival(0, clock(), model, True)])
        # It has no bound: the GPU is charged by the second, so it must not wait for the reader.
        self._outputs: asyncio.Queue[GpuOutput | None] = asyncio.Queue()

    async def start(self, outputs: Generator[GpuOutput, None, None]) -> None:
        """Return once the worker has accepted the request."""
        arguments = self._read, outputs, asyncio.get_running_loop()
        threading.Thread(None, copy_context().run, "workbench-gpu", arguments, daemon=True).start()
        await self._next()

    def fail(self, error: WorkbenchError) -> WorkbenchError:
        self.finish_reason = "failed"
        self._engine.recorder.set_error(self.serial, error)
        return error

    def close(self) -> None:
        self._is_closed = True
        self._engine.adopt([Departure(0, clock(), self.finish_reason or "aborted")], self.serial)

    def report_played(self, played_s: float) -> None:
        """The worker makes all of the audio at once, wherever the player is."""

    async def __aiter__(self) -> AsyncIterator[AudioChunk]:
        while update := await self._next():
            if update.chunk:
                self.heard_text.add(update.chunk)
                yield update.chunk

    async def _next(self) -> GpuUpdate | None:
        output = await self._outputs.get()
        if isinstance(output, WorkbenchError):
            raise self.fail(output)
        if output:
            self._engine.adopt(output.steps, self.serial)
            self.sample_rate, self.finish_reason = output.sample_rate, output.finish_reason
            self.committed_chars, self.warnings = output.committed_chars, output.warnings
            self.usage = output.usage
        return output

    def _read(
        self, outputs: Generator[GpuOutput, None, None], loop: asyncio.AbstractEventLoop
    ) -> None:
        def post(output: GpuOutput | None) -> None:
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(self._outputs.put_nowait, output)

        try:
            with closing(outputs):
                for output in outputs:
                    if self._is_closed:
                        break
                    post(output)
        except Exception as error:
            post(_as_failure(error))
        post(None)


def _as_failure(error: Exception) -> WorkbenchError:
    if isinstance(error, WorkbenchError):
        return error
    _log.error("A call to the GPU failed", exc_info=error)
    return FaultError(f"The call to the GPU failed: {one_line(error)}. Try it again.")
