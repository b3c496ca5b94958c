"""Answers with a 429 while the process is short of file handles."""

from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.status import WS_1013_TRY_AGAIN_LATER
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.server.handles import IS_OVERFLOW, is_out_of_handles, out_of_handles
from workbench.server.wire import RefusalError, read_body, refuse


class Overflow:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_overflow, has_answered = scope.get("state", {}).get(IS_OVERFLOW), False

        async def answer(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            if is_overflow and message["type"] == "http.response.start":
                MutableHeaders(scope=message)["connection"] = "close"
            await send(message)

        if is_overflow and scope["path"] != "/health":
            if scope["type"] == "http":  # closing on an unread body could lose the answer
                with suppress(RefusalError):
                    await read_body(Request(scope, receive))
            await refuse(out_of_handles())(scope, receive, answer)
            return
        try:
            await self._app(scope, receive, answer)
        except Exception as error:
            if not is_out_of_handles(error):
                raise
            if not has_answered:
                await refuse(out_of_handles())(scope, receive, answer)
            elif scope["type"] == "websocket":
                await send({"type": "websocket.close", "code": WS_1013_TRY_AGAIN_LATER})
            else:
                raise
