"""One request from a visitor: text in, and audio out as binary frames."""

import asyncio
import struct
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import asdict
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from workbench.audio.chunk import WordTime
from workbench.audio.encoder import to_pcm16
from workbench.audio.subtitles import SUBTITLE_FORMATS, Subtitles
from workbench.engine.aio import asking, in_thread
from workbench.engine.answer import Answer
from workbench.engine.engine import Engine
from workbench.engine.failures import as_failure
from workbench.errors import QueueFullError, WorkbenchError
from workbench.server.errors import describe
from workbench.server.family_options import check_family_options
from workbench.server.service import SpeechLike
from workbench.server.socket_text import SocketText
from workbench.text.dictionary_files import parse_pronunciations
from workbench.ui.backend.messages import Played, StartSpeech
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.stand_in import speaking_for
from workbench.ui.backend.voice_messages import BAKE_CHARS, UploadedClip
from workbench.ui.zerogpu.tokens import ticket_sender

_MAX_LEAD_S = 20.0  # audio sent ahead of its playing time
_ANSWER_CHARS = 1000  # what an answer costs a visitor
_SENTENCE_CHARS = 100  # the least that it is worth waiting to speak


class PageUtterance:
    """If `engine` is simulated, it gives only the timing, and Piper is heard.

    `on_request` is given the serial number of each request that it makes of `engine`.
    """

    def __init__(
        self,
        shared: SharedPageState,
        engine: Engine,
        socket: WebSocket,
        message: StartSpeech,
        on_request: Callable[[int], None],
    ) -> None:
        self._on_request = on_request
        self._service, self._socket, self._number = shared.service, socket, message.utterance
        self._engine, self._voice_engine = engine, shared.voice_engine
        self._quota, self._expected_chars = self._service.quota(socket), message.num_chars
        self._text = SocketText(self._quota)
        self._admit(message)
        if message.text is not None or message.chat:
            self._text.close()
        self._reported = (0, 0)
        self._speech: SpeechLike | None = None
        self._answering: asyncio.Task[None] | None = None
        self._received_chars = 0 if message.chat else len(message.text or "")
        self._task = asyncio.create_task(self._run(message))
        self._task.add_done_callback(lambda _: self._release())

    @property
    def number(self) -> int:
        return self._number

    def _admit(self, message: StartSpeech) -> None:
        """Refuse at once a text that would run into a limit midway, and charge for any extras."""
        num_chars = len(message.text or "") or message.num_chars
        extra_chars = _ANSWER_CHARS + num_chars if message.chat else 0
        if isinstance(message.voice, UploadedClip):
            if self._engine.simulated:
                raise WorkbenchError("A simulated server cannot clone. Choose real hardware.")
            extra_chars += BAKE_CHARS
        self._quota.check_length(num_chars)
        self._quota.chars.check(extra_chars if message.chat else extra_chars + num_chars)
        self._quota.charge(extra_chars)

    def add_text(self, text: str, last: bool) -> None:
        """If a limit refuses it, the text ends there, and what has come so far is still spoken."""
        try:
            self._text.add(text)
        except WorkbenchError as error:
            self._text.close()
            if isinstance(error, QueueFullError):  # give the wait for a text, not for one token
                self._quota.chars.check(max(self._expected_chars, len(text), _SENTENCE_CHARS))
            raise
        if last:
            self._text.close()

    def report_played(self, message: Played) -> None:
        if self._speech and message.utterance == self._number:
            self._speech.report_played(message.played_s)

    def stop(self) -> None:
        self._task.cancel()

    async def report_progress(self) -> None:
        received = self._received_chars + self._text.num_chars
        progress = (received, self._speech.committed_chars if self._speech else self._reported[1])
        if progress != self._reported:
            self._reported = progress
            await self._send("progress", received=progress[0], committed=progress[1])

    def _release(self) -> None:
        """Drop the `Speech`, which keeps its audio: a page can stay open for days."""
        self._text.close()
        self._speech = None

    async def _run(self, message: StartSpeech) -> None:
        text: Iterable[str] = self._text if message.text is None else message.text
        options = message.model_dump(
            include={"model", "voice", "speed", "normalize", "instructions"}
        )
        if isinstance(message.voice, UploadedClip):
            options["voice"] = message.voice.as_clip()
        is_simulated = self._engine.simulated is not None
        ticket_sender.set(lambda ticket: self._send("gpu ticket", ticket=ticket))
        with suppress(WebSocketDisconnect):  # the socket closed during a send
            try:
                options |= await check_family_options(
                    self._service, message.model, message.family_options
                )
                options["pronunciations"] = await in_thread(
                    lambda: parse_pronunciations(message.pronunciations, "the pronunciations")
                )
                real = await in_thread(self._voice_engine.get) if is_simulated else self._engine
                async with AsyncExitStack() as stack:
                    if message.chat:
                        text = answer = await stack.enter_async_context(
                            asking(real, message.text or "", **message.chat.model_dump())
                        )
                        if not is_simulated:
                            self._on_request(answer.serial)
                        self._answering = asyncio.create_task(self._send_answer(answer))
                        stack.callback(self._answering.cancel)
                    speaking: AbstractAsyncContextManager[SpeechLike]
                    if is_simulated:
                        options = self._service.with_dictionary(options)
                        speaking = speaking_for(self._engine, real, self._quota, text, options)
                    else:
                        speaking = self._service.speaking(self._socket, text, options)
                    self._speech = await stack.enter_async_context(speaking)
                    self._on_request(self._speech.serial)
                    await self._send_speech(self._speech)
            except WebSocketDisconnect:
                raise
            except Exception as error:
                failure = as_failure(error, "the server")
                await self._send("error", message=describe(failure)[1].message)

    async def _send_answer(self, answer: Answer) -> None:
        # If the answer fails, the speech fails too and reports the error.
        with suppress(WebSocketDisconnect, WorkbenchError):
            # A real answer has no lane in a simulation.
            await self._send("answering", serial=None if self._engine.simulated else answer.serial)
            async for piece in answer:
                await self._send("written", text=piece)
                self._received_chars += len(piece)
            await self._send("answered", reason=answer.finish_reason)

    async def _send_speech(self, speech: SpeechLike) -> None:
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
        if self._answering:
            await self._answering
        await self.report_progress()
        subtitles = {form: Subtitles(form).add(words, last=True) for form in SUBTITLE_FORMATS}
        await self._send(
            "ended", reason=speech.finish_reason, warnings=speech.warnings, subtitles=subtitles
        )

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._socket.send_json({"type": kind, "utterance": self._number, **fields})
