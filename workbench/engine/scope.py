"""The requests that a stretch of the caller's code started or read, such as a notebook's cell."""

import weakref
from contextvars import ContextVar
from typing import Protocol


class _Abortable(Protocol):
    def end(self) -> None: ...


class RequestScope:
    """It holds its requests weakly. A task inherits the scope that it was created in."""

    def __init__(self) -> None:
        self.requests: weakref.WeakKeyDictionary[_Abortable, None] = weakref.WeakKeyDictionary()

    def enter(self) -> None:
        _current.set(self)

    def abort_all(self) -> None:
        for reference in self.requests.keyrefs():  # a copy, as other threads may add to it
            if request := reference():
                request.end()


_current: ContextVar[RequestScope | None] = ContextVar("workbench_scope", default=None)


def add_to_scope(request: _Abortable) -> None:
    if scope := _current.get():
        scope.requests[request] = None
