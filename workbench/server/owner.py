"""The owner is whoever has opened the link with the server's token."""

import os
import re
import secrets
import zlib

from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response

from workbench.errors import WorkbenchError
from workbench.server.cookies import SecretCookie, is_same
from workbench.server.origin import is_same_origin

TOKEN_VARIABLE = "WORKBENCH_OWNER_TOKEN"


class Owner:
    def __init__(self) -> None:
        self.token = os.environ.get(TOKEN_VARIABLE) or secrets.token_hex(24)
        if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", self.token):
            raise WorkbenchError(
                f"{TOKEN_VARIABLE} must be at least 16 letters, digits, hyphens or underscores. "
                "Change it, or unset it for a random token."
            )
        self.cookie = SecretCookie(self.token, "workbench owner")

    def is_proved_by(self, connection: HTTPConnection) -> bool:
        """A browser also sends the cookie for a page on another port, which is not the owner's."""
        return self.cookie.is_sent_by(connection) and is_same_origin(connection)

    def take_token(self, request: HTTPConnection) -> Response:
        """Redirect to the page without the token, with the cookie if the token is right."""
        query = request.url.remove_query_params("token").query
        headers = {"cache-control": "no-store", "referrer-policy": "no-referrer"}
        reply = RedirectResponse(f"./?{query}".rstrip("?"), 303, headers)
        if is_same(request.query_params["token"], self.token):
            # Servers on one host keep separate cookies, and a restarted one replaces its own.
            place = f"{request.headers.get('host')} {request.scope.get('server')}"
            self.cookie.set_on(reply, f"workbench-owner-{zlib.crc32(place.encode()):08x}")
        return reply
