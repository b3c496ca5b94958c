"""`POST /v1/audio/speech` as OpenAI defines it, and the routes around it."""

import asyncio
import base64
import json
import math
import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import Field, TypeAdapter
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from workbench.audio.encoder import FORMATS, StreamFormat
from workbench.engine.aio import in_thread
from workbench.errors import WorkbenchError
from workbench.scheduler.work import CHARS_PER_S, SHORT_TEXT_S
from workbench.server.aliases import MODEL_ALIASES
from workbench.server.choices import Choices, Name, choose_model
from workbench.server.connections import cut_off
from workbench.server.encoding import encoded
from workbench.server.limits import try_later
from workbench.server.origin import client_address
from workbench.server.service import Service, Spoken
from workbench.server.wire import (
    RefusalError,
    describe,
    parse_json,
    read_body,
    refuse,
    stream_start,
)

OVERLOADED_S = 5.0
_FRAME_S = 0.08  # counted as a token of a model that has none
_Key = tuple[str, str, str]  # the caller's address and key, and the request's id


class SpeechRequest(Choices):
    model: Name
    input: Annotated[str, Field(pattern=r"\S")]
    voice: Name
    response_format: StreamFormat = "mp3"
    stream_format: Literal["audio", "sse"] = "audio"
    stream: bool = True  # other servers need it, and every answer here streams
    request_id: Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f]+$")] | None = None

    @property
    def is_long(self) -> bool:
        return len(self.input) / (CHARS_PER_S * self.speed) > SHORT_TEXT_S


_REQUEST = TypeAdapter(SpeechRequest)


class OpenAiRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._running: dict[_Key, _Reply] = {}

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/v1/audio/speech", self._speak, methods=["POST"]),
            Route("/v1/audio/speech/{id:path}", self._abort, methods=["DELETE"]),
            Route("/v1/models", self._list_models),
            Route("/v1/models/{id:path}", self._show_model),
            Route("/v1/audio/models", self._list_models),
            Route("/v1/audio/voices", self._list_voices),
        ]

    async def _speak(self, request: Request) -> Response:
        ask = parse_json(_REQUEST, await read_body(request), "body")
        # A short text passes long ones in the queue, so their wait says nothing about its own.
        ahead = (r for r in self._running.values() if ask.is_long or not r.ask.is_long)
        oldest_s = min((reply.queued_s for reply in ahead), default=math.inf)
        if time.monotonic() - oldest_s > OVERLOADED_S:
            raise try_later(
                f"Requests are waiting over {OVERLOADED_S:.0f} s for audio.", OVERLOADED_S
            )
        key = _key(request, ask.request_id or uuid.uuid4().hex)
        return _Reply(self._service, request, ask, key, self._running)

    async def _abort(self, request: Request) -> Response:
        name = request.path_params["id"]
        if not (reply := self._running.get(_key(request, name))):
            raise RefusalError(
                f"No request of yours named {name[:256]!r} is running.", 404, "request_not_found"
            )
        reply.work.cancel()
        return JSONResponse({"id": name, "aborted": True})

    async def _list_models(self, _: Request) -> Response:
        """OpenAI's clients read `data`, and Open WebUI reads `models`."""
        found = [self._describe(name) for name in (*self._service.models, *MODEL_ALIASES)]
        return JSONResponse({"object": "list", "data": found, "models": found})

    async def _show_model(self, request: Request) -> Response:
        return JSONResponse(self._describe(request.path_params["id"]))

    def _describe(self, name: str) -> dict[str, Any]:
        entry = self._service.models[model := choose_model(self._service, name)]
        about = {"root": model, "licence": entry.licence, "verified": entry.verified}
        return {"id": name, "object": "model", "created": 0, "owned_by": "workbench", **about}

    async def _list_voices(self, request: Request) -> Response:
        model = choose_model(self._service, request.query_params.get("model"))
        voices = await in_thread(partial(self._service.engine.voices, model))
        shown = ("name", "language", "description", "speakers", "licence")
        found = [
            {"id": voice.name, **{field: getattr(voice, field) for field in shown}}
            for voice in voices
            if not voice.problem
        ]
        return JSONResponse({"model": model, "voices": found})


def _key(request: Request, name: str) -> _Key:
    return client_address(request), request.headers.get("authorization", ""), name


class _Reply(Response):
    """Its headers wait for the first audio, so that whatever goes wrong before has a status."""

    def __init__(
        self,
        service: Service,
        request: Request,
        ask: SpeechRequest,
        key: _Key,
        running: dict[_Key, "_Reply"],
    ) -> None:
        self._service, self._request, self.ask = service, request, ask
        self._key, self._running = key, running
        self._is_sse, self._has_started = ask.stream_format == "sse", False
        self.queued_s = math.inf  # since when the engine has had it, until its first audio

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name, self._send = self._key[-1], send
        try:
            if self._key in self._running:
                problem = f"The request id {name!r} is in use. Choose another."
                raise WorkbenchError(problem).about("request_id")
            await self._run_while_wanted(receive)
        except WorkbenchError as error:
            if not self._has_started:
                await refuse(error)(scope, receive, send)
            elif self._is_sse:
                await self._write(_event(type="error", error=describe(error)[1]), is_last=True)
            else:
                await cut_off(scope, receive)  # the only way left to say that it is not whole

    async def _run_while_wanted(self, receive: Receive) -> None:
        work = self.work = asyncio.create_task(self._stream())
        self._running[self._key] = self
        hang_up = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._running[self._key]
            hang_up.cancel()
            work.cancel()
        await asyncio.wait([work])
        if not work.cancelled():
            work.result()
        elif self._has_started and not self._is_sse:
            await self._write(b"", is_last=True)
        else:
            raise RefusalError("The request was aborted.", 499, "request_aborted")

    async def _stream(self) -> None:
        ask = self.ask
        options = await ask.options(self._service)
        async with (
            self._service.speaking(self._request, ask.input, **options) as speech,
            aclosing(self._body(speech)) as parts,
        ):
            self.queued_s = time.monotonic()
            async for part in parts:
                self.queued_s = math.inf
                await self._write(part)
        await self._write(b"", is_last=True)

    async def _body(self, speech: Spoken) -> AsyncGenerator[bytes, None]:
        audio_s = 0.0
        async for data, chunk in encoded(speech, self.ask.response_format):
            audio_s += chunk.duration_s if chunk else 0
            if data and self._is_sse:
                yield _event(type="speech.audio.delta", audio=base64.b64encode(data).decode())
            elif data:
                yield data
        if self._is_sse:
            usage = {
                "input_tokens": len(self.ask.input),
                "output_tokens": math.ceil(audio_s / _FRAME_S),
            } | (asdict(speech.usage) if speech.usage else {})
            yield _event(
                type="speech.audio.done", usage=usage | {"total_tokens": sum(usage.values())}
            )

    async def _write(self, data: bytes, is_last: bool = False) -> None:
        if not self._has_started:
            self._has_started = True
            kind = FORMATS[self.ask.response_format].media_type
            named = {"x-request-id": quote(self._key[-1], safe="")}
            await self._send(stream_start("text/event-stream" if self._is_sse else kind, named))
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})


def _event(**fields: object) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()
