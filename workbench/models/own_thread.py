"""Runs torch work that is not a step."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


def in_own_thread(work: Callable[[], T]) -> T:
    """Run loading or baking in a thread that then ends.

    OpenMP keeps workers for each living thread that has used it, and stops spinning between
    operations once they outnumber the cores. A thread that ends takes its workers with it.
    """
    with ThreadPoolExecutor(1, "workbench-load") as pool:
        return pool.submit(copy_context().run, work).result()
