"""What the Omni socket and the page's socket have in common."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import WebSocket, WebSocketDisconnect
from starlette.datastructures import Headers
from starlette.types import Message


class _Socket(WebSocket):
    """A send after the close always raises `WebSocketDisconnect`, whichever side closed."""

    async def send(self, message: Message) -> None:
        try:
            await super().send(message)
        except RuntimeError:
            raise WebSocketDisconnect from None


@asynccontextmanager
async def accepted(
    socket: WebSocket, headers: dict[str, str] | None = None
) -> AsyncIterator[WebSocket]:
    """Accept the socket. A disconnect ends the block without an error."""
    with suppress(WebSocketDisconnect):
        wrapped = _Socket(socket.scope, socket.receive, socket.send)
        await wrapped.accept(headers=Headers(headers or {}).raw)
        yield wrapped


async def next_message(socket: WebSocket) -> str | bytes | None:
    """The next text or binary frame, or None if the client has gone."""
    event = await socket.receive()
    if event["type"] != "websocket.receive":
        return None
    return event.get("text") or event.get("bytes") or ""
