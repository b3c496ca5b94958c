"""The page's socket over plain HTTP, for proxies that do not pass WebSockets.

One response streams the server's messages as events. The page posts its own messages, in order.
"""

import asyncio
import base64
import io
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from fastapi import Request, Response, WebSocket, WebSocketDisconnect
from starlette.types import Message, Receive, Scope, Send

from workbench.server.limits import ConcurrencyLimit
from workbench.server.parsing import read_body
from workbench.server.speech_response import stream_start

MAX_POST_BYTES = 16 << 20  # as in one WebSocket message


class HttpSocket(Response):
    """A response that `serve` sees as a WebSocket. While it is open, it is in `by_token`."""

    def __init__(
        self, serve: Callable[[WebSocket], Awaitable[None]], by_token: dict[str, "HttpSocket"]
    ) -> None:
        super().__init__()
        self._serve, self._by_token, self._token = serve, by_token, secrets.token_urlsafe()
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._received, self._is_closed = asyncio.Event(), False
        self._posts = ConcurrencyLimit(2, "posts on one connection")

    async def deliver(self, request: Request) -> None:
        """Pass on a post's messages, one a line. It waits for each, so that none can pile up."""
        with self._posts.holding():
            for raw in io.BytesIO(await read_body(request, MAX_POST_BYTES)):
                if self._is_closed:
                    return
                self._received.clear()
                self._events.put_nowait({"type": "websocket.receive", "bytes": raw})
                await self._received.wait()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._by_token[self._token], self._send_http = self, send
        self._events.put_nowait({"type": "websocket.connect"})
        disconnect = asyncio.ensure_future(receive())
        disconnect.add_done_callback(lambda _: self._close())
        try:
            await self._serve(WebSocket({**scope, "type": "websocket"}, self._receive, self._send))
            with suppress(WebSocketDisconnect):
                await self._write(None)
        finally:
            del self._by_token[self._token]
            disconnect.cancel()

    def _close(self) -> None:
        self._is_closed = True
        self._received.set()
        self._events.put_nowait({"type": "websocket.disconnect", "code": 1001})

    async def _receive(self) -> Message:
        event = await self._events.get()
        self._received.set()
        return event

    async def _send(self, event: Message) -> None:
        if event["type"] == "websocket.accept":
            await self._send_http(stream_start("text/event-stream", {"x-line": self._token}))
        elif event["type"] == "websocket.send":  # JSON starts with a brace, which base64 never does
            await self._write(event.get("text") or base64.b64encode(event["bytes"]).decode())

    async def _write(self, data: str | None) -> None:
        """None ends the response."""
        if self._is_closed:
            raise WebSocketDisconnect
        body = b"" if data is None else f"data: {data}\n\n".encode()
        await self._send_http({"type": "http.response.body", "body": body, "more_body": bool(body)})
