"""The page's socket over plain HTTP, for proxies that pass no WebSocket.

One request streams the server's messages as events. The page posts its own, in order.
"""

import asyncio
import base64
import io
import secrets
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect

from workbench.server.limits import Slots
from workbench.server.wire import RefusalError, read_body, stream_start

MAX_POST_BYTES = 16 << 20  # as in one WebSocket message


class Fallback:
    def __init__(self, serve: ASGIApp) -> None:
        self._serve, self._lines = serve, dict[str, _Line]()

    def routes(self, path: str) -> list[BaseRoute]:
        # A browser names its origin in a POST, and not always in a GET.
        return [
            Route(path, self._open, methods=["POST"]),
            Route(f"{path}/{{token}}", self._post, methods=["POST"]),
        ]

    async def _open(self, request: Request) -> Response:
        await read_body(request, 0)
        return _Line(self._serve, self._lines)

    async def _post(self, request: Request) -> Response:
        if not (line := self._lines.get(request.path_params["token"])):
            raise RefusalError("That connection has closed. Open another.", 404)
        with line.posting():
            await line.deliver(await read_body(request, MAX_POST_BYTES))
        return Response(status_code=204)


class _Line(Response):
    """To whoever serves it, it is a WebSocket."""

    def __init__(self, serve: ASGIApp, lines: dict[str, "_Line"]) -> None:
        self._serve, self._lines, self._token = serve, lines, secrets.token_urlsafe()
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._taken, self._is_gone = asyncio.Event(), False
        self.posting = Slots(2, "posts on one connection").holding

    async def deliver(self, body: bytes) -> None:
        """It returns once they have been taken, so that no page can pile messages up."""
        for raw in io.BytesIO(body):
            if self._is_gone:
                return
            self._taken.clear()
            self._events.put_nowait({"type": "websocket.receive", "bytes": raw})
            await self._taken.wait()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._lines[self._token], self._out = self, send
        self._events.put_nowait({"type": "websocket.connect"})
        hang_up = asyncio.ensure_future(receive())
        hang_up.add_done_callback(lambda _: self._leave())
        try:
            await self._serve({**scope, "type": "websocket"}, self._receive, self._send)
            with suppress(WebSocketDisconnect):
                await self._write(None)
        finally:
            del self._lines[self._token]
            hang_up.cancel()

    def _leave(self) -> None:
        self._is_gone = True
        self._taken.set()
        self._events.put_nowait({"type": "websocket.disconnect", "code": 1001})

    async def _receive(self) -> Message:
        event = await self._events.get()
        self._taken.set()
        return event

    async def _send(self, event: Message) -> None:
        if event["type"] == "websocket.accept":
            await self._out(stream_start("text/event-stream", {"x-line": self._token}))
        elif event["type"] == "websocket.send":  # JSON starts with a brace, which base64 never does
            await self._write(event.get("text") or base64.b64encode(event["bytes"]).decode())

    async def _write(self, data: str | None) -> None:
        if self._is_gone:
            raise WebSocketDisconnect
        body = b"" if data is None else f"data: {data}\n\n".encode()
        await self._out({"type": "http.response.body", "body": body, "more_body": bool(body)})
