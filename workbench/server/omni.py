"""One connection to `/v1/audio/speech/stream`: a config, then utterances in turn."""

import asyncio
from collections import deque
from contextlib import suppress
from itertools import count

from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1008_POLICY_VIOLATION
from starlette.websockets import WebSocket, WebSocketDisconnect

from workbench.errors import WorkbenchError
from workbench.server import omni_messages
from workbench.server.choices import choose_model
from workbench.server.omni_messages import Config, Signal, Text
from workbench.server.omni_turn import Turn, error_message
from workbench.server.service import Service
from workbench.server.sockets import next_message

CONFIG_S, IDLE_S = 10.0, 60.0
MAX_TURNS = 32  # that have not been answered yet


class OmniSession:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket = service, socket
        self._config: Config | None = None
        self._open: Turn | None = None  # the one that takes text
        self._turns: deque[Turn] = deque()
        self._answering: asyncio.Task[None] | None = None
        self._indices = count()
        self._is_closing = False
        self._active_s = 0.0

    async def serve(self) -> None:
        try:
            with self._service.account(self._socket).sockets.holding():
                await self._converse()
        except WorkbenchError as error:
            await self._socket.send_json(error_message(error))
            await self._socket.close(WS_1008_POLICY_VIOLATION)

    async def _converse(self) -> None:
        try:
            while (raw := await self._receive()) is not None:
                try:
                    await self._obey(omni_messages.parse(raw))
                except WorkbenchError as error:
                    if self._config is None or len(self._turns) > MAX_TURNS:
                        raise
                    await self._socket.send_json(error_message(error))
        finally:
            for turn in self._turns:
                turn.cancel()
            if self._answering:
                self._answering.cancel()

    async def _receive(self) -> str | bytes | None:
        """None when the client has gone. Time spent answering is not idle."""
        loop, limit_s = asyncio.get_running_loop(), IDLE_S if self._config else CONFIG_S
        self._active_s = loop.time()
        while True:
            try:
                async with asyncio.timeout_at(self._active_s + limit_s):
                    return await next_message(self._socket)
            except TimeoutError:
                if self._turns and self._turns[0] is not self._open:
                    self._active_s = loop.time()
                elif self._open:
                    self._active_s = max(self._active_s, self._open.sent_at_s)
                if loop.time() >= self._active_s + limit_s:
                    raise WorkbenchError(
                        f"No message came for {limit_s:.0f} s. Connect again when there is text."
                    ) from None

    async def _obey(self, message: omni_messages.Message) -> None:
        match message:
            case _ if self._is_closing and message.type != "input.cancel":
                pass
            case Config():
                if self._open:
                    raise WorkbenchError("An utterance is in progress. Send input.done first.")
                choose_model(self._service, message.model)
                self._config = message
            case _ if self._config is None:
                raise WorkbenchError(f"Expected session.config first, not {message.type}.")
            case Text() if message.text:
                self._turn().add_text(message.text)
            case Signal(type="input.done"):
                self._turn().end_text()
                self._open = None
            case Signal(type="input.cancel"):
                for turn in self._turns:
                    turn.cancel()
                self._open = None
                is_closing, self._is_closing = self._is_closing, False
                if self._answering:
                    await self._answering
                await self._socket.send_json({"type": "input.cancelled"})
                if is_closing:
                    await self._obey(Signal(type="session.close"))
            case Signal(type="session.close"):  # what has been ended is still answered
                self._is_closing = True
                if self._open:
                    self._open.cancel()
                self._answer()

    def _turn(self) -> Turn:
        assert self._config is not None
        if self._open is None:
            self._open = Turn(self._service, self._socket, self._config, next(self._indices))
            self._turns.append(self._open)
            if len(self._turns) > MAX_TURNS:
                raise WorkbenchError(
                    f"More than {MAX_TURNS} utterances are waiting. Wait for session.done."
                )
            self._answer()
        return self._open

    def _answer(self) -> None:
        if not self._answering or self._answering.done():
            self._answering = asyncio.create_task(self._answer_in_turn())

    async def _answer_in_turn(self) -> None:
        with suppress(WebSocketDisconnect):
            while self._turns:
                await self._turns[0].run()
                self._turns.popleft()
                self._active_s = asyncio.get_running_loop().time()
            if self._is_closing:
                await self._socket.close(WS_1000_NORMAL_CLOSURE)
