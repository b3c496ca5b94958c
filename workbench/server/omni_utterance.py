"""One utterance on the Omni socket, from its first text to `session.done`."""

import asyncio
import base64
import uuid
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from workbench.audio.chunk import WordTime
from workbench.audio.encoder import STREAM_RATE
from workbench.engine.failures import as_failure
from workbench.errors import WorkbenchError
from workbench.server.encoding import encode_file, encode_stream
from workbench.server.errors import describe
from workbench.server.omni_messages import SessionConfig
from workbench.server.request_log import ServedRequest
from workbench.server.service import Service, SpeechLike
from workbench.server.socket_text import SocketText

_PCM_BYTES_PER_MS = 2 * STREAM_RATE // 1000


def error_message(error: WorkbenchError, **more: object) -> dict[str, object]:
    _, detail = describe(error)
    return {"type": "error", "message": detail.message, "code": detail.code, **more}


class OmniUtterance:
    """All of its text is one request, so the voice does not start afresh with each sentence."""

    def __init__(
        self, service: Service, socket: WebSocket, config: SessionConfig, index: int
    ) -> None:
        self._service, self._socket, self._config, self._index = service, socket, config, index
        self._id, self._text = uuid.uuid4().hex, SocketText(service.quota(socket))
        self._can_start, self._has_ended = asyncio.Event(), asyncio.Event()
        self._speaking: asyncio.Task[None] | None = None
        self._error: WorkbenchError | None = None
        self._is_cancelled = self._has_started = False
        self._sent_bytes = self._sent_chunks = self._refused_chars = 0
        self.sent_at_s = 0.0

    def add_text(self, text: str) -> None:
        if not (self._error or self._has_ended.is_set()):
            try:
                self._text.add(text)
            except WorkbenchError as error:
                self._error, self._refused_chars = error, self._text.num_chars + len(text)
                self._stop_speaking()
                return
            if text.strip() and self._config.split_granularity != "none":
                self._can_start.set()

    def end_text(self) -> None:
        self._text.close()
        self._can_start.set()
        self._has_ended.set()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._stop_speaking()
        self._has_ended.set()

    async def run(self) -> None:
        await self._can_start.wait()
        if self._text.text.strip() and not (self._is_cancelled or self._error):
            self._speaking = asyncio.create_task(self._speak())
            await asyncio.wait([self._speaking])
            if not self._speaking.cancelled():
                self._speaking.result()
        elif self._error:
            self._log_refusal(self._error)
        self._text.close()
        if self._error:
            more = {"utterance_index": self._index, "partial_audio": self._sent_bytes > 0}
            await self._socket.send_json(error_message(self._error, request_id=self._id, **more))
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

    def _log_refusal(self, error: WorkbenchError) -> None:
        """Its text was over a limit before it could start."""
        service, config = self._service, self._config
        options = {"model": service.resolve_model(config.model), **config.labels(service)}
        refused = ServedRequest.of(self._socket, self._id, self._refused_chars, options)
        service.requests.end(refused, error)

    def _stop_speaking(self) -> None:
        if self._speaking:
            self._speaking.cancel()
        self._can_start.set()

    async def _speak(self) -> None:
        try:
            served = self._config.unchecked(self._socket, self._id, self._text.num_chars)
            with self._service.requests.checking(served):
                options = await self._config.speak_options(self._service)
            speaking = self._service.speaking(self._socket, self._text, options, self._id)
            async with speaking as speech:
                with suppress(WebSocketDisconnect):  # the socket closed during a send
                    await self._send_speech(speech)
        except WorkbenchError as error:
            self._error = error
        except Exception as error:  # such as a full disk, for a file that is not streamed
            self._error = as_failure(error, "the server")

    async def _send_speech(self, speech: SpeechLike) -> None:
        config, words = self._config, list[WordTime]()
        if not config.is_streamed:
            max_s = self._service.limits.spooled_s
            async for data in encode_file(speech, config.response_format, max_s):
                await self._send_audio(data)
            return
        async for data, chunk in encode_stream(speech, config.response_format):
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
            simulated = self._service.simulated  # a browser cannot read the handshake's headers
            await self._send(
                "audio.start",
                request_id=self._id,
                sentence_text=self._text.text.strip(),
                format=config.response_format,
                sample_rate=STREAM_RATE,
                word_timestamps=config.word_timestamps,
                **({"simulated": simulated} if simulated else {}),
            )
        if config.word_timestamps:
            position = {
                "chunk_id": self._sent_chunks,
                "chunk_start_ms": round(self._sent_bytes / _PCM_BYTES_PER_MS),
                "chunk_end_ms": round((self._sent_bytes + len(data)) / _PCM_BYTES_PER_MS),
            }
            audio = base64.b64encode(data).decode()
            await self._send(
                "audio.chunk", sample_rate=STREAM_RATE, audio_b64=audio, **position | times
            )
        else:
            await self._socket.send_bytes(data)
        self._sent_bytes += len(data)
        self._sent_chunks += 1
        self.sent_at_s = asyncio.get_running_loop().time()

    async def _send(self, kind: str, **fields: Any) -> None:
        position = {"utterance_index": self._index, "sentence_index": 0}
        await self._socket.send_json({"type": kind, **position, **fields})


def _timestamp(word: WordTime) -> dict[str, object]:
    start_ms, end_ms = round(1000 * word.start_s), round(1000 * word.end_s)
    return {"word": word.text, "start_ms": start_ms, "end_ms": end_ms}
