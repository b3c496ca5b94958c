"""Checks every request: the owner's token, the key, the origin, and whose voices it sees."""

from collections.abc import Callable
from importlib.resources import files
from urllib.parse import parse_qs

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.errors import WorkbenchError
from workbench.server.cookies import SecretCookie, is_same
from workbench.server.origin import is_same_origin
from workbench.server.service import Service
from workbench.server.wire import RefusalError, read_body, refuse

_LOGIN = files("workbench.server") / "login.html"


class Key:
    def __init__(self, secret: str) -> None:
        if not (isinstance(secret, str) and secret and secret.isascii() and secret.isprintable()):
            raise WorkbenchError("The API key goes in a header, so write it in printable ASCII.")
        if secret != secret.strip():
            raise WorkbenchError("The API key has a space at one end. Take it off.")
        self._secret, self._cookie = secret, SecretCookie(secret, "workbench")

    def is_sent_by(self, connection: HTTPConnection) -> bool:
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return is_same(given.strip(), self._secret)
        is_socket = connection.scope["type"] == "websocket"  # a page can give it no headers
        return is_socket and is_same(connection.query_params.get("api_key", ""), self._secret)

    def admits(self, connection: HTTPConnection) -> bool:
        return self.is_sent_by(connection) or self._cookie.is_sent_by(connection)

    async def log_in(self, request: Request) -> Response:
        form = parse_qs((await read_body(request, 4096)).decode(errors="replace"))
        if not is_same(form.get("key", [""])[0].strip(), self._secret):
            return _login_page("That is not the key.")
        reply = RedirectResponse(f"./?{request.url.query}".rstrip("?"), 303)
        self._cookie.set_on(reply, f"workbench-{self._cookie.id}")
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
        method = connection.scope.get("method")
        if path == "/" and method in ("GET", "HEAD") and "token" in connection.query_params:
            return self._service.owner.take_token(connection)
        if self._is_open(path) or (key and key.is_sent_by(connection)):
            return None
        if key and path == "/" and method == "POST":
            return await key.log_in(Request(connection.scope, receive))
        if not (self._is_file(path) or is_same_origin(connection)):
            raise RefusalError(
                "The request comes from a page of another origin. A proxy must pass the Host "
                "header on or set X-Forwarded-Host, and be named with --trusted-proxy.",
                403,
            )
        if not key or key.admits(connection):
            return None
        if path == "/":
            return _login_page("")
        raise RefusalError(
            "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.",
            401,
            "invalid_api_key",
        )


def _login_page(problem: str) -> Response:
    page = _LOGIN.read_text("utf-8").replace("<!-- problem -->", problem)
    return HTMLResponse(page, 401, {"www-authenticate": "Bearer", "cache-control": "no-store"})
