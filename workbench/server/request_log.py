"""Records each request under the id that its caller knows, and logs one line when it ends."""

import asyncio
import hashlib
import json
import logging
import re
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from fastapi.requests import HTTPConnection

from workbench.defaults import TARGET_S
from workbench.engine.engine import Engine
from workbench.errors import FaultError, QueueFullError, WorkbenchError
from workbench.server.log_queue import LogQueue
from workbench.server.origin import caller_of

logger = logging.getLogger("workbench.requests")
IDS_KEPT = 20_000
_GAVE_UP = "Its caller hung up while its model or voice was being loaded."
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
    arrived_s: float | None = None  # on the engine's clock, once it is being served
    engine_id: str = field(default_factory=lambda: uuid.uuid4().hex)  # callers may share an `id`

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
        self._recorder, self._clock = engine.recorder, engine.clock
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
        with self.checking(request):
            yield
        self.end(request, None)

    @contextmanager
    def checking(self, request: ServedRequest) -> Iterator[None]:
        """Log the request only if the block raises."""
        request.arrived_s = self._clock()
        try:
            yield
        except BaseException as error:
            self.end(request, error)
            raise

    def end(self, request: ServedRequest, error: BaseException | None) -> None:
        if request.serial is None and (serial := self._record_unstarted(request, error)):
            self.set_serial(request, serial)
        if logger.isEnabledFor(logging.INFO):
            fields = self._fields(request, error).items()
            line = " ".join(f"{name}={_quote(v)}" for name, v in fields if v is not None)
            self._lines = self._lines or LogQueue(logger.handle)
            self._lines.emit(logger.makeRecord(logger.name, logging.INFO, "", 0, line, (), None))

    def _record_unstarted(self, request: ServedRequest, error: BaseException | None) -> int | None:
        """Bad input is not recorded, and nor is a caller who hung up at once."""
        why: WorkbenchError | str
        waited_s = 0 if request.arrived_s is None else self._clock() - request.arrived_s
        if isinstance(error, QueueFullError | FaultError):
            why = error
        elif isinstance(error, asyncio.CancelledError) and waited_s > TARGET_S:
            why = _GAVE_UP
        else:
            return None
        # The engine records the refusals that are its own.
        return self._recorder.ended_serial(request.engine_id) or self._recorder.refused(
            request.id,
            model=request.model,
            chars=request.chars,
            priority=request.priority,
            tags=request.tags,
            error=why,
            at_s=request.arrived_s,
        )

    def _fields(self, request: ServedRequest, error: BaseException | None) -> dict[str, object]:
        """No error's message is among them, since one may quote the text."""
        fields: dict[str, object] = {
            "id": request.id,
            "model": request.model or None,
            "outcome": _outcome(error),
            "chars": request.chars,
        }
        serial = request.serial or 0  # below 0 if it never started
        if (
            serial > 0
            and not isinstance(error, QueueFullError)
            and (seen := self._recorder.summary(serial))
        ):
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
