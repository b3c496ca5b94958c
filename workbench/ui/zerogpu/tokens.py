"""Gets the token that says whose ZeroGPU quota pays for a call.

A Space's proxy puts a token on each HTTP request, and tokens expire. A page's socket can outlive
the token that it connected with, so the page is sent a ticket and makes one more request with it.
"""

import asyncio
import base64
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar

from fastapi import Request
from fastapi.requests import HTTPConnection

from workbench.server.errors import HttpError

TOKEN_HEADER = "x-ip-token"
ANSWER_S = 10.0
# A task that speaks for a page sets this to a function that sends the page a ticket.
ticket_sender: ContextVar[Callable[[str], Awaitable[None]]] = ContextVar("ticket_sender")


class GpuTokens:
    def __init__(self) -> None:
        self._waiting: dict[str, asyncio.Future[str | None]] = {}

    async def fetch(self, connection: HTTPConnection) -> str | None:
        """A fresh token from the page, or else the connection's own if that has not expired."""
        return await self._ask_page() or _unless_expired(connection.headers.get(TOKEN_HEADER))

    async def receive(self, ticket: str, request: Request) -> None:
        """The route that the page posts its ticket to."""
        if not (answer := self._waiting.pop(ticket, None)):
            raise HttpError("No request is waiting for that ticket.", 404)
        answer.set_result(request.headers.get(TOKEN_HEADER))

    async def _ask_page(self) -> str | None:
        if not (send_ticket := ticket_sender.get(None)):
            return None
        ticket = secrets.token_urlsafe()
        answer = self._waiting[ticket] = asyncio.get_running_loop().create_future()
        try:
            await send_ticket(ticket)
            await asyncio.wait([answer], timeout=ANSWER_S)
            return answer.result() if answer.done() else None
        finally:
            self._waiting.pop(ticket, None)


def _unless_expired(token: str | None) -> str | None:
    """A call with no token uses the Space's shared quota. One with an expired token is refused."""
    # The token is a JWT. ZeroGPU's scheduler checks its signature.
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        claims = json.loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "=="))
        if claims["exp"] <= time.time():
            return None
    return token
