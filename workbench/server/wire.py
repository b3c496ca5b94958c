"""Reading requests within limits, and refusing them in OpenAI's shape."""

import asyncio
import math
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Message

from workbench.errors import FaultError, QueueFullError, WorkbenchError
from workbench.server.handles import is_out_of_handles, out_of_handles

BODY_S = 60.0
MAX_BODY_BYTES = 2 << 20  # 100,000 characters fit, however JSON escapes them
_T = TypeVar("_T")


class RefusalError(WorkbenchError):
    def __init__(self, message: str, status: int, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


async def read_body(request: Request, most_bytes: int = MAX_BODY_BYTES) -> bytes:
    too_large = RefusalError(f"A body has at most {most_bytes:,} bytes. Send less.", 413)
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_S):
            async for part in request.stream():
                body += part
                if len(body) > most_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise RefusalError(f"The body did not come whole within {BODY_S:.0f} s.", 408) from None
    return bytes(body)


def parse_json(adapter: TypeAdapter[_T], raw: str | bytes, whole: str, skip: int = 0) -> _T:
    """`skip` is how many levels of a field's place say nothing to the caller."""
    try:
        return adapter.validate_json(
            raw.removeprefix(b"\xef\xbb\xbf") if isinstance(raw, bytes) else raw
        )
    except ValidationError as invalid:
        first = invalid.errors()[0]
        place = ".".join(map(str, first["loc"][skip:]))[:60]
        problem = first["msg"][:200].removeprefix("Value error, ")
        if first["type"] == "string_pattern_mismatch":
            problem = "it is empty, or has characters that it may not"
        elif first["type"] == "extra_forbidden":
            problem = "this server has no such option. Leave it out"
        field = place.partition(".")[0] or None
        # Both parts can quote the caller, line breaks and all.
        line = " ".join(f"Bad {place or whole}: {problem}.".split())
        raise WorkbenchError(line).about(field) from None


def stream_start(media_type: str, more: dict[str, str]) -> Message:
    # nginx would otherwise hold a stream back until its buffer is full.
    headers = {"cache-control": "no-store, no-transform", "x-accel-buffering": "no", **more}
    raw = Headers({"content-type": media_type, **headers}).raw
    return {"type": "http.response.start", "status": 200, "headers": raw}


def _as_told(error: WorkbenchError) -> WorkbenchError:
    return out_of_handles() if is_out_of_handles(error) else error


def describe(error: WorkbenchError) -> tuple[int, dict[str, str | None]]:
    error = _as_told(error)
    status, kind, code = 400, "invalid_request_error", None
    if isinstance(error, RefusalError):
        status, code = error.status, error.code
    elif isinstance(error, QueueFullError):
        status, kind, code = 429, "rate_limit_error", "rate_limit_exceeded"
    elif isinstance(error, FaultError):
        status, kind = 500, "server_error"
    return status, {"message": str(error), "type": kind, "param": error.subject, "code": code}


def refuse(error: WorkbenchError) -> JSONResponse:
    status, body = describe(error := _as_told(error))
    headers = {}
    if isinstance(error, QueueFullError):
        headers["retry-after"] = str(math.ceil(error.retry_after_s))
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    # A message can quote text that UTF-8 cannot hold.
    body["message"] = str(error).encode(errors="replace").decode()
    return JSONResponse({"error": body}, status, headers)
