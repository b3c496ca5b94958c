"""The door that every request passes: the key, the origin, and whose voices it sees."""

import hashlib
import hmac
from collections.abc import Callable
from importlib.resources import files
from urllib.parse import parse_qs

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.errors import WorkbenchError
from workbench.server.origin import is_same_origin
from workbench.server.service import Service
from workbench.server.wire import RefusalError, read_body, refuse

_LOGIN = files("workbench.server") / "login.html"
_COOKIE_S = 30 * 24 * 3600


class Key:
    def __init__(self, secret: str) -> None:
        if not (isinstance(secret, str) and secret and secret.isascii() and secret.isprintable()):
            raise WorkbenchError("The API key goes in a header, so write it in printable ASCII.")
        if secret != secret.strip():
            raise WorkbenchError("The API key has a space at one end. Take it off.")
        self._secret = secret
        # A browser holds this and not the key. It sends a host's cookies to all of its ports.
        digest = hashlib.pbkdf2_hmac("sha256", secret.encode(), b"workbench", 10_000).hex()
        self._cookie, self._pass = f"workbench-{digest[:8]}", digest[8:]

    def is_sent_by(self, connection: HTTPConnection) -> bool:
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _same(given.strip(), self._secret)
        is_socket = connection.scope["type"] == "websocket"  # a page can give it no headers
        return is_socket and _same(connection.query_params.get("api_key", ""), self._secret)

    def admits(self, connection: HTTPConnection) -> bool:
        cookie = connection.cookies.get(self._cookie, "")
        return self.is_sent_by(connection) or _same(cookie, self._pass)

    async def log_in(self, request: Request) -> Response:
        form = parse_qs((await read_body(request, 4096)).decode(errors="replace"))
        if not _same(form.get("key", [""])[0].strip(), self._secret):
            return _login_page("That is not the key.")
        reply = RedirectResponse(f"./?{request.url.query}".rstrip("?"), 303)
        # In a frame on another site, such as a Space's, only such a cookie is kept.
        is_https = request.headers.get("origin", "").startswith("https:")
        sites = "SameSite=None; Secure; Partitioned" if is_https else "SameSite=Lax"
        reply.headers["set-cookie"] = (
            f"{self._cookie}={self._pass}; Max-Age={_COOKIE_S}; Path=/; HttpOnly; {sites}"
        )
        return reply


class Guard:
    """`is_open` says which paths need no key, and `is_file` which ones any origin may load."""

    def __init__(
        self,
        app: ASGIApp,
        service: Service,
        key: Key | None,
        is_open: Callable[[str], object],
        is_file: Callable[[str], object],
    ) -> None:
        self._app, self._service, self._key = app, service, key
        self._is_open, self._is_file = is_open, is_file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        try:
            answer = await self._check(HTTPConnection(scope), receive)
        except WorkbenchError as error:
            answer = refuse(error)
        if answer is None:
            if self._service.lockers:
                self._service.lockers.open("")  # it stays empty
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            await answer(scope, receive, send)
        else:
            await send({"type": "websocket.close"})  # which the client sees as a 403

    async def _check(self, connection: HTTPConnection, receive: Receive) -> Response | None:
        key, path = self._key, connection.scope["path"]
        if self._is_open(path) or (key and key.is_sent_by(connection)):
            return None
        if not (self._is_file(path) or is_same_origin(connection)):
            raise RefusalError(
                "The request comes from a page of another origin. "
                "A proxy must pass the Host header on, or set X-Forwarded-Host.",
                403,
            )
        if key and path == "/" and connection.scope.get("method") == "POST":
            return await key.log_in(Request(connection.scope, receive))
        if not key or key.admits(connection):
            return None
        if path == "/":
            return _login_page("")
        raise RefusalError(
            "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.",
            401,
            "invalid_api_key",
        )


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _login_page(problem: str) -> Response:
    page = _LOGIN.read_text("utf-8").replace("<!-- problem -->", problem)
    return HTMLResponse(page, 401, {"www-authenticate": "Bearer", "cache-control": "no-store"})
