"""Middleware that checks each request's key and origin, and hides saved voices in public mode."""

import re
from importlib.resources import files
from urllib.parse import parse_qs

from fastapi import Request, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.status import WS_1013_TRY_AGAIN_LATER
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.errors import WorkbenchError
from workbench.server.access import ApiKey
from workbench.server.errors import HttpError, error_response, is_out_of_handles, out_of_handles
from workbench.server.origin import arrived_by_network, is_same_origin
from workbench.server.parsing import read_body
from workbench.server.service import Service
from workbench.voicebank import store

_LOGIN_FORM = files("workbench.server") / "login.html"
_PAGES = ("/", "/docs")  # where a browser without the key gets the login form


class Guard:
    """`static_paths` are files that a page of any origin may load. They still need the key."""

    def __init__(
        self, app: ASGIApp, service: Service, static_paths: re.Pattern[str] | None
    ) -> None:
        self._app, self._service, self._static_paths = app, service, static_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        try:
            response = await self._check(HTTPConnection(scope), receive)
        except WorkbenchError as error:
            response = error_response(error)
        if response is None:
            previous = store.visitor_folder.set(self._service.public_voices)
            try:
                await self._app(scope, receive, send)
            finally:
                store.visitor_folder.reset(previous)
        elif scope["type"] == "http":
            await response(scope, receive, send)
        else:
            await send({"type": "websocket.close"})  # which the client sees as a 403

    async def _check(self, connection: HTTPConnection, receive: Receive) -> Response | None:
        """None lets the request through."""
        access, scope = self._service.access, connection.scope
        key, path = access.key, scope["path"].removeprefix(scope.get("root_path", ""))
        if path == "/health" or (key and key.is_sent_by(connection)):
            return None
        if access.is_loopback_only and arrived_by_network(connection):
            raise HttpError(
                "This server answers only on loopback. To serve other machines, give `create_app` "
                "an api_key, public=True or trusted_network=True.",
                403,
            )
        if key and path in _PAGES and scope.get("method") == "POST":
            return await _log_in(Request(scope, receive), key, path)
        is_static = self._static_paths and self._static_paths.fullmatch(path)
        is_own = is_static or is_same_origin(connection)
        if not (is_own or access.origins.admits(connection)):
            raise HttpError(
                "The request comes from a page of another origin. --allow-origin opens the API to "
                "one. A proxy must pass the Host header on or set X-Forwarded-Host, and be named "
                "with --trusted-proxy.",
                403,
            )
        # Another origin must know the key. A browser would add the cookie for it unasked.
        if not key or (is_own and key.admits(connection)):
            return None
        if path in _PAGES:
            return _login_form("")
        raise HttpError(
            "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.",
            401,
            "invalid_api_key",
        )


class HandleShortage:
    """Answers with a 429 if a request fails because the process has no file handles left."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def answer(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            await self._app(scope, receive, answer)
        except Exception as error:
            if not is_out_of_handles(error):
                raise
            if not has_answered:
                await error_response(out_of_handles())(scope, receive, send)
            elif scope["type"] == "websocket":
                await send({"type": "websocket.close", "code": WS_1013_TRY_AGAIN_LATER})
            else:
                raise


async def _log_in(request: Request, key: ApiKey, path: str) -> Response:
    form = parse_qs((await read_body(request, 4096)).decode(errors="replace"))
    if not key.matches(form.get("key", [""])[0].strip()):
        return _login_form("That is not the key.")
    response = RedirectResponse(f".{path}?{request.url.query}".rstrip("?"), 303)
    key.cookie.set_on(response, f"workbench-{key.cookie.id}")
    return response


def _login_form(problem: str) -> Response:
    page = _LOGIN_FORM.read_text("utf-8").replace("<!-- problem -->", problem)
    return HTMLResponse(page, 401, {"www-authenticate": "Bearer", "cache-control": "no-store"})
