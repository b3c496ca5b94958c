"""Interrupting a notebook's cell aborts the requests that it started or was reading.

The interrupt can land anywhere, as in the body of `for chunk in speech`, where no code of ours is
on the stack. So IPython is asked how each cell ended.
"""

import asyncio
import sys
import traceback
from contextlib import suppress
from typing import Any

from workbench.engine.scope import RequestScope

_of_running_cell = RequestScope()
_pulses: list[asyncio.TimerHandle] = []
_PULSE_S = 0.1


def follow_cells() -> None:
    """Outside IPython this does nothing, and does not import it."""
    shell = _find_shell()
    if shell is not None and _end_cell not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("pre_run_cell", _begin_cell)
        shell.events.register("post_run_cell", _end_cell)
        _begin_cell(None)


def _find_shell() -> Any:
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def _begin_cell(_info: object) -> None:
    global _of_running_cell
    _of_running_cell = RequestScope()
    _of_running_cell.enter()
    with suppress(RuntimeError):  # a terminal's IPython has no running event loop
        _pulse(asyncio.get_running_loop())


def _pulse(event_loop: asyncio.AbstractEventLoop) -> None:
    """ipykernel acts on an interrupt of an `await` only when something wakes its event loop."""
    _stop_pulse()
    _pulses.append(event_loop.call_later(_PULSE_S, _pulse, event_loop))


def _stop_pulse() -> None:
    while _pulses:
        _pulses.pop().cancel()


def _end_cell(result: Any) -> None:
    _stop_pulse()
    error = getattr(result, "error_in_exec", None)
    if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
        _of_running_cell.abort_all()
        _forget_locals(error)
        # If it came while a Speech was being shown, ipykernel would report that later cells with
        # an `await` had failed.
        shell = _find_shell()
        shell.displayhook.msg, shell._last_traceback_during_displayhook = None, False


def _forget_locals(error: BaseException | None) -> None:
    """IPython keeps the last traceback, and our frames in it would keep a dropped engine loaded."""
    while error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("workbench."):
                frame.clear()
                _ = frame.f_locals  # before Python 3.13 this is a copy, and reading it renews it
        error = error.__context__
