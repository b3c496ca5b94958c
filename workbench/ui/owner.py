"""The owner is whoever has opened the link with the server's token."""

import os
import re
import secrets
import zlib

from fastapi.requests import HTTPConnection
from fastapi.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.errors import WorkbenchError
from workbench.server.access import ApiKey, SecretCookie, is_same_secret
from workbench.server.origin import is_same_origin

TOKEN_VARIABLE = "WORKBENCH_OWNER_TOKEN"


def owners_only(action: str) -> WorkbenchError:
    return WorkbenchError(
        f"Only the owner can {action}. The owner is whoever opens the link with ?token= that the "
        "server prints. A public server has none."
    )


class Owner:
    def __init__(self) -> None:
        self.token = os.environ.get(TOKEN_VARIABLE) or secrets.token_hex(24)
        if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", self.token):
            raise WorkbenchError(
                f"{TOKEN_VARIABLE} must be at least 16 letters, digits, hyphens or underscores. "
                "Change it, or unset it for a random token."
            )
        self.cookie = SecretCookie(self.token, "workbench owner")
        # A notebook saves what it displays, so it gets a token that ends with this server.
        self.notebook_token = secrets.token_hex(24)

    def is_proved_by(self, connection: HTTPConnection) -> bool:
        # A browser also sends the cookie for a page on another port, so check the origin too.
        has_cookie = self.cookie.is_sent_by(connection) and is_same_origin(connection)
        return has_cookie or self._has_token(connection)

    def exchange_token(self, request: HTTPConnection) -> Response:
        """Redirect to the page without the token, with the cookie if the token is right."""
        query = request.url.remove_query_params("token").query
        headers = {"cache-control": "no-store", "referrer-policy": "no-referrer"}
        response = RedirectResponse(f"./?{query}".rstrip("?"), 303, headers)
        if self._has_token(request):
            # Servers on one host keep separate cookies, and a restarted one replaces its own.
            place = f"{request.headers.get('host')} {request.scope.get('server')}"
            self.cookie.set_on(response, f"workbench-owner-{zlib.crc32(place.encode()):08x}")
        return response

    def sign_out(self, request: HTTPConnection, key: ApiKey | None) -> Response:
        """Redirect to the page, without the owner's cookie or the key's."""
        response = RedirectResponse("./", 303, {"cache-control": "no-store"})
        self.cookie.clear_on(response, request)
        if key:
            key.cookie.clear_on(response, request)
        return response

    def _has_token(self, connection: HTTPConnection) -> bool:
        given = connection.query_params.get("token", "")
        return is_same_secret(given, self.token) or is_same_secret(given, self.notebook_token)


class OwnerLink:
    """Middleware that answers the owner's link and signs out. It runs before the key is checked."""

    def __init__(self, app: ASGIApp, owner: Owner, key: ApiKey | None) -> None:
        self._app, self._owner, self._key = app, owner, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope.get("method") in ("GET", "HEAD") and scope["path"] == "/"
        if is_page and "token" in (request := HTTPConnection(scope)).query_params:
            await self._owner.exchange_token(request)(scope, receive, send)
        elif _is_sign_out(scope):
            await self._owner.sign_out(HTTPConnection(scope), self._key)(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _is_sign_out(scope: Scope) -> bool:
    # Not beside the page's other routes: a cookie is cleared only from the folder that set it.
    if (scope.get("method"), scope["path"]) != ("POST", "/sign-out"):
        return False
    # No other site may sign a visitor out.
    return HTTPConnection(scope).headers.get("sec-fetch-site", "same-origin") == "same-origin"
