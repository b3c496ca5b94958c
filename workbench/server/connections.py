"""Accepts connections, and closes those that are idle, stalled, or too many.

uvicorn has no setting for these limits and no hook for accepting. So we accept connections
ourselves, and hand each one to uvicorn's protocol class.
"""

import asyncio
import logging
import math
import os
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import uvicorn
from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.auto import AutoHTTPProtocol
from uvicorn.protocols.websockets.auto import AutoWebSocketsProtocol

from workbench.server.errors import HttpError, error_response, is_out_of_handles, out_of_handles
from workbench.server.parsing import read_body

_log = logging.getLogger(__name__)
HEADERS_S = 30.0  # from connecting, or from the last response, to a request's last header
STALLED_S = 300.0  # a player that reads in real time can leave a full buffer untouched for minutes
RESERVED_HANDLES = 128  # or a quarter of the process's limit, if that is less
OVERFLOW_S = 5.0  # the longest that an overflow connection stays open
_RETRY_S = 0.1
_WARNING_S = 60.0
_PROTOCOL = "workbench.protocol"  # its key in an ASGI scope's state


class _StallTimeout(asyncio.Protocol):
    """Drops a connection whose client has stopped reading."""

    _stall_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self.connection: asyncio.Transport = transport
        super().connection_made(transport)

    def pause_writing(self) -> None:
        self._stall_timer = asyncio.get_running_loop().call_later(STALLED_S, self.connection.abort)
        super().pause_writing()

    def resume_writing(self) -> None:
        _cancel(self._stall_timer)
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._stall_timer)
        super().connection_lost(exc)


class SocketProtocol(_StallTimeout, AutoWebSocketsProtocol):  # type: ignore[misc, valid-type]
    pass


class _HttpProtocol(_StallTimeout, AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """Closes a connection that sends no request. `ConnectionLimits` tells it about requests."""

    def __init__(self, server: uvicorn.Server, is_overflow: bool) -> None:
        super().__init__(server.config, server.server_state, app_state={_PROTOCOL: self})
        self.is_overflow, self._has_had_request, self._open_requests = is_overflow, False, 0
        self._idle_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_idle_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._idle_timer)
        super().connection_lost(exc)

    def begin_request(self) -> None:
        self._has_had_request = True
        self._open_requests += 1
        _cancel(self._idle_timer)

    def end_request(self) -> None:
        self._open_requests -= 1
        if not (self._open_requests or self.connection.is_closing()):
            self._start_idle_timer()

    def reject(self) -> None:
        """Close it. A client that has sent no request yet finds a 429 when it does."""
        if not (self._has_had_request or self.connection.is_closing()):
            response = error_response(out_of_handles())
            headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            start = b"HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\n"
            self.connection.write(start + headers + b"\r\n" + response.body)
        self.connection.abort()

    def _start_idle_timer(self) -> None:
        self._idle_timer = asyncio.get_running_loop().call_later(HEADERS_S, self.connection.close)


class ConnectionLimits:
    """The ASGI side of the limits. It wraps the app of a server that uses an `Acceptor`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        protocol: _HttpProtocol = scope["state"][_PROTOCOL]
        serve = self._serve_overflow if protocol.is_overflow else self._app
        protocol.begin_request()
        try:
            await serve(scope, receive, send)
        except ConnectionAbortedError:  # the app's way to cut a response short
            protocol.connection.close()
            await receive()  # uvicorn would log an error if we returned before the disconnect
        finally:
            protocol.end_request()

    async def _serve_overflow(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_close(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["connection"] = "close"
            await send(message)

        if scope["path"] == "/health":
            await self._app(scope, receive, send_and_close)
            return
        if scope["type"] == "http":  # closing with an unread body could lose the response
            with suppress(HttpError):
                await read_body(Request(scope, receive))
        await error_response(out_of_handles())(scope, receive, send_and_close)


class Acceptor:
    """Keeps some of the process's file handles free for the engine.

    asyncio would accept until none is left, and then log thousands of errors a second. The system
    gives out the lowest free handle, so a handle's number shows how many are left. A connection
    that gets a reserved one is *overflow*: it is answered with `/health` or a 429, and closed.
    """

    def __init__(self, server: uvicorn.Server, listener: socket.socket) -> None:
        self._server, self._listener = server, listener
        self._loop = asyncio.get_running_loop()
        self._spare: socket.socket | None = None  # closed to answer a client when no handle is left
        self._overflow: deque[_HttpProtocol] = deque()
        self._opening: set[asyncio.Task[_HttpProtocol]] = set()
        self._transports: WeakSet[asyncio.Transport] = WeakSet()
        self._warned_s = -math.inf

    async def run(self) -> None:
        """Accept connections until cancelled."""
        self._keep_spare()
        try:
            while True:
                try:
                    await self._admit((await self._loop.sock_accept(self._listener))[0])
                except OSError as error:
                    if not (is_out_of_handles(error) and self._drop_spare()):
                        await asyncio.sleep(_RETRY_S)
        finally:
            self._drop_spare()

    def abort_all(self) -> None:
        for transport in list(self._transports):
            transport.abort()

    async def _admit(self, connection: socket.socket) -> None:
        # Windows has no such limit on sockets.
        limit = os.sysconf("SC_OPEN_MAX") if os.name == "posix" else sys.maxsize
        reserved = min(RESERVED_HANDLES, limit // 4)
        if self._keep_spare() and connection.fileno() < limit - reserved:
            opening = self._loop.create_task(self._open(connection, is_overflow=False))
            self._opening.add(opening)
            opening.add_done_callback(self._opening.discard)
            return
        self._warn(limit)
        if len(self._overflow) > reserved // 4:
            self._overflow.popleft().reject()
        self._overflow.append(protocol := await self._open(connection, is_overflow=True))
        self._loop.call_later(OVERFLOW_S, protocol.reject)

    async def _open(self, connection: socket.socket, is_overflow: bool) -> _HttpProtocol:
        protocol = _HttpProtocol(self._server, is_overflow)
        transport, _ = await self._loop.connect_accepted_socket(lambda: protocol, connection)
        self._transports.add(transport)
        return protocol

    def _keep_spare(self) -> bool:
        with suppress(OSError):
            self._spare = self._spare or socket.socket()
        return self._spare is not None

    def _drop_spare(self) -> bool:
        spare, self._spare = self._spare, None
        if spare:
            spare.close()
        return spare is not None

    def _warn(self, limit: int) -> None:
        if time.monotonic() - self._warned_s > _WARNING_S:
            self._warned_s = time.monotonic()
            _log.warning(
                "The process is near its limit of %d open files, so new connections get a 429. "
                "`ulimit -n` raises the limit.",
                limit,
            )


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
