"""A WebSocket on which sending after the close has one outcome, however it closed."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect


class _Socket(WebSocket):
    async def send(self, message: Message) -> None:
        try:
            await super().send(message)
        except RuntimeError:
            raise WebSocketDisconnect from None


async def next_message(socket: WebSocket) -> str | bytes | None:
    """Text and binary frames are alike. None means that the client has gone."""
    event = await socket.receive()
    if event["type"] != "websocket.receive":
        return None
    return event.get("text") or event.get("bytes") or ""


class SocketApp:
    def __init__(self, serve: Callable[[WebSocket], Awaitable[None]]) -> None:
        self._serve = serve

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(WebSocketDisconnect):
            await (socket := _Socket(scope, receive, send)).accept()
            await self._serve(socket)
