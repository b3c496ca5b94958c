"""Sizing, for the Memory tab and the Gradio API. A server runs one at a time, in a process."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from workbench.errors import QueueFullError, WorkbenchError
from workbench.server.limits import TokenBucket
from workbench.ui.backend import sizing_worker
from workbench.ui.backend.messages import StartSizing
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.simulation import check_names
from workbench.ui.backend.worker_process import worker_lines

_LEAST_S = 30.0  # a visitor with less time left cannot start one
_Message = dict[str, Any]


class SizingJob:
    """One page's sizing."""

    def __init__(self, shared: SharedPageState, socket: WebSocket) -> None:
        self._shared, self._socket = shared, socket
        self._seconds = shared.service.quota(socket).sizing_s
        self._task: asyncio.Task[None] | None = None

    def start(self, asked: StartSizing) -> None:
        self._task = start_sizing(self._shared, self._seconds, asked, self._socket.send_json)

    async def cancel(self) -> None:
        """It returns once the process has gone, so that another sizing can start."""
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])


def start_sizing(
    shared: SharedPageState,
    seconds: TokenBucket,
    asked: StartSizing,
    send: Callable[[_Message], Awaitable[None]],
) -> asyncio.Task[None]:
    """The task sends its progress, and then a message of type "sized" or "not sized"."""

    async def ask_worker() -> _Message:
        question = asked.model_dump_json(exclude={"type"})
        async with worker_lines(sizing_worker, "sizing", question) as lines:
            while (message := json.loads(await anext(lines)))["type"] == "sizing progress":
                await send(message)
            return dict(message)

    async def run() -> None:
        most_s = min(shared.service.limits.sizing_s, seconds.left)
        started_s = time.monotonic()
        with suppress(WebSocketDisconnect):
            try:
                async with asyncio.timeout(most_s):
                    reply = await ask_worker()
            except TimeoutError:
                problem = f"The sizing was stopped after {most_s:.0f} s. Choose fewer cards."
                reply = {"type": "not sized", "message": problem}
            except WorkbenchError as error:
                reply = {"type": "not sized", "message": str(error)}
            finally:
                seconds.spend(time.monotonic() - started_s)
            await send(reply)

    check_names(asked.model, asked.gpu)
    shared.check_lab_idle()
    if shared.sizing and not shared.sizing.done():
        raise QueueFullError(
            "This server runs one sizing at a time. Try again when it has ended, in at most "
            f"{shared.service.limits.sizing_s:.0f} s."
        )
    seconds.check(min(_LEAST_S, seconds.size))
    shared.sizing = asyncio.create_task(run())
    return shared.sizing
