"""Progress reports and cancellation, for work that takes minutes."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

OnProgress = Callable[[float, str], object]  # the share that is done, and what is being done
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class ProgressTracker:
    progress: OnProgress | None = None
    cancel: threading.Event | None = None
    _span: tuple[float, float] = (0.0, 1.0)
    _label: str = ""
    _interrupted: threading.Event = field(default_factory=threading.Event)

    @property
    def is_cancelled(self) -> bool:
        return self._interrupted.is_set() or bool(self.cancel and self.cancel.is_set())

    def report(self, share: float, note: str = "") -> None:
        if self.progress:
            self.progress(self._at(share), ": ".join(filter(None, [self._label, note])))

    def subtask(self, start: float, end: float, label: str = "") -> "ProgressTracker":
        label = ", ".join(filter(None, [self._label, label]))
        return replace(self, _span=(self._at(start), self._at(end)), _label=label)

    def run(
        self,
        work: Coroutine[Any, Any, _T],
        new_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop,
    ) -> _T:
        """Run on a new thread's event loop, since the caller's may have a running one (Jupyter)."""

        def run() -> _T:
            with asyncio.Runner(loop_factory=new_loop) as runner:
                return runner.run(work)

        with ThreadPoolExecutor(1, "workbench-lab") as thread:
            try:
                future = thread.submit(copy_context().run, run)
                while not future.done():  # an endless wait misses a signal that another thread got
                    wait([future], timeout=0.1)
                return future.result()
            except KeyboardInterrupt:
                self._interrupted.set()
                raise

    def _at(self, share: float) -> float:
        start, end = self._span
        return start + share * (end - start)
