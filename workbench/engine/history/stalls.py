"""Notices when the whole process does not run: it was stopped, throttled or swapped out."""

import threading
import time
from typing import Any

from workbench.engine.request_table import RequestTable
from workbench.scheduler.records import Arrival, Interruption, Record

_TICK_S, _LEAST_STALL_S = 0.05, 0.05
_LINGER_S = 2.0  # callers are still reading when the last request has left


class StallWatcher:
    """A thread that sleeps in ticks, and notes when it wakes late. It runs only with requests.

    Code that holds the interpreter's lock also makes it late, but that uses CPU time.
    """

    def __init__(self, table: RequestTable[Any]) -> None:
        self._table, self._is_closed = table, threading.Event()
        self._is_watching = False
        table.listen(self._on_record, self._is_closed.set)

    def _on_record(self, record: Record) -> None:
        if not self._is_watching and isinstance(record, Arrival):
            threading.Thread(target=self._watch, name="workbench-stalls", daemon=True).start()
            self._is_watching = True

    def _watch(self) -> None:
        table = self._table
        before_s = busy_s = table.clock()
        cpu_before_s, usual_cpu_s = time.process_time(), 0.0
        while not self._is_closed.wait(_TICK_S):
            now_s, cpu_s = table.clock(), time.process_time()
            late_s, used_s = now_s - before_s - _TICK_S, cpu_s - cpu_before_s
            if late_s < _LEAST_STALL_S:
                usual_cpu_s = used_s
            elif used_s - max(usual_cpu_s, _TICK_S) < late_s / 2:
                with table.lock:
                    table.journal.append(Interruption("not_running", now_s - late_s, now_s))
            before_s, cpu_before_s = now_s, cpu_s
            if table.requests:
                busy_s = now_s
            elif now_s - busy_s > _LINGER_S:
                with table.lock:
                    if not table.requests:
                        self._is_watching = False
                        return
