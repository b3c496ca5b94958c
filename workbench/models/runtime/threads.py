"""Keeps torch to the cores that other programs leave free.

OpenMP threads spin while they wait for each other. When two of them share a core, because a
browser has the other, each of a step's hundreds of operations waits out a time slice, and two
threads run several times slower than one.
"""

import math
import os
import time

import psutil
import torch

from workbench.container import usable_cores

_SAMPLE_S = 0.3
_TO_KEEP, _TO_ADD = 0.6, 0.75  # the free part of a core that is worth a thread


def keep_to_quota() -> None:
    """Limit torch's threads to the container's cores, since torch counts the host's."""
    if (cores := usable_cores()) < torch.get_num_threads():
        torch.set_num_threads(cores)


class ThreadGovernor:
    def __init__(self) -> None:
        self._most = self._threads = torch.get_num_threads()
        self._sample = _sample()

    def adjust(self) -> None:
        """Call between steps, in the thread that runs them."""
        then_s, then_free_s = self._sample
        if self._most == 1 or time.monotonic() - then_s < _SAMPLE_S:
            return
        self._sample = now_s, free_s = _sample()
        threads = min(
            self._most, threads_for((free_s - then_free_s) / (now_s - then_s), self._threads)
        )
        self._set(threads)

    def restore(self) -> None:
        """Restore the number of threads, since torch gives its latest setting to new threads."""
        self._set(self._most)

    def _set(self, threads: int) -> None:
        if threads != self._threads:
            self._threads = threads
            torch.set_num_threads(threads)


def threads_for(free_cores: float, current: int) -> int:
    to_keep, to_add = (math.floor(free_cores + 1 - part) for part in (_TO_KEEP, _TO_ADD))
    return max(1, min(current, to_keep), to_add)


def _sample() -> tuple[float, float]:
    """The time, and all the seconds that our cores have spent idle or working for us."""
    cores = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity") and max(ours := os.sched_getaffinity(0)) < len(cores):
        cores = [cores[index] for index in ours]
    # Time that a hypervisor took would not come back with fewer threads.
    idle_s = sum(c.idle + getattr(c, "iowait", 0) + getattr(c, "steal", 0) for c in cores)
    return time.monotonic(), idle_s + time.process_time()
