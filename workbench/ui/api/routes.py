"""The few of Gradio's routes that its clients need, and the checks in front of them."""

import asyncio
import contextvars
import json
from importlib.metadata import distributions
from typing import Any

from fastapi import FastAPI, Request
from gradio.queueing import Queue
from starlette.routing import BaseRoute, Route
from starlette.types import Message, Receive, Scope, Send

from workbench.errors import WorkbenchError
from workbench.extras import install_command
from workbench.server.errors import HttpError
from workbench.server.parsing import read_body
from workbench.ui.api.audio_files import AudioFiles
from workbench.ui.api.queued_calls import cancel_call, forget_old_calls

# vLLM installs mcp 2, which Gradio cannot use.
HAS_MCP = any(each.version.startswith("1.") for each in distributions(name="mcp"))
_MCP, _CANCEL = "/gradio_api/mcp", "/gradio_api/cancel"
_SESSION_CHARS = 100


def api_routes(
    gradio: FastAPI, queue: Queue, endpoints: dict[str, int], files: AudioFiles
) -> list[BaseRoute]:
    calls = [f"{way}/{name}" for way in ("call", "call/v2") for name in endpoints]
    runs = [f"run/{name}" for name in (*endpoints, "predict")]
    gets = ["info", "queue/data", "mcp/schema", *(f"{call}/{{event}}" for call in calls)]
    posts = ["queue/join", "cancel", "reset", "mcp", "mcp/", *calls, *runs]
    gate = _Gate(gradio, queue, list(endpoints.values()))
    return [
        *(Route(f"/gradio_api/{path}", gate, methods=["GET"]) for path in gets),
        *(Route(f"/gradio_api/{path}", gate, methods=["POST"]) for path in posts),
        Route("/gradio_api/file={name:path}", files.download),
    ]


class _Gate:
    """Checks a call before Gradio reads it. The first call starts Gradio's queue and MCP server."""

    def __init__(self, gradio: FastAPI, queue: Queue, numbers: list[int]) -> None:
        self._gradio, self._queue, self._numbers = gradio, queue, numbers
        self._running: asyncio.Task[None] | None = None
        self._has_started = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(_MCP) and not HAS_MCP:
            problem = f"This server has no MCP. Its owner can add it: {install_command('mcp')}"
            raise HttpError(problem, 501)
        if scope["path"] == _MCP:  # Gradio would redirect, and lose a proxy's prefix
            scope = {**scope, "path": f"{_MCP}/"}
        unread: list[Message] = []
        if scope["method"] == "POST":
            call = self._check(body := await read_body(Request(scope, receive)))
            forget_old_calls(self._queue, session := call.get("session_hash"))
            if scope["path"] == _CANCEL:
                await cancel_call(session, call.get("fn_index"), call.get("event_id"))
                body = json.dumps(call | {"fn_index": -1}).encode()  # Gradio only answers the call
            unread.append({"type": "http.request", "body": body})
            await self._start()

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await self._gradio(scope, receive_again, send)

    def _check(self, body: bytes) -> dict[str, Any]:
        try:
            call = json.loads(body, object_hook=_refuse_file)
        except (ValueError, RecursionError):
            raise WorkbenchError("The body is not JSON.") from None
        if not isinstance(call, dict):
            return {}
        # ZeroGPU's function has a number too, and only the server may call it.
        if call.get("fn_index") not in (None, *self._numbers):
            raise HttpError("There is no such function. /gradio_api/info lists them.", 404)
        session = call.get("session_hash")
        if not (session is None or (isinstance(session, str) and len(session) <= _SESSION_CHARS)):
            raise WorkbenchError(f"Give a session_hash of at most {_SESSION_CHARS} characters.")
        return call

    async def _start(self) -> None:
        if not self._running:  # in a new context, so that it keeps nothing of this caller's
            self._running = asyncio.create_task(self._run(), context=contextvars.Context())
        await self._has_started.wait()

    async def _run(self) -> None:
        """The server cancels this when it stops."""
        try:
            async with self._gradio.router.lifespan_context(self._gradio):
                self._has_started.set()
                await asyncio.Future()
        finally:
            self._has_started.set()


def _refuse_file(fields: dict[str, Any]) -> dict[str, Any]:
    """Gradio opens or downloads any argument that looks like a file, whatever its declared type."""
    if "path" in fields:
        raise WorkbenchError("This API takes no file, path or URL. Give text and numbers.")
    return fields
