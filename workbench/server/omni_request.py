"""One request on the Omni socket: an utterance, or its text up to an `input.commit`."""

import asyncio
import base64
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from workbench.audio.chunk import WordTime
from workbench.engine.failures import as_failure
from workbench.errors import WorkbenchError
from workbench.server.encoding import encode_file, encode_stream, encode_word
from workbench.server.errors import describe
from workbench.server.omni_messages import SAMPLE_BYTES, SessionConfig
from workbench.server.omni_playback import ClientPlayback
from workbench.server.request_log import ServedRequest
from workbench.server.service import Service, SpeechLike
from workbench.server.socket_text import SocketText


def error_message(error: WorkbenchError, **more: object) -> dict[str, object]:
    _, detail = describe(error)
    fields = {"code": detail.code, "param": detail.param, "error_type": detail.type}
    return {"type": "error", "message": detail.message, **fields, **more}


@dataclass
class Utterance:
    """The text up to an `input.done`. Both protocols call each of its requests a sentence."""

    session_id: str
    index: int
    sentences: int = 0  # whose audio has been sent
    commits: int = 0  # that have been answered


class OmniRequest:
    """It is not split into sentences, so the voice does not start afresh with each."""

    def __init__(
        self,
        service: Service,
        socket: WebSocket,
        config: SessionConfig,
        utterance: Utterance,
        playback: ClientPlayback,
    ) -> None:
        self._service, self._socket, self._playback = service, socket, playback
        self._utterance, self._config = utterance, config
        self._id, self._text = uuid.uuid4().hex, SocketText(service.quota(socket))
        self._can_start, self._has_ended = asyncio.Event(), asyncio.Event()
        self._speaking: asyncio.Task[None] | None = None
        self._speech: SpeechLike | None = None
        self._error: WorkbenchError | None = None
        self._is_cancelled = self._is_commit = self._has_started = False
        self._sent_bytes = self._sent_chunks = self._refused_chars = 0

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

    def flush(self) -> None:
        self._text.flush()
        if self._text.has_words:
            self._can_start.set()

    def end_text(self, is_commit: bool) -> None:
        self._is_commit = is_commit
        self._text.close()
        self._can_start.set()
        self._has_ended.set()

    def report_played(self, request_id: str, played_s: float) -> None:
        """A client that is still playing an earlier request has played none of this one."""
        if self._speech and self._has_started:
            self._speech.report_played(played_s if request_id == self._id else 0.0)

    def cancel(self) -> None:
        self._is_cancelled = True
        self._stop_speaking()
        self._has_ended.set()

    async def run(self) -> None:
        await self._can_start.wait()
        if self._text.has_words and not (self._is_cancelled or self._error):
            self._speaking = asyncio.create_task(self._speak())
            await asyncio.wait([self._speaking])
            if not self._speaking.cancelled():
                self._speaking.result()
        elif self._error:
            self._log_refusal(self._error)
        self._text.close()
        self._speech = None
        if self._error:
            more = {"utterance_index": self._utterance.index, "partial_audio": self._sent_bytes > 0}
            await self._socket.send_json(error_message(self._error, request_id=self._id, **more))
        if self._has_started:
            await self._send(
                "audio.done", id=self._id, total_bytes=self._sent_bytes, error=bool(self._error)
            )
            self._utterance.sentences += 1
        await self._has_ended.wait()
        await self._socket.send_json(self._last_message())

    def _last_message(self) -> dict[str, object]:
        utterance = self._utterance
        message: dict[str, object] = {
            "type": "input.committed" if self._is_commit else "session.done",
            "utterance_index": utterance.index,
            "total_sentences": utterance.sentences,
        }
        if self._is_commit:
            message["segment_index"] = utterance.commits
            message["segment_sentences"] = int(self._has_started)
            utterance.commits += 1
        if self._config.is_sglang:
            message["session_id"] = utterance.session_id
        if self._is_cancelled:
            message["cancelled"] = True
        return message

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
            async with speaking as self._speech:
                with suppress(WebSocketDisconnect):  # the socket closed during a send
                    await self._send_speech(self._speech)
        except WorkbenchError as error:
            self._error = error
        except Exception as error:  # such as a full disk, for a file that is not streamed
            self._error = as_failure(error, "the server")

    async def _send_speech(self, speech: SpeechLike) -> None:
        config, words = self._config, list[WordTime]()
        name, rate = config.response_format, config.output_rate
        if not config.is_streamed:
            max_s = self._service.limits.spooled_s
            async for data in encode_file(speech, name, max_s, sample_rate=rate):
                await self._send_audio(speech, data)
            self._playback.add_audio(speech.heard_text.audio_s)
            return
        async for data, chunk in encode_stream(speech, name, rate):
            new = chunk.words if chunk and config.word_timestamps else ()
            words += new
            if data or new:
                await self._send_audio(
                    speech, data, timestamps=None, words=[*map(encode_word, new)]
                )
            self._playback.add_audio(chunk.duration_s if chunk else 0)
        if config.word_timestamps:
            all_words = [*map(encode_word, words)]
            await self._send_audio(speech, b"", timestamps=all_words, chunk_start_ms=0)

    async def _send_audio(self, speech: SpeechLike, data: bytes, **times: object) -> None:
        config = self._config
        if not self._has_started:
            self._has_started = True
            self._playback.add_request(self._id, speech.heard_text)
            await self._send_start()
        if config.word_timestamps:
            bytes_per_ms = SAMPLE_BYTES[config.response_format] * config.output_rate / 1000
            fields = {
                "chunk_id": self._sent_chunks,
                "chunk_start_ms": round(self._sent_bytes / bytes_per_ms),
                "chunk_end_ms": round((self._sent_bytes + len(data)) / bytes_per_ms),
                "sample_rate": config.output_rate,
                "channels": 1,
                "audio_b64": base64.b64encode(data).decode(),
            }
            await self._send("audio.chunk", **fields | times)
        else:
            await self._socket.send_bytes(data)
        self._sent_bytes += len(data)
        self._sent_chunks += 1

    async def _send_start(self) -> None:
        config = self._config
        # A browser cannot read the handshake's headers, so what HTTP says in headers is here.
        notes = {"simulated": self._service.simulated, "ignored": config.ignored}
        await self._send(
            "audio.start",
            request_id=self._id,
            id=self._id,
            sentence_text=self._text.text.strip(),
            format=config.response_format,
            sample_rate=config.output_rate,
            channels=1,
            word_timestamps=config.word_timestamps,
            **{name: note for name, note in notes.items() if note},
        )

    async def _send(self, kind: str, **fields: Any) -> None:
        utterance = self._utterance
        position = {"utterance_index": utterance.index, "sentence_index": utterance.sentences}
        await self._socket.send_json({"type": kind, **position, **fields})
