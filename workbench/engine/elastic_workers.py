"""The threads that all elastic models share. There are none until one is loaded."""

import threading
from collections.abc import Callable

import torch

from workbench.models.own_thread import in_own_thread


class ElasticWorkers:
    def __init__(self, serve: Callable[[], None]) -> None:
        self._serve = serve
        self._threads: list[threading.Thread] = []
        self.are_allowed = False  # an engine with no thread runs every step in its caller's

    def ensure(self, count: int, cores: int) -> None:
        while self.are_allowed and len(self._threads) < count:
            started = threading.Event()
            arguments = max(1, cores // count), started
            thread = threading.Thread(None, self._work, "workbench-worker", arguments, daemon=True)
            thread.start()
            self._threads.append(thread)
            started.wait()
            # torch gives its latest thread count to every new thread, so restore it.
            in_own_thread(lambda: torch.set_num_threads(cores))

    def _work(self, cores: int, started: threading.Event) -> None:
        torch.get_num_threads()  # initialises this thread's count, which would else overwrite ours
        torch.set_num_threads(cores)
        started.set()
        self._serve()

    def join(self) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()
