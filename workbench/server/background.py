"""Runs an app with uvicorn in a background thread, for `launch` and the `workbench` command."""

import asyncio
import socket
import threading

import uvicorn
from starlette.types import ASGIApp

from workbench.server.connections import Acceptor, ConnectionLimits, SocketProtocol

_GRACE_S = 0.15  # uvicorn notices an exit within 0.1 s, and sends each WebSocket a close frame
_JOIN_S = 5.0


class BackgroundServer:
    """Serves `app` on a socket from `address.listen`, which it takes over."""

    def __init__(self, app: ASGIApp, host: str, listener: socket.socket) -> None:
        self.port: int = listener.getsockname()[1]
        name = "localhost" if host == "0.0.0.0" else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self.port}/"
        config = uvicorn.Config(
            ConnectionLimits(app),
            port=self.port,
            ws=SocketProtocol,
            lifespan="off",
            log_level="warning",
            proxy_headers=False,  # uvicorn would trust any proxy on loopback
        )
        config.load()
        self.uvicorn, self._listener = uvicorn.Server(config), listener
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="workbench-server", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Disconnect every client, and free the port."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join(_JOIN_S)

    def _run(self) -> None:
        with self._listener, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        serving = asyncio.create_task(self.uvicorn.serve(sockets=[]))
        acceptor = Acceptor(self.uvicorn, self._listener)
        accepting = asyncio.create_task(acceptor.run())
        await self._stop.wait()
        accepting.cancel()
        self.uvicorn.should_exit = True
        await asyncio.wait([serving], timeout=_GRACE_S)
        acceptor.abort_all()  # uvicorn would wait for streams that never end
        await serving
