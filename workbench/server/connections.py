"""Limits on connections themselves, which uvicorn would keep for ever."""

import asyncio
from typing import Any

import uvicorn
from starlette.types import Receive, Scope

HEADERS_S = 30.0  # from connecting, or from the last answer, to a request's last header
STALLED_S = 300.0  # a player that reads in real time can leave a full buffer untouched for minutes
_TRANSPORT = "workbench.transport"


def limit_connections(config: uvicorn.Config) -> None:
    """Gradio starts uvicorn, and passes none of its settings on."""
    http, socket = config.http_protocol_class, config.ws_protocol_class
    assert socket is not None
    config.http_protocol_class = type("Http", (_Http, http), {})
    config.ws_protocol_class = type("Socket", (_Watched, socket), {})


async def cut_off(scope: Scope, receive: Receive) -> None:
    """Close the connection in the middle of an answer."""
    scope["state"][_TRANSPORT].close()
    await receive()


class _Watched(asyncio.Protocol):
    transport: Any
    _stall: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        self._stall = asyncio.get_running_loop().call_later(STALLED_S, self.transport.abort)
        super().pause_writing()

    def resume_writing(self) -> None:
        _cancel(self._stall)
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._stall)
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """uvicorn would wait for streams that have no end."""
        super().shutdown()  # type: ignore[misc]
        self.transport.abort()


class _Http(_Watched):
    app_state: dict[str, Any]
    cycle: Any
    _wait: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.app_state = self.app_state | {_TRANSPORT: transport}
        self._expect_request()

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._wait)
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._expect_request()
        super().on_response_complete()  # type: ignore[misc]

    def _expect_request(self) -> None:
        _cancel(self._wait)
        self._wait = asyncio.get_running_loop().call_later(HEADERS_S, self._give_up)

    def _give_up(self) -> None:
        is_idle = self.cycle is None or self.cycle.response_complete
        if is_idle and self.transport.get_protocol() is self:  # else it has become a WebSocket
            self.transport.close()


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
