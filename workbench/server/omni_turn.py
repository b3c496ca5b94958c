"""One utterance on the Omni socket, from its first text to `session.done`."""

import asyncio
import base64
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from workbench.audio.chunk import WordTime
from workbench.audio.encoder import STREAM_RATE
from workbench.engine.failures import as_failure
from workbench.errors import WorkbenchError
from workbench.server.encoding import encoded, encoded_whole
from workbench.server.inbox import Inbox
from workbench.server.omni_messages import Config
from workbench.server.service import Service, Spoken
from workbench.server.wire import describe

_PCM_BYTES_PER_MS = 2 * STREAM_RATE // 1000


def error_message(error: WorkbenchError, **more: object) -> dict[str, object]:
    body = describe(error)[1]
    return {"type": "error", "message": body["message"], "code": body["code"], **more}


class Turn:
    """All of its text is one request, so the voice does not start afresh with each sentence."""

    def __init__(self, service: Service, socket: WebSocket, config: Config, index: int) -> None:
        self._service, self._socket, self._config, self._index = service, socket, config, index
        self._inbox = Inbox(service.account(socket))
        self._has_words, self._has_ended = asyncio.Event(), asyncio.Event()
        self._speaking: asyncio.Task[None] | None = None
        self._error: WorkbenchError | None = None
        self._is_cancelled = self._has_started = False
        self._sent_bytes = self._sent_chunks = 0
        self.sent_at_s = 0.0

    def add_text(self, text: str) -> None:
        if not (self._error or self._has_ended.is_set()):
            try:
                self._inbox.add(text)
            except WorkbenchError as error:
                self._error = error
                self._halt()
                return
            if text.strip() and self._config.split_granularity != "none":
                self._has_words.set()

    def end_text(self) -> None:
        self._inbox.close()
        self._has_words.set()
        self._has_ended.set()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._halt()
        self._has_ended.set()

    async def run(self) -> None:
        await self._has_words.wait()
        if self._inbox.text.strip() and not (self._is_cancelled or self._error):
            self._speaking = asyncio.create_task(self._speak())
            await asyncio.wait([self._speaking])
            if not self._speaking.cancelled():
                self._speaking.result()
        self._inbox.close()
        if self._error:
            more = {"utterance_index": self._index, "partial_audio": self._sent_bytes > 0}
            await self._socket.send_json(error_message(self._error, **more))
        if self._has_started:
            await self._send("audio.done", total_bytes=self._sent_bytes, error=bool(self._error))
        await self._has_ended.wait()
        await self._socket.send_json(
            {
                "type": "session.done",
                "utterance_index": self._index,
                "total_sentences": int(self._has_started),
                **({"cancelled": True} if self._is_cancelled else {}),
            }
        )

    def _halt(self) -> None:
        if self._speaking:
            self._speaking.cancel()
        self._has_words.set()

    async def _speak(self) -> None:
        try:
            options = await self._config.options(self._service)
            async with self._service.speaking(self._socket, self._inbox, **options) as speech:
                with suppress(WebSocketDisconnect):  # it closed under a send
                    await self._relay(speech)
        except WorkbenchError as error:
            self._error = error
        except Exception as error:  # such as a full disk under the spool
            self._error = as_failure(error, "the server")

    async def _relay(self, speech: Spoken) -> None:
        config, words = self._config, list[WordTime]()
        if not config.is_streamed:
            most_s = self._service.limits.spooled_s
            async for data in encoded_whole(speech, config.response_format, most_s):
                await self._send_audio(data)
            return
        async for data, chunk in encoded(speech, config.response_format):
            new = chunk.words if chunk and config.word_timestamps else ()
            words += new
            if data or new:
                await self._send_audio(data, timestamps=None, words=[*map(_timestamp, new)])
        if config.word_timestamps:
            await self._send_audio(b"", timestamps=[*map(_timestamp, words)], chunk_start_ms=0)

    async def _send_audio(self, data: bytes, **times: object) -> None:
        config = self._config
        if not self._has_started:
            self._has_started = True
            await self._send(
                "audio.start",
                sentence_text=self._inbox.text.strip(),
                format=config.response_format,
                sample_rate=STREAM_RATE,
                word_timestamps=config.word_timestamps,
            )
        if config.word_timestamps:
            place = {
                "chunk_id": self._sent_chunks,
                "chunk_start_ms": round(self._sent_bytes / _PCM_BYTES_PER_MS),
                "chunk_end_ms": round((self._sent_bytes + len(data)) / _PCM_BYTES_PER_MS),
            }
            audio = base64.b64encode(data).decode()
            await self._send(
                "audio.chunk", sample_rate=STREAM_RATE, audio_b64=audio, **place | times
            )
        else:
            await self._socket.send_bytes(data)
        self._sent_bytes += len(data)
        self._sent_chunks += 1
        self.sent_at_s = asyncio.get_running_loop().time()

    async def _send(self, kind: str, **fields: Any) -> None:
        place = {"utterance_index": self._index, "sentence_index": 0}
        await self._socket.send_json({"type": kind, **place, **fields})


def _timestamp(word: WordTime) -> dict[str, object]:
    start_ms, end_ms = round(1000 * word.start_s), round(1000 * word.end_s)
    return {"word": word.text, "start_ms": start_ms, "end_ms": end_ms}
