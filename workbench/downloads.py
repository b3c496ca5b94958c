"""Lets a person follow the downloads that their work starts, agree to large ones, and stop them.

A `DownloadWatch` follows the work in a context variable. Without one, a download just runs.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from workbench.cancellation import POLL_S, WorkCancelled, also_cancelled_when, check_cancelled
from workbench.errors import WorkbenchError

LARGE_BYTES = 200_000_000  # a larger download waits for a yes
ANSWER_WAIT_S = 300.0
_T = TypeVar("_T")


@dataclass(eq=False, slots=True)
class Download:
    """What one call is downloading or asking about. `repo` is empty while there is nothing."""

    repo: str = ""
    total_bytes: int = 0
    done_bytes: int = 0
    is_asking: bool = False
    is_stopped: bool = False


class NeedsConsent(BaseException):
    """Unwinds a call, so that it holds no lock while it waits. As it is no failure, nothing that
    catches `Exception` sees it."""

    def __init__(self, repo: str, total_bytes: int) -> None:
        self.repo, self.total_bytes = repo, total_bytes


class DownloadWatch:
    """`on_change` is called from any thread."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self._on_change, self._lock = on_change, threading.Lock()
        self._calls: list[Download] = []
        self._agreed: set[str] = set()  # repos, each until its download ends
        self._is_closed = False

    @property
    def downloads(self) -> list[Download]:
        with self._lock:
            return [each for each in self._calls if each.repo]

    def agree(self, repo: str) -> None:
        if any(each.repo == repo and each.is_asking for each in self.downloads):
            self._agreed.add(repo)

    def stop(self, repo: str) -> None:
        """End the calls that wait for the repo. Its download goes on only for other callers."""
        for each in self.downloads:
            each.is_stopped |= each.repo == repo
        self._on_change()

    def close(self) -> None:
        """Nobody is left to answer."""
        self._is_closed = True

    def run(self, work: Callable[[], _T]) -> _T:
        with self._lock:
            self._calls.append(download := Download())
        token = _running.set((self, download))
        try:
            with also_cancelled_when(lambda: download.is_stopped):
                while True:
                    try:
                        return work()
                    except NeedsConsent as needed:
                        question = needed.repo, needed.total_bytes
                    self._ask(download, *question)
        except WorkCancelled:
            if not download.is_stopped:
                raise
            raise WorkbenchError("Stopped, without the download that this needs.") from None
        finally:
            _running.reset(token)
            with self._lock:
                self._calls.remove(download)

    def _ask(self, download: Download, repo: str, total_bytes: int) -> None:
        download.total_bytes, download.done_bytes = total_bytes, 0
        download.is_asking, download.repo = True, repo
        self._on_change()
        until_s = time.monotonic() + ANSWER_WAIT_S
        try:
            while repo not in self._agreed:
                check_cancelled()
                if self._is_closed or time.monotonic() > until_s:
                    raise WorkbenchError(f"Nobody agreed to download {repo}, so this was not done.")
                time.sleep(POLL_S)
        finally:
            download.repo, download.is_asking = "", False
            self._on_change()

    @contextmanager
    def _transferring(self, download: Download, repo: str) -> Iterator["Transfer"]:
        def report(done_bytes: int, total_bytes: int) -> None:
            download.done_bytes, download.total_bytes, download.repo = done_bytes, total_bytes, repo
            self._on_change()

        is_agreed = repo in self._agreed
        try:
            yield Transfer(math.inf if is_agreed else LARGE_BYTES, report)
        finally:
            if is_agreed and download.total_bytes > LARGE_BYTES:
                self._agreed.discard(repo)
            download.repo = ""
            self._on_change()


@dataclass(frozen=True, slots=True)
class Transfer:
    most_bytes: float  # for more, raise `NeedsConsent` before any of it is fetched
    report: Callable[[int, int], None]  # takes the bytes that are done, and all of them


current_watch: ContextVar[DownloadWatch | None] = ContextVar("current_watch", default=None)
_running: ContextVar[tuple[DownloadWatch, Download] | None] = ContextVar("running", default=None)


def watched(work: Callable[[], _T]) -> _T:
    """Call `work`. If it stops at a large download and the person agrees, call it again."""
    watch = current_watch.get()
    return watch.run(work) if watch else work()


@contextmanager
def transferring(repo: str) -> Iterator[Transfer | None]:
    """Wraps each download. It gives None if nobody watches."""
    if running := _running.get():
        with running[0]._transferring(running[1], repo) as transfer:
            yield transfer
    else:
        yield None
