"""One request from a visitor: text in, and audio out as binary frames."""

import asyncio
import struct
import time
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from workbench.audio.chunk import WordTime
from workbench.audio.encoder import to_pcm16
from workbench.audio.subtitles import SUBTITLE_FORMATS, Subtitles
from workbench.engine.aio import asking, in_thread
from workbench.engine.answer import Answer
from workbench.engine.failures import as_failure
from workbench.errors import WorkbenchError
from workbench.server.inbox import Inbox
from workbench.server.messages import Speak
from workbench.server.service import Service, Spoken
from workbench.server.wire import describe
from workbench.text.dictionary_files import parse_pronunciations

_MAX_LEAD_S = 20.0  # audio sent ahead of its playing time
_ANSWER_CHARS = 1000  # what an answer costs a visitor


class Utterance:
    def __init__(self, service: Service, socket: WebSocket, ask: Speak) -> None:
        self._service, self._socket, self._number = service, socket, ask.utterance
        self._inbox = Inbox(account := service.account(socket))
        if ask.chat:
            account.check_length(len(ask.text or ""))
            account.pay(len(ask.text or "") + _ANSWER_CHARS)
        if ask.text is not None or ask.chat:
            self._inbox.close()
        self._reported = (0, 0)
        self._speech: Spoken | None = None
        self._writing: asyncio.Task[None] | None = None
        self._received_chars = 0 if ask.chat else len(ask.text or "")
        self._task = asyncio.create_task(self._run(ask))
        self._task.add_done_callback(lambda _: self._let_go())

    def add_text(self, text: str, last: bool) -> None:
        try:
            self._inbox.add(text)
        except WorkbenchError:  # what has come so far is still spoken
            self._inbox.close()
            raise
        if last:
            self._inbox.close()

    def stop(self) -> None:
        self._task.cancel()

    async def report_progress(self) -> None:
        received = self._received_chars + self._inbox.num_chars
        progress = (received, self._speech.committed_chars if self._speech else self._reported[1])
        if progress != self._reported:
            self._reported = progress
            await self._send("progress", received=progress[0], committed=progress[1])

    def _let_go(self) -> None:
        """A page can stay open for days, and a `Speech` keeps its audio."""
        self._inbox.close()
        self._speech = None

    async def _run(self, ask: Speak) -> None:
        text: Iterable[str] = self._inbox if ask.text is None else ask.text
        options = ask.model_dump(
            include={"model", "voice", "speed", "normalize", "instructions", "refine"}
        )
        with suppress(WebSocketDisconnect):  # the socket closed under a send
            try:
                options["pronunciations"] = await in_thread(
                    lambda: parse_pronunciations(ask.pronunciations, "the pronunciations")
                )
                async with AsyncExitStack() as stack:
                    if ask.chat:
                        text = answer = await stack.enter_async_context(
                            asking(self._service.engine, ask.text or "", **ask.chat.model_dump())
                        )
                        self._writing = asyncio.create_task(self._relay_answer(answer))
                        stack.callback(self._writing.cancel)
                    self._speech = await stack.enter_async_context(
                        self._service.speaking(
                            self._socket, text, fetch_gpu_token=self._fetch_gpu_token, **options
                        )
                    )
                    await self._relay(self._speech)
            except WebSocketDisconnect:
                raise
            except Exception as error:
                failure = as_failure(error, "the server")
                await self._send("error", message=describe(failure)[1]["message"])

    async def _fetch_gpu_token(self) -> str | None:
        return await self._service.gpu_tokens.fetch(
            lambda ticket: self._send("gpu ticket", ticket=ticket)
        )

    async def _relay_answer(self, answer: Answer) -> None:
        # Its failure is also the speech's, which reports it.
        with suppress(WebSocketDisconnect, WorkbenchError):
            await self._send("answering", serial=answer.serial)
            async for piece in answer:
                await self._send("written", text=piece)
                self._received_chars += len(piece)
            await self._send("answered", reason=answer.finish_reason)

    async def _relay(self, speech: Spoken) -> None:
        await self._send("started", serial=speech.serial, sample_rate=speech.sample_rate)
        heard_by_s = 0.0
        words: list[WordTime] = []
        async for chunk in speech:
            header = struct.pack("<I", self._number)
            await self._socket.send_bytes(header + to_pcm16(chunk.samples).tobytes())
            await self.report_progress()
            if chunk.words:
                words += chunk.words
                await self._send("words", words=[asdict(word) for word in chunk.words])
            heard_by_s = max(heard_by_s, time.monotonic()) + chunk.duration_s
            if (early_s := heard_by_s - time.monotonic() - _MAX_LEAD_S) > 0:
                await asyncio.sleep(early_s)
        if self._writing:
            await self._writing
        await self.report_progress()
        subtitles = {form: Subtitles(form).add(words, last=True) for form in SUBTITLE_FORMATS}
        await self._send(
            "ended", reason=speech.finish_reason, warnings=speech.warnings, subtitles=subtitles
        )

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._socket.send_json({"type": kind, "utterance": self._number, **fields})
