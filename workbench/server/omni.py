"""One connection to `/v1/audio/speech/stream`: a config, then utterances in order."""

import asyncio
import uuid
from collections import deque
from contextlib import suppress
from itertools import count

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1008_POLICY_VIOLATION

from workbench.errors import WorkbenchError
from workbench.server import omni_messages
from workbench.server.omni_messages import (
    InputCancel,
    InputPlayed,
    InputText,
    SessionCommand,
    SessionConfig,
)
from workbench.server.omni_playback import ClientPlayback
from workbench.server.omni_request import OmniRequest, Utterance, error_message
from workbench.server.service import Service, ServiceDep
from workbench.server.sockets import accepted, next_message

CONFIG_S, IDLE_S = 10.0, 60.0
MAX_UTTERANCES = 32  # that have not been answered yet. A commit counts as one
router = APIRouter()


@router.websocket("/v1/audio/speech/stream")
async def stream_speech(request: WebSocket, service: ServiceDep) -> None:
    async with accepted(request, service.speech_headers) as socket:
        await OmniSession(service, socket).serve()


class OmniSession:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket, self._id = service, socket, uuid.uuid4().hex
        self._config: SessionConfig | None = None
        self._utterance: Utterance | None = None  # the one that has had no `input.done` yet
        self._open: OmniRequest | None = None  # the one that new text goes to
        self._requests: deque[OmniRequest] = deque()
        self._playback = ClientPlayback()
        self._answering: asyncio.Task[None] | None = None
        self._indices = count()
        self._is_closing = False
        self._active_s = 0.0

    async def serve(self) -> None:
        try:
            with self._service.quota(self._socket).sockets.holding():
                await self._read_messages()
        except WorkbenchError as error:
            await self._socket.send_json(error_message(error))
            await self._socket.close(WS_1008_POLICY_VIOLATION)

    async def _read_messages(self) -> None:
        try:
            while (raw := await self._receive()) is not None:
                try:
                    await self._handle(omni_messages.parse(raw))
                except WorkbenchError as error:
                    if self._config is None or len(self._requests) > MAX_UTTERANCES:
                        raise
                    await self._socket.send_json(error_message(error))
        finally:
            for request in self._requests:
                request.cancel()
            if self._answering:
                self._answering.cancel()

    async def _receive(self) -> str | bytes | None:
        """The next message, or None if the client has gone.

        It is not idle while it waits for an answer or plays one, since it may yet cancel.
        """
        loop, limit_s = asyncio.get_running_loop(), IDLE_S if self._config else CONFIG_S
        self._active_s = loop.time()
        while True:
            try:
                async with asyncio.timeout_at(self._active_s + limit_s):
                    return await next_message(self._socket)
            except TimeoutError:
                if self._requests and self._requests[0] is not self._open:
                    self._active_s = loop.time()
                self._active_s = max(self._active_s, self._playback.ends_at_s)
                if loop.time() >= self._active_s + limit_s:
                    raise WorkbenchError(
                        f"No message came for {limit_s:.0f} s. Connect again when there is text."
                    ) from None

    async def _handle(self, message: omni_messages.Message) -> None:
        match message:
            case _ if self._is_closing and not isinstance(message, InputCancel | InputPlayed):
                pass
            case SessionConfig():
                await self._configure(message)
            case _ if self._config is None:
                raise WorkbenchError(f"Expected session.config first, not {message.type}.")
            case InputText() if message.text:
                self._open_request().add_text(message.text)
            case InputPlayed():
                if (request_id := self._playback.find(message.request_id)) and self._requests:
                    self._requests[0].report_played(request_id, message.played_ms / 1000)
            case InputCancel():
                await self._cancel(message)
            case SessionCommand(type="input.flush") if not self._config.is_streamed:
                raise WorkbenchError(
                    "input.flush needs audio that is streamed. Set stream_audio, or send "
                    "input.commit to get a whole file."
                )
            case SessionCommand(type="input.flush") if self._open:
                self._open.flush()
            case SessionCommand(type="input.commit"):
                self._open_request().end_text(is_commit=True)
                self._open = None
            case SessionCommand(type="input.done"):
                self._open_request().end_text(is_commit=False)
                self._open = self._utterance = None
                if self._config.is_sglang:
                    self._close()
            case SessionCommand(type="session.close"):
                self._close()

    async def _configure(self, config: SessionConfig) -> None:
        if self._open:
            raise WorkbenchError("An utterance is in progress. Send input.done first.")
        await config.check(self._service)
        self._config = config
        if config.is_sglang:
            await self._socket.send_json(
                {
                    "type": "session.configured",
                    "session_id": self._id,
                    "response_format": config.response_format,
                    "sample_rate": config.output_rate,
                    "stream_audio": config.is_streamed,
                    "split_granularity": config.split_granularity or "sentence",
                    "ignored": config.ignored,
                }
            )

    async def _cancel(self, message: InputCancel) -> None:
        """It cancels even if the position names no request, since silence matters most."""
        answer: dict[str, object] = {"type": "input.cancelled"}
        if message.played_ms is not None:
            try:
                answer |= self._playback.heard(message.request_id, message.played_ms / 1000)
            except WorkbenchError as error:
                await self._socket.send_json(error_message(error))
        if self._utterance and not self._open:  # after a commit, it still needs its session.done
            self._add_request()
        for request in self._requests:
            request.cancel()
        self._open = self._utterance = None
        is_closing, self._is_closing = self._is_closing, False
        await self._answer()
        self._playback.stop()
        await self._socket.send_json(answer)
        if is_closing:
            self._close()

    def _close(self) -> None:
        """Finished texts are still spoken."""
        self._is_closing = True
        if self._open:
            self._open.cancel()
        self._answer()

    def _add_request(self) -> OmniRequest:
        assert self._config is not None
        self._utterance = utterance = self._utterance or Utterance(self._id, next(self._indices))
        request = OmniRequest(self._service, self._socket, self._config, utterance, self._playback)
        self._requests.append(request)
        return request

    def _open_request(self) -> OmniRequest:
        if self._open is None:
            self._open = self._add_request()
            if len(self._requests) > MAX_UTTERANCES:
                raise WorkbenchError(
                    f"More than {MAX_UTTERANCES} utterances are waiting. Wait for session.done."
                )
            self._answer()
        return self._open

    def _answer(self) -> asyncio.Task[None]:
        if not self._answering or self._answering.done():
            self._answering = asyncio.create_task(self._answer_in_order())
        return self._answering

    async def _answer_in_order(self) -> None:
        with suppress(WebSocketDisconnect):
            while self._requests:
                await self._requests[0].run()
                self._requests.popleft()
                self._active_s = asyncio.get_running_loop().time()
            if self._is_closing:
                await self._socket.close(WS_1000_NORMAL_CLOSURE)
