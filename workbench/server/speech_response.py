"""The response of `POST /v1/audio/speech`."""

import asyncio
import base64
import json
import math
import os
import time
from contextlib import aclosing
from dataclasses import asdict
from urllib.parse import quote

from fastapi import Request, Response
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from workbench.audio.encoder import FORMATS
from workbench.errors import WorkbenchError
from workbench.scheduler.work import CHARS_PER_S, SHORT_TEXT_S
from workbench.server.encoding import PART_BYTES, encode_stream, encode_word, whole_file
from workbench.server.errors import HttpError, describe, error_response, try_later
from workbench.server.origin import caller_of
from workbench.server.schemas import SpeechRequest
from workbench.server.service import Service, SpeechLike
from workbench.server.unknown_fields import IGNORED_HEADER

OVERLOADED_S = 5.0
_FRAME_S = 0.08  # counted as one token, for a model that has no tokens
_OPENAI_MAX_CHARS = 4096
_Key = tuple[str, str, str]  # the client's address and Authorization header, and the request's id


class SpeechResponse(Response):
    """Unlike `StreamingResponse`, it sends no headers until the first audio exists.

    So an early failure still gets a status, and a request that is queued can still be aborted.
    """

    def __init__(
        self, service: Service, request: Request, body: SpeechRequest, request_id: str
    ) -> None:
        super().__init__()
        self._service, self._request, self._body, self._id = service, request, body, request_id
        self._is_sse, self._has_started = body.stream_format == "sse", False
        self._is_whole = not self._is_sse and _wants_whole_file(body, request.headers)
        self._length_header: dict[str, str] = {}
        self._id_header = {"x-request-id": quote(request_id, safe="")}
        self._served = body.unchecked(request, request_id, len(body.input))
        self.is_long, self.priority = _is_long(body), body.priority
        self.waiting_since_s = math.inf  # finite while the request waits for its first audio

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        try:
            await self._stream_until_disconnect(receive)
        except WorkbenchError as error:
            if not self._has_started:
                refusal = error_response(error)
                refusal.headers.update(self._id_header)
                await refusal(scope, receive, send)
            elif self._is_sse:
                await self._write_event(type="error", error=describe(error)[1].model_dump())
                await self._write(b"", is_last=True)
            else:  # the server drops the connection, so the client knows that audio is missing
                raise ConnectionAbortedError(str(error)) from None

    async def _stream(self) -> None:
        service, body = self._service, self._body
        with service.requests.checking(served := self._served):
            options = await body.speak_options(service)
            served.model, served.tags = options["model"], options["tags"]
            running_responses(self._request).check_load(self)
        async with service.speaking(self._request, body.input, options, self._id) as speech:
            if body.realtime:  # other work waits by design, which is no sign of overload
                self.waiting_since_s = time.monotonic()
            if self._is_sse:
                await self._send_events(speech)
            elif self._is_whole:
                await self._send_file(speech)
            else:
                await self._send_audio(speech)
        await self._write(b"", is_last=True)

    async def _send_audio(self, speech: SpeechLike) -> None:
        body = self._body
        async with aclosing(encode_stream(speech, body.response_format, body.sample_rate)) as parts:
            async for data, _ in parts:
                if data:
                    await self._write(data)

    async def _send_events(self, speech: SpeechLike) -> None:
        body, audio_s = self._body, 0.0
        words: list[dict[str, object]] = []  # whose audio is still in the codec
        async with aclosing(encode_stream(speech, body.response_format, body.sample_rate)) as parts:
            async for data, chunk in parts:
                if chunk:
                    audio_s += chunk.duration_s
                    words += map(encode_word, chunk.words if body.word_timestamps else ())
                if data or (words and not chunk):
                    audio = base64.b64encode(data).decode()
                    timed = {"words": words} if body.word_timestamps else {}
                    await self._write_event(type="speech.audio.delta", audio=audio, **timed)
                    words = []
        counted = {"input_tokens": len(body.input), "output_tokens": math.ceil(audio_s / _FRAME_S)}
        usage = asdict(speech.usage) if speech.usage else counted
        usage["total_tokens"] = sum(usage.values())
        await self._write_event(type="speech.audio.done", usage=usage)

    async def _send_file(self, speech: SpeechLike) -> None:
        body, max_s = self._body, self._service.limits.spooled_s
        async with whole_file(
            speech, body.response_format, max_s, "Set stream", body.sample_rate, self._end_wait
        ) as file:
            self._length_header = {"content-length": str(file.seek(0, os.SEEK_END))}
            file.seek(0)
            while part := file.read(PART_BYTES):
                await self._write(part)

    def _end_wait(self) -> None:
        self.waiting_since_s = math.inf

    async def _stream_until_disconnect(self, receive: Receive) -> None:
        running, key = running_responses(self._request), _key(self._request, self._id)
        if key in running:
            problem = f"The request id {self._id!r} is in use. Choose another."
            with self._service.requests.checking(self._served):
                raise WorkbenchError(problem).about("request_id")
        task = self.task = asyncio.create_task(self._stream())
        running[key] = self
        disconnect = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del running[key]
            has_left = disconnect.done()
            disconnect.cancel()
            task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        elif self._has_started and not (self._is_sse or self._is_whole):
            await self._write(b"", is_last=True)
        elif not (self._has_started and has_left):
            raise HttpError("The request was aborted.", 499, "request_aborted")

    async def _write_event(self, **fields: object) -> None:
        await self._write(f"data: {json.dumps(fields)}\n\n".encode())

    async def _write(self, data: bytes, is_last: bool = False) -> None:
        if not self._has_started:
            self._has_started = True
            self._end_wait()
            audio_type = FORMATS[self._body.response_format].media_type
            media_type = "text/event-stream" if self._is_sse else audio_type
            headers = self._id_header | self._length_header | self._service.speech_headers
            if ignored := self._body.ignored:
                headers[IGNORED_HEADER] = ", ".join(ignored)
            await self._send(stream_start(media_type, headers))
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})


class RunningResponses(dict[_Key, SpeechResponse]):
    def check_load(self, new: SpeechResponse) -> None:
        # A short text overtakes long ones, and any text a lower priority. Those do not delay it.
        ahead = (
            each
            for each in self.values()
            if each.priority >= new.priority and (new.is_long or not each.is_long)
        )
        oldest_s = min((each.waiting_since_s for each in ahead), default=math.inf)
        if time.monotonic() - oldest_s > OVERLOADED_S:
            problem = f"Requests are waiting over {OVERLOADED_S:.0f} s for audio."
            raise try_later(problem, OVERLOADED_S)

    def abort(self, request: Request, request_id: str) -> None:
        if not (response := self.get(_key(request, request_id))):
            problem = f"No request of yours named {request_id[:256]!r} is running."
            raise HttpError(problem, 404, "request_not_found")
        response.task.cancel()


def running_responses(request: Request) -> RunningResponses:
    running: RunningResponses = request.app.state.running_responses
    return running


def stream_start(media_type: str, extra_headers: dict[str, str]) -> Message:
    """The ASGI message that starts a streamed response."""
    headers = {
        "content-type": media_type,
        "cache-control": "no-store, no-transform",
        "x-accel-buffering": "no",  # nginx would hold the stream back until its buffer is full
        **extra_headers,
    }
    return {"type": "http.response.start", "status": 200, "headers": Headers(headers).raw}


def _key(request: Request, request_id: str) -> _Key:
    return *caller_of(request), request_id


def _wants_whole_file(body: SpeechRequest, headers: Headers) -> bool:
    """OpenAI's Python SDK has no `stream`, but says whether it will read the reply as it comes.

    If it will not, a WAV or a FLAC gains a true header, and its caller waits no longer.
    """
    if "stream" in body.model_fields_set:
        return not body.stream
    is_sdk = headers.get("x-stainless-lang") == "python"
    reads_whole = is_sdk and headers.get("x-stainless-raw-response") != "stream"
    is_short = len(body.input) <= _OPENAI_MAX_CHARS  # a longer one could outlast its timeout
    return reads_whole and is_short and body.response_format in ("wav", "flac")


def _is_long(body: SpeechRequest) -> bool:
    return len(body.input) / (CHARS_PER_S * body.speed) > SHORT_TEXT_S
