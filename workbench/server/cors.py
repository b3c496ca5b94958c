"""Lets pages, extensions and apps of chosen origins call the API. The page stays closed to them."""

import re
from collections.abc import Iterable

from fastapi.requests import HTTPConnection
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.errors import WorkbenchError
from workbench.lab.simulated_header import SIMULATED_HEADER
from workbench.server.unknown_fields import IGNORED_HEADER

_ORIGIN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?P<host>\*|(?:\*\.)?[\w.-]+|\[[0-9a-f:]+\])"
    r"(?::(?P<port>\*|\d{1,5}))?/?",
    re.ASCII,
)
_DEFAULT_PORTS = {"http": "80", "https": "443"}  # which browsers leave out
_EXPOSED_HEADERS = ("X-Request-Id", "Retry-After", IGNORED_HEADER, SIMULATED_HEADER)


class AllowedOrigins:
    """Origins such as `app://obsidian.md`, `http://localhost:*` and `moz-extension://*`, or `*`."""

    def __init__(self, names: str | Iterable[str]) -> None:
        given = (
            list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        )
        self.is_everyone = "*" in given
        self.pattern = "|".join(map(_pattern, given))  # empty if none is allowed

    def admits(self, connection: HTTPConnection) -> bool:
        """Whether it is a call to the API from one of these origins."""
        origin = connection.headers.get("origin")
        return bool(origin and _is_api(connection.scope) and re.fullmatch(self.pattern, origin))


class ApiCors:
    """Middleware that answers preflights for the API's routes. It never allows cookies."""

    def __init__(self, app: ASGIApp, origins: AllowedOrigins) -> None:
        self._app = app
        self._cors = CORSMiddleware(
            app,
            allow_origin_regex=origins.pattern,
            allow_methods=("GET", "HEAD", "POST", "DELETE"),
            allow_headers=("*",),  # OpenAI's SDK adds a dozen of its own
            allow_private_network=True,
            expose_headers=_EXPOSED_HEADERS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._cors if scope["type"] == "http" and _is_api(scope) else self._app
        await app(scope, receive, send)


def _is_api(scope: Scope) -> bool:
    path: str = scope["path"].removeprefix(scope.get("root_path", ""))
    return path.startswith("/v1/") or path == "/health"


def _pattern(name: object) -> str:
    if name == "*":
        return ".+"
    if not (isinstance(name, str) and (parts := _ORIGIN.fullmatch(name.lower()))):
        raise WorkbenchError(
            f"Bad origin {repr(name)[:80]}. Give a scheme and a host with no path, such as "
            "http://localhost:3000 or chrome-extension://ID."
        )
    scheme, host, port = parts.group("scheme", "host", "port")
    if host == "*" and scheme in _DEFAULT_PORTS:
        raise WorkbenchError(f"The origin {name!r} means every web site. If you want that, give *.")
    pattern = re.escape(f"{scheme}://{host}").replace(r"\*", "[a-z0-9_.-]+")
    if port == "*":
        pattern += "(?::[0-9]+)?"
    elif port and port != _DEFAULT_PORTS.get(scheme):
        pattern += f":{port}"
    return f"(?i:{pattern})"  # Safari writes an extension's id in capitals
