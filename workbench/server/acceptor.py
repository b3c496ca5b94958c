"""Accepts connections in asyncio's place, and keeps some of the process's file handles free.

asyncio accepts until no handle is left, and then logs thousands of errors a second.
"""

import asyncio
import logging
import math
import os
import socket
import time
from collections import deque
from contextlib import suppress
from typing import Any

import uvicorn

from workbench.server.handles import IS_OVERFLOW, is_out_of_handles, out_of_handles
from workbench.server.wire import refuse

_log = logging.getLogger(__name__)
RESERVED_HANDLES = 128  # or a quarter of the limit, if that is less
OVERFLOW_S = 5.0  # the longest that an overflow connection stays open
_RETRY_S = 0.1
_WARNING_S = 60.0


def take_over_accepting(server: uvicorn.Server) -> None:
    """Gradio starts uvicorn, so we can only replace its listeners once it runs."""

    async def replace() -> None:
        acceptors: list[Any] = [
            _Acceptor(server, each.dup()) for old in server.servers for each in old.sockets
        ]
        for old in server.servers:
            old.close()
        server.servers = acceptors

    if os.name == "posix":  # Windows has no such limit on sockets
        asyncio.run_coroutine_threadsafe(replace(), server.servers[0].get_loop()).result()


class _Acceptor:
    """A connection that lands in the reserve is *overflow*: it gets `/health` or a 429, and closes.

    The system gives out the lowest free handle, so a handle's number shows how few are left.
    """

    def __init__(self, server: uvicorn.Server, listener: socket.socket) -> None:
        self._server, self._listener = server, listener
        self._loop = asyncio.get_running_loop()
        self._spare: socket.socket | None = None  # closed to answer a caller when no handle is left
        self._overflow: deque[Any] = deque()  # the protocols of the latest such connections
        self._opening: set[asyncio.Task[Any]] = set()
        self._warned_s = -math.inf
        self._keep_spare()
        self._task = self._loop.create_task(self._accept_all())

    def close(self) -> None:
        self._task.cancel()

    async def wait_closed(self) -> None:
        await asyncio.wait([self._task])

    async def _accept_all(self) -> None:
        try:
            self._listener.setblocking(False)
            while True:
                try:
                    await self._admit((await self._loop.sock_accept(self._listener))[0])
                except OSError as error:
                    if not (is_out_of_handles(error) and self._drop_spare()):
                        await asyncio.sleep(_RETRY_S)
        finally:
            self._listener.close()
            self._drop_spare()

    async def _admit(self, connection: socket.socket) -> None:
        limit = os.sysconf("SC_OPEN_MAX")
        reserved = min(RESERVED_HANDLES, limit // 4)
        if self._keep_spare() and connection.fileno() < limit - reserved:
            opening = self._loop.create_task(self._open(connection, is_overflow=False))
            self._opening.add(opening)
            opening.add_done_callback(self._opening.discard)
            return
        self._warn(limit)
        if len(self._overflow) > reserved // 4:
            _turn_away(self._overflow.popleft())
        self._overflow.append(protocol := await self._open(connection, is_overflow=True))
        self._loop.call_later(OVERFLOW_S, _turn_away, protocol)

    async def _open(self, connection: socket.socket, is_overflow: bool) -> Any:
        server = self._server
        protocol = server.config.http_protocol_class(  # type: ignore[call-arg]
            config=server.config,
            server_state=server.server_state,
            app_state=server.lifespan.state | {IS_OVERFLOW: is_overflow},
        )
        await self._loop.connect_accepted_socket(lambda: protocol, connection)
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


def _turn_away(protocol: Any) -> None:
    """Close an overflow connection. If it has not asked yet, it finds the refusal when it does."""
    transport = protocol.transport
    if protocol.cycle is None and not transport.is_closing():
        reply = refuse(out_of_handles())
        headers = b"".join(b"%s: %s\r\n" % header for header in reply.raw_headers)
        start = b"HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\n"
        transport.write(start + headers + b"\r\n" + reply.body)
    transport.abort()
