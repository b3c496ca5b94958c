"""One connection to `/v1/audio/speech/stream`: a config, then utterances in order."""

import asyncio
from collections import deque
from contextlib import suppress
from itertools import count

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1008_POLICY_VIOLATION

from workbench.errors import WorkbenchError
from workbench.server import omni_messages
from workbench.server.family_options import check_option_names
from workbench.server.omni_messages import InputText, SessionCommand, SessionConfig
from workbench.server.omni_utterance import OmniUtterance, error_message
from workbench.server.service import Service, ServiceDep
from workbench.server.sockets import accepted, next_message

CONFIG_S, IDLE_S = 10.0, 60.0
MAX_UTTERANCES = 32  # that have not been answered yet
router = APIRouter()


@router.websocket("/v1/audio/speech/stream")
async def stream_speech(request: WebSocket, service: ServiceDep) -> None:
    async with accepted(request, service.speech_headers) as socket:
        await OmniSession(service, socket).serve()


class OmniSession:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket = service, socket
        self._config: SessionConfig | None = None
        self._open: OmniUtterance | None = None  # the one that new text goes to
        self._utterances: deque[OmniUtterance] = deque()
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
                    if self._config is None or len(self._utterances) > MAX_UTTERANCES:
                        raise
                    await self._socket.send_json(error_message(error))
        finally:
            for utterance in self._utterances:
                utterance.cancel()
            if self._answering:
                self._answering.cancel()

    async def _receive(self) -> str | bytes | None:
        """The next message, or None if the client has gone. Answering does not count as idle."""
        loop, limit_s = asyncio.get_running_loop(), IDLE_S if self._config else CONFIG_S
        self._active_s = loop.time()
        while True:
            try:
                async with asyncio.timeout_at(self._active_s + limit_s):
                    return await next_message(self._socket)
            except TimeoutError:
                if self._utterances and self._utterances[0] is not self._open:
                    self._active_s = loop.time()
                elif self._open:
                    self._active_s = max(self._active_s, self._open.sent_at_s)
                if loop.time() >= self._active_s + limit_s:
                    raise WorkbenchError(
                        f"No message came for {limit_s:.0f} s. Connect again when there is text."
                    ) from None

    async def _handle(self, message: omni_messages.Message) -> None:
        match message:
            case _ if self._is_closing and message.type != "input.cancel":
                pass
            case SessionConfig():
                if self._open:
                    raise WorkbenchError("An utterance is in progress. Send input.done first.")
                model = self._service.resolve_model(message.model)
                message.labels(self._service)
                await check_option_names(self._service, model, message.model_extra or {})
                self._config = message
            case _ if self._config is None:
                raise WorkbenchError(f"Expected session.config first, not {message.type}.")
            case InputText() if message.text:
                self._open_utterance().add_text(message.text)
            case SessionCommand(type="input.done"):
                self._open_utterance().end_text()
                self._open = None
            case SessionCommand(type="input.cancel"):
                for utterance in self._utterances:
                    utterance.cancel()
                self._open = None
                is_closing, self._is_closing = self._is_closing, False
                if self._answering:
                    await self._answering
                await self._socket.send_json({"type": "input.cancelled"})
                if is_closing:
                    await self._handle(SessionCommand(type="session.close"))
            case SessionCommand(type="session.close"):  # finished texts are still spoken
                self._is_closing = True
                if self._open:
                    self._open.cancel()
                self._answer()

    def _open_utterance(self) -> OmniUtterance:
        assert self._config is not None
        if self._open is None:
            self._open = OmniUtterance(
                self._service, self._socket, self._config, next(self._indices)
            )
            self._utterances.append(self._open)
            if len(self._utterances) > MAX_UTTERANCES:
                raise WorkbenchError(
                    f"More than {MAX_UTTERANCES} utterances are waiting. Wait for session.done."
                )
            self._answer()
        return self._open

    def _answer(self) -> None:
        if not self._answering or self._answering.done():
            self._answering = asyncio.create_task(self._answer_in_order())

    async def _answer_in_order(self) -> None:
        with suppress(WebSocketDisconnect):
            while self._utterances:
                await self._utterances[0].run()
                self._utterances.popleft()
                self._active_s = asyncio.get_running_loop().time()
            if self._is_closing:
                await self._socket.close(WS_1000_NORMAL_CLOSURE)
