"""Turns errors into HTTP responses in OpenAI's shape."""

import errno
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from workbench.errors import FaultError, QueueFullError, WorkbenchError


class HttpError(WorkbenchError):
    """An error with its own status. Other errors get theirs from `describe`."""

    def __init__(self, message: str, status: int, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class ErrorDetail(BaseModel):
    message: str = Field(description="The cause and the remedy.")
    type: Literal["invalid_request_error", "rate_limit_error", "server_error"]
    param: str | None = Field(description="The field at fault, if there is one.")
    code: str | None = None


class ErrorResponse(BaseModel):
    error: ErrorDetail


def describe(error: WorkbenchError) -> tuple[int, ErrorDetail]:
    """The error's HTTP status and body."""
    if is_out_of_handles(error):
        error = out_of_handles()
    # A message can quote text that UTF-8 cannot encode.
    message = str(error).encode(errors="replace").decode()
    status, detail = (
        400,
        ErrorDetail(message=message, type="invalid_request_error", param=error.subject),
    )
    if isinstance(error, HttpError):
        status, detail.code = error.status, error.code
    elif isinstance(error, QueueFullError):
        status, detail.type, detail.code = 429, "rate_limit_error", "rate_limit_exceeded"
    elif isinstance(error, FaultError):
        status, detail.type = 500, "server_error"
    return status, detail


def error_response(error: WorkbenchError) -> JSONResponse:
    status, detail = describe(error)
    headers = {}
    if status == 429:
        source = error if isinstance(error, QueueFullError) else QueueFullError
        headers["retry-after"] = str(math.ceil(source.retry_after_s))
    elif status == 401:
        headers["www-authenticate"] = "Bearer"
    return JSONResponse(ErrorResponse(error=detail).model_dump(), status, headers)


def try_later(problem: str, after_s: float) -> QueueFullError:
    error = QueueFullError(f"{problem} Try again in {math.ceil(after_s)} s.")
    error.retry_after_s = after_s
    return error


def out_of_handles() -> QueueFullError:
    """A shortage of file handles is temporary, so it is a 429 and not a 500."""
    return QueueFullError(
        "The server has too many connections and files open. Try again soon, when some have closed."
    )


@contextmanager
def refusing_if_out_of_handles() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_handles(error):
            raise out_of_handles() from error
        raise


def is_out_of_handles(error: BaseException | None) -> bool:
    """Whether a shortage of file handles is anywhere in the error's chain of causes."""
    while error:
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
            return True
        # The engine and its replicas pass on a failure's message, but not its cause.
        if isinstance(error, FaultError) and os.strerror(errno.EMFILE) in str(error):
            return True
        error = error.__cause__ or error.__context__
    return False
