"""Reads bodies and messages within limits, and words pydantic's errors for the caller."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect

from workbench.errors import WorkbenchError
from workbench.server.errors import HttpError

BODY_TIMEOUT_S = 60.0
MAX_BODY_BYTES = 2 << 20  # 100,000 characters fit, however JSON escapes them
_ANY_JSON: TypeAdapter[Any] = TypeAdapter(Any)
_T = TypeVar("_T")


class JsonRoute(APIRoute):
    """A route whose body is limited in size and time, and is JSON whatever its content type."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            return await handle(_JsonRequest(request, await read_body(request)))

        return handle_json if self.body_field else handle


class _JsonRequest(Request):
    """Parsed by pydantic, which refuses deep nesting and lone surrogates, unlike `json`."""

    def __init__(self, request: Request, raw: bytes) -> None:
        super().__init__(dict(request.scope), request.receive)
        MutableHeaders(scope=self.scope)["content-type"] = "application/json"
        self._raw, self._parsed = raw, parse_json(_ANY_JSON, raw, "body")

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> Any:
        return self._parsed


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    too_large = HttpError(f"A body has at most {max_bytes:,} bytes. Send less.", 413)
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for part in request.stream():
                body += part
                if len(body) > max_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HttpError(f"The body did not arrive within {BODY_TIMEOUT_S:.0f} s.", 408) from None
    return bytes(body)


def parse_json(adapter: TypeAdapter[_T], raw: str | bytes, what: str, skip: int = 0) -> _T:
    try:
        return adapter.validate_json(
            raw.removeprefix(b"\xef\xbb\xbf") if isinstance(raw, bytes) else raw
        )
    except ValidationError as invalid:
        raise bad_input(invalid.errors()[0], what, skip) from None


def bad_input(error: Mapping[str, Any], what: str, skip: int) -> WorkbenchError:
    """One of pydantic's errors, naming its field, or else `what` was being parsed.

    `skip` drops the first parts of the field's path, such as FastAPI's `body` or a union's tag.
    """
    path = ".".join(map(str, error["loc"][skip:]))[:60]
    problem = error["msg"][:200].removeprefix("Value error, ")
    if error["type"] == "string_pattern_mismatch":
        problem = "it is empty, or has characters that are not allowed"
    elif error["type"] == "extra_forbidden":
        problem = "this server has no such option. Leave it out"
    # Both parts can quote the caller's text, which may have line breaks.
    line = " ".join(f"Bad {path or what}: {problem}.".split())
    return WorkbenchError(line).about(path.partition(".")[0] or None)
