import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers import wait_until
from workbench.cancellation import KeyedLock, WorkCancelled, cancelled_when, check_cancelled
from workbench.engine.aio import in_thread


def test_shared_work_stops_only_when_all_who_wait_for_it_have_gone():
    lock, gone, checks = KeyedLock(), [threading.Event(), threading.Event()], []

    def call(has_gone):
        with cancelled_when(has_gone.is_set), lock.holding("voice"):
            wait_until(lambda: checks.append(check_cancelled()))

    with ThreadPoolExecutor() as pool:
        first = pool.submit(call, gone[0])
        wait_until(lambda: checks)
        second = pool.submit(call, gone[1])
        wait_until(lambda: len(lock._waiters["voice"].checks) == 2)
        with lock.holding("another voice"):
            gone[0].set()
        checks.clear()
        wait_until(lambda: len(checks) > 3)
        assert not first.done()
        gone[1].set()
        assert all(isinstance(each.exception(), WorkCancelled) for each in (first, second))
    assert not lock._waiters


def test_slow_calls_do_not_hold_up_a_quick_one_and_stop_when_cancelled():
    began, stopped = [], []

    def slow():
        began.append(True)
        with pytest.raises(WorkCancelled):
            wait_until(check_cancelled)
        return "late"

    async def main():
        tasks = [asyncio.create_task(in_thread(slow, stopped.append)) for _ in range(40)]
        assert await in_thread(lambda: wait_until(lambda: len(began) == 40))
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    asyncio.run(main())
    wait_until(lambda: stopped == ["late"] * 40)
