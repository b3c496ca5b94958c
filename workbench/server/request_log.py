"""Records each request under the id that its caller knows, and logs one line when it ends."""

import asyncio
import hashlib
import json
import logging
import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from fastapi.requests import HTTPConnection

from workbench.engine.engine import Engine
from workbench.errors import FaultError, QueueFullError, WorkbenchError
from workbench.server.log_queue import LogQueue
from workbench.server.origin import caller_of

logger = logging.getLogger("workbench.requests")
IDS_KEPT = 20_000
_NEEDS_NO_QUOTES = re.compile(r"[\w.:/@+-]+", re.ASCII)


@dataclass(slots=True)
class ServedRequest:
    """What the log knows of a request before the engine has it."""

    id: str
    key: bytes
    model: str
    chars: int
    priority: int
    tags: Mapping[str, str]
    serial: int | None = None  # once it is recorded

    @classmethod
    def of(
        cls, connection: HTTPConnection, request_id: str, chars: int, options: Mapping[str, Any]
    ) -> Self:
        """`options` are those of `engine.speak`."""
        labels = options.get("priority", 0), options.get("tags") or {}
        return cls(request_id, _key(connection, request_id), options["model"], chars, *labels)


class RequestLog:
    """It has no lock, so use it from one event loop."""

    def __init__(self, engine: Engine) -> None:
        self._recorder = engine.recorder
        self._simulated = engine.simulated.label if engine.simulated else None
        self._serials: OrderedDict[bytes, int] = OrderedDict()
        self._lines: LogQueue | None = None  # it has a thread, so it is made only if needed

    def close(self) -> None:
        if self._lines:
            self._lines.stop()

    def own_serial(self, connection: HTTPConnection, request_id: str) -> int | None:
        """Of that caller's latest request with that id."""
        return self._serials.get(_key(connection, request_id))

    def set_serial(self, request: ServedRequest, serial: int) -> None:
        request.serial = serial
        self._recorder.rename(serial, request.id)
        self._serials[request.key] = serial
        self._serials.move_to_end(request.key)
        if len(self._serials) > IDS_KEPT:
            self._serials.popitem(last=False)

    @contextmanager
    def serving(self, request: ServedRequest) -> Iterator[None]:
        """Log the request when the block ends, however it ends."""
        error: BaseException | None = None
        try:
            yield
        except BaseException as raised:
            error = raised
            raise
        finally:
            self.end(request, error)
            error = None  # its traceback holds this frame, and the request's audio

    def end(self, request: ServedRequest, error: BaseException | None) -> None:
        if request.serial is None and isinstance(error, QueueFullError | FaultError):
            self.set_serial(request, self._record_refusal(request, error))
        if logger.isEnabledFor(logging.INFO):
            fields = self._fields(request, error).items()
            line = " ".join(f"{name}={_quote(v)}" for name, v in fields if v is not None)
            self._lines = self._lines or LogQueue(logger.handle)
            self._lines.emit(logger.makeRecord(logger.name, logging.INFO, "", 0, line, (), None))

    def _record_refusal(self, request: ServedRequest, error: WorkbenchError) -> int:
        return self._recorder.refused(
            request.id,
            model=request.model,
            chars=request.chars,
            priority=request.priority,
            tags=request.tags,
            error=error,
        )

    def _fields(self, request: ServedRequest, error: BaseException | None) -> dict[str, object]:
        """No error's message is among them, since one may quote the text."""
        fields: dict[str, object] = {
            "id": request.id,
            "model": request.model,
            "outcome": _outcome(error),
            "chars": request.chars,
        }
        is_refused = isinstance(error, QueueFullError)
        if request.serial and not is_refused and (seen := self._recorder.summary(request.serial)):
            first_s = seen.first_audio_s
            fields |= {
                "outcome": "failed" if isinstance(error, WorkbenchError) else seen.outcome,
                "chars": seen.chars,
                "first_audio_ms": None if first_s is None else round(1000 * first_s),
                "gaps_ms": round(1000 * seen.underrun_s),
                "audio_s": round(seen.audio_s, 2),
                "trouble": seen.trouble if seen.trouble in ("late", "stuttered") else None,
            }
        labels = {"priority": request.priority, "tags": dict(request.tags) or None}
        return fields | labels | {"simulated": self._simulated}


def _outcome(error: BaseException | None) -> str:
    """For a request that the engine never ran."""
    if isinstance(error, QueueFullError):
        return "refused"
    if isinstance(error, asyncio.CancelledError):
        return "hung up"
    is_bad_input = isinstance(error, WorkbenchError) and not isinstance(error, FaultError)
    return "invalid" if is_bad_input else "failed"


def _quote(value: object) -> str:
    """As JSON in ASCII, so that a caller's id or tags cannot end a field, or the line."""
    if isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value):
        return value
    return json.dumps(value, separators=(",", ":"))


def _key(connection: HTTPConnection, request_id: str) -> bytes:
    """A hash, so that it is small and keeps no API key."""
    return hashlib.sha256(json.dumps([*caller_of(connection), request_id]).encode()).digest()
