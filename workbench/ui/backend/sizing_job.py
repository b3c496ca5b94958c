"""One page's sizing, in the Memory tab. A server runs one at a time, in a process of its own."""

import asyncio
import json
import time
from contextlib import suppress

from fastapi import WebSocket, WebSocketDisconnect

from workbench.errors import QueueFullError, WorkbenchError
from workbench.ui.backend import sizing_worker
from workbench.ui.backend.messages import StartSizing
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.simulation import check_names
from workbench.ui.backend.worker_process import worker_lines

_LEAST_S = 30.0  # a visitor with less time left cannot start one


class SizingJob:
    def __init__(self, shared: SharedPageState, socket: WebSocket) -> None:
        self._shared, self._socket = shared, socket
        self._seconds = shared.service.quota(socket).sizing_s
        self._task: asyncio.Task[None] | None = None

    def start(self, asked: StartSizing) -> None:
        check_names(asked.model, asked.gpu)
        self._shared.check_lab_idle()
        if self._shared.sizing and not self._shared.sizing.done():
            raise QueueFullError("This server runs one sizing at a time. Try again in a minute.")
        self._seconds.check(min(_LEAST_S, self._seconds.size))
        self._task = self._shared.sizing = asyncio.create_task(self._run(asked))

    async def cancel(self) -> None:
        """It returns once the process has gone, so that another sizing can start."""
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def _run(self, asked: StartSizing) -> None:
        most_s = min(self._shared.service.limits.sizing_s, self._seconds.left)
        started_s = time.monotonic()
        with suppress(WebSocketDisconnect):
            try:
                async with asyncio.timeout(most_s):
                    reply = await self._ask_worker(asked)
            except TimeoutError:
                reply = _refusal(
                    f"The sizing was stopped after {most_s:.0f} s. Choose fewer cards, or use "
                    "`workbench size`."
                )
            except WorkbenchError as error:
                reply = _refusal(str(error))
            finally:
                self._seconds.spend(time.monotonic() - started_s)
            await self._socket.send_text(reply)

    async def _ask_worker(self, asked: StartSizing) -> str:
        """Pass on its progress, and return its last message."""
        question = asked.model_dump_json(exclude={"type"})
        async with worker_lines(sizing_worker, "sizing", question) as lines:
            while json.loads(line := await anext(lines))["type"] == "sizing progress":
                await self._socket.send_text(line)
            return line


def _refusal(problem: str) -> str:
    return json.dumps({"type": "not sized", "message": problem})
