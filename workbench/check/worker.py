"""Runs the check's jobs in another process, which never uses the network.

A fault of CUDA spoils its whole process, and a kernel that hangs cannot be interrupted. Here either
one ends a single job, and the next job has a new process.
"""

import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, ParamSpec, Self, TypeVar

from workbench.clock import clock
from workbench.errors import WorkbenchError, one_line

_P = ParamSpec("_P")
_T = TypeVar("_T")
_PROGRAM = """
import sys
sys.path[:] = sys.argv[1:]
from workbench.check.worker import serve
serve()
"""


class JobError(WorkbenchError):
    """The job raised, or its process died."""


class OutOfTimeError(JobError):
    """The job was stopped at its deadline."""


class Worker:
    """One thread may give it jobs, and any thread may close it."""

    def __init__(self, **environment: str) -> None:
        self._environment = os.environ | {"HF_HUB_OFFLINE": "1"} | environment
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._is_closed = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closed = True
        self._stop()

    def run(
        self, until_s: float, job: Callable[_P, Iterator[_T]], *args: _P.args, **kwargs: _P.kwargs
    ) -> Iterator[_T]:
        """Give what the generator `job` yields, until the clock reads `until_s`."""
        if clock() >= until_s:
            raise OutOfTimeError("The time ran out.")
        process = self._start()
        assert process.stdin
        with suppress(OSError, ValueError):  # it has died, which the replies will show
            _send(process.stdin, (job, args, kwargs))
        while True:
            try:
                kind, content = self._replies.get(timeout=max(0.0, until_s - clock()))
            except queue.Empty:
                self._stop()
                raise OutOfTimeError("The time ran out.") from None
            if kind == "item":
                yield content
            elif kind == "done":
                return
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0 if content else 5)
                self._stop()
                raise JobError(content or _describe_exit(process.returncode))

    def _start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise JobError("The check was stopped.")
            if self._process is None:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, *sys.path],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=self._environment,
                    start_new_session=True,  # Ctrl-C is for the parent
                )
                self._replies = queue.SimpleQueue[tuple[str, Any]]()
                reading = self._process.stdout, self._replies
                threading.Thread(target=_read_replies, args=reading, daemon=True).start()
            return self._process

    def _stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process and process.stdin:
            process.kill()
            process.wait()
            with suppress(OSError):
                process.stdin.close()


def describe_error(error: BaseException) -> str:
    """Give the cause on one line, and for an error that is not ours, where it was raised."""
    if isinstance(error, WorkbenchError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "workbench" in Path(frame.filename).parts] or frames
    place = "/".join(Path(ours[-1].filename).parts[-2:])
    return f"{type(error).__name__} at {place}:{ours[-1].lineno}: {one_line(error)}."


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"Its process ended with status {status}."
    hint = " The system does that when RAM runs out." if status == -9 else ""
    return f"Its process was ended by signal {-status}.{hint}"


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _read_replies(pipe: IO[bytes], replies: queue.SimpleQueue[tuple[str, Any]]) -> None:
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(pipe))
    replies.put(("failed", ""))


def _read_jobs(pipe: IO[bytes], jobs: queue.SimpleQueue[Any]) -> None:
    """The pipe closes when the parent has gone, however it went."""
    try:
        while True:
            jobs.put(pickle.load(pipe))
    except EOFError:
        pass
    except Exception:  # a job's module could not be imported
        traceback.print_exc()
    os._exit(1)


def serve() -> None:
    replies, jobs = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # whatever a library prints must not get among the replies
    logging.basicConfig(format="workbench: warning: %(message)s")
    threading.Thread(
        target=_read_jobs, args=(os.fdopen(os.dup(0), "rb"), jobs), daemon=True
    ).start()
    for job, args, kwargs in iter(jobs.get, None):
        try:
            for item in job(*args, **kwargs):
                _send(replies, ("item", item))
            _send(replies, ("done", None))
        except Exception as error:
            _send(replies, ("failed", describe_error(error)))
