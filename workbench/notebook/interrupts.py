"""Interrupting a notebook's cell aborts the requests that it started or was reading.

The interrupt can land anywhere, as in the body of `for chunk in speech`, where no code of ours is
on the stack. So we use IPython's events to learn how each cell ended.
"""

import asyncio
import sys
import traceback
from contextlib import suppress
from typing import Any

from workbench.engine.scope import RequestScope

_cell_scope = RequestScope()
_wakeups: list[asyncio.TimerHandle] = []
_WAKEUP_S = 0.1


def watch_cells() -> None:
    """Outside IPython this does nothing, and does not import it."""
    shell = _find_shell()
    if shell is not None and _end_cell not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("pre_run_cell", _begin_cell)
        shell.events.register("post_run_cell", _end_cell)
        _begin_cell(None)


def _find_shell() -> Any:
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def _begin_cell(_info: object) -> None:
    global _cell_scope
    _cell_scope = RequestScope()
    _cell_scope.enter()
    with suppress(RuntimeError):  # a terminal's IPython has no running event loop
        _keep_waking(asyncio.get_running_loop())


def _keep_waking(event_loop: asyncio.AbstractEventLoop) -> None:
    """ipykernel acts on an interrupt of an `await` only when something wakes its event loop."""
    _stop_waking()
    _wakeups.append(event_loop.call_later(_WAKEUP_S, _keep_waking, event_loop))


def _stop_waking() -> None:
    while _wakeups:
        _wakeups.pop().cancel()


def _end_cell(result: Any) -> None:
    _stop_waking()
    error = getattr(result, "error_in_exec", None)
    if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
        _cell_scope.abort_all()
        _clear_our_frames(error)
        # After an interrupt while a Speech is displayed, ipykernel reports every later cell with an
        # `await` as failed. It has no public way to reset that state.
        shell = _find_shell()
        shell.displayhook.msg, shell._last_traceback_during_displayhook = None, False


def _clear_our_frames(error: BaseException | None) -> None:
    """IPython keeps the last traceback, and our frames in it would keep a dropped engine loaded."""
    while error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("workbench."):
                frame.clear()
                _ = frame.f_locals  # before Python 3.13 this is a copy, and reading it renews it
        error = error.__context__
