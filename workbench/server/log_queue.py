"""Writes log records from a thread, so that a pipe which nobody reads cannot stop the speech."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

MAX_WAITING = 10_000
_DRAIN_S = 0.2


class LogQueue(logging.Handler):
    """Passes each record to `write`. If too many are waiting, it drops new ones, and says so."""

    def __init__(self, write: Callable[[logging.LogRecord], object]) -> None:
        super().__init__()
        self._write, self._pid = write, os.getpid()
        self._changed = threading.Condition()
        self._waiting: deque[logging.LogRecord] = deque()
        self._dropped, self._is_stopping = 0, False
        self._thread = threading.Thread(target=self._serve, name="workbench-log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        if os.getpid() != self._pid:  # a fork, such as ZeroGPU's worker, does not have the thread
            self._write(record)
            return
        with self._changed:
            if len(self._waiting) >= MAX_WAITING:
                self._dropped += 1
            else:
                self._waiting.append(record)
                self._changed.notify()

    def stop(self) -> None:
        """Give it a moment to write what is waiting. (uvicorn calls `close` as it starts.)"""
        with self._changed:
            self._is_stopping = True
            self._changed.notify()
        self._thread.join(_DRAIN_S)

    def _serve(self) -> None:
        while self._write_next():
            pass

    def _write_next(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._dropped or self._is_stopping)
            if self._waiting:
                record = self._waiting.popleft()
            elif self._dropped:
                problem = f"{self._dropped:,} lines of the log were lost, since it was not read."
                record = logging.LogRecord(__name__, logging.WARNING, "", 0, problem, None, None)
                self._dropped = 0
            else:
                return False
        self._write(record)
        return True


@contextmanager
def queued_handlers(*loggers: logging.Logger) -> Iterator[None]:
    """Within the block, each handler that those loggers have now is behind a `LogQueue`."""
    with ExitStack() as stack:
        for logger in loggers:
            for handler in logger.handlers.copy():
                queue = LogQueue(handler.handle)
                stack.callback(queue.stop)
                queue.setLevel(handler.level)
                logger.addHandler(queue)
                logger.removeHandler(handler)
                stack.callback(logger.removeHandler, queue)
                stack.callback(logger.addHandler, handler)
        yield
