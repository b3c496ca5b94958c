"""Ctrl-C ends a command within two seconds, whatever it is doing."""

import atexit
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_GRACE_S = 1.4
_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_status = 128 + int(signal.SIGINT)
_stopping = threading.Event()


def stop_promptly() -> None:
    """Each signal unwinds the command as Ctrl-C does, so that partial files are removed.

    A download, a load or a large model's step cannot be interrupted, and is not waited for. Nor is
    the interpreter's own teardown, which takes most of a second with torch and Gradio.
    """
    for stop in _STOPS:
        if signal.getsignal(stop) is not signal.SIG_IGN:  # as under nohup
            signal.signal(stop, _interrupt)
    atexit.register(_exit_if_stopping)  # registered first, so it runs last


@contextmanager
def until_stopped() -> Iterator[None]:
    """Inside this block, Ctrl-C is a normal end: the exit status is 0."""
    global _status
    _status = 0
    with suppress(KeyboardInterrupt):
        yield


def fail_promptly() -> None:
    """Make the process exit with status 1 soon, even if its cleanup hangs."""
    global _status
    _status = 1
    _start_deadline()


def carry_on() -> None:
    """Cancel the exit deadline, for a command that has caught Ctrl-C and has results to save."""
    _stopping.clear()


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    if not _stopping.is_set():  # a second interrupt would cut the cleanup short
        _start_deadline()
        raise KeyboardInterrupt


def _start_deadline() -> None:
    _stopping.set()
    deadline = threading.Timer(_GRACE_S, _exit_if_stopping)
    deadline.daemon = True
    deadline.start()


def _exit_if_stopping() -> None:
    if _stopping.is_set():
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        for child in multiprocessing.active_children():  # such as ZeroGPU's worker
            child.kill()
        os._exit(_status)
