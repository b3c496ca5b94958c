"""Answers a view's questions about its lanes, off the kernel's own thread."""

import logging
import threading
import weakref
from collections.abc import Callable
from typing import Any

from workbench.engine.engine import Engine
from workbench.engine.timeline import Summary
from workbench.errors import WorkbenchError, one_line
from workbench.lab.history.query import History

_log = logging.getLogger(__name__)


def find_lane(history: History, serial: int) -> Summary:
    for summary in history.find(serial=serial, limit=1):
        return summary
    raise WorkbenchError(f"Request {serial} is no longer in the history.")


class ViewQuestions:
    """It holds only a weak reference to its engine. One question of each kind runs at a time."""

    def __init__(self, engine: Engine, send: Callable[[dict[str, Any]], None]) -> None:
        self._engine, self._send = weakref.ref(engine), send
        self._turns = {"explain": threading.Lock(), "what if": threading.Lock()}
        self._open: dict[int, threading.Event] = {}

    def start(self, kind: str, number: int, serial: int) -> None:
        self._open[number] = cancel = threading.Event()
        arguments = kind, number, serial, cancel
        threading.Thread(None, self._reply, "workbench-question", arguments, daemon=True).start()

    def cancel(self, number: int) -> None:
        if cancel := self._open.get(number):
            cancel.set()

    def close(self) -> None:
        for number in list(self._open):
            self.cancel(number)

    def _reply(self, kind: str, number: int, serial: int, cancel: threading.Event) -> None:
        outcome: dict[str, Any] = {}
        with self._turns[kind]:
            try:
                if not cancel.is_set():
                    outcome["answer"] = self._answer(kind, serial, cancel)
            except WorkbenchError as error:
                outcome["error"] = str(error)
            except Exception as error:
                _log.exception("A question about a lane failed")
                outcome["error"] = f"The kernel could not answer: {one_line(error)}."
        del self._open[number]
        if not cancel.is_set():
            self._send({"type": "answer", "number": number, **outcome})

    def _answer(self, kind: str, serial: int, cancel: threading.Event) -> dict[str, Any]:
        if (engine := self._engine()) is None:
            raise WorkbenchError("This view's engine has gone, and its records with it.")
        history = History.of(engine)
        summary = find_lane(history, serial)
        if kind == "explain":
            return history.explain(summary).view()
        return history.around(summary).what_if(serial, cancel=cancel).view()
