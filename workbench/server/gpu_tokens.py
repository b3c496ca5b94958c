"""Gets a fresh ZeroGPU token from a page, just before a call that borrows the GPU.

A Space's proxy puts the token on each HTTP request, and it expires. A page's socket can outlive
the token that it came with, so the page is asked to make one more request.
"""

import asyncio
import base64
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response

from workbench.server.wire import RefusalError

TOKEN_HEADER = "x-ip-token"
ANSWER_S = 10.0


def unless_expired(token: str | None) -> str | None:
    """A call with no token uses the Space's shared quota. One with an expired token is refused."""
    # It is a JWT. Whether it is valid is for ZeroGPU's scheduler to say.
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        claims = json.loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "=="))
        if claims["exp"] <= time.time():
            return None
    return token


class GpuTokens:
    def __init__(self) -> None:
        self._waiting: dict[str, asyncio.Future[str | None]] = {}

    async def fetch(self, send_ticket: Callable[[str], Awaitable[None]]) -> str | None:
        """The token on the request that the page makes with the ticket, if it makes one in time."""
        ticket = secrets.token_urlsafe()
        answer = self._waiting[ticket] = asyncio.get_running_loop().create_future()
        try:
            await send_ticket(ticket)
            await asyncio.wait([answer], timeout=ANSWER_S)
            return answer.result() if answer.done() else None
        finally:
            self._waiting.pop(ticket, None)

    async def receive(self, request: Request) -> Response:
        if not (answer := self._waiting.pop(request.path_params["ticket"], None)):
            raise RefusalError("No request is waiting for that ticket.", 404)
        answer.set_result(request.headers.get(TOKEN_HEADER))
        return Response(status_code=204)
