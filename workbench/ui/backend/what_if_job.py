"""What would have helped a request. A server replays for one at a time, in a process of its own."""

import asyncio
import json
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.server.limits import TokenBucket
from workbench.ui.backend import what_if_worker
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.worker_process import worker_lines

_LEAST_S = 30.0  # a visitor with less time left cannot start one


async def run_what_if(
    shared: SharedPageState,
    seconds: TokenBucket,
    save_window: Callable[[Path], Awaitable[object]],
    serial: int,
) -> dict[str, Any]:
    """`save_window` writes the minute around that request to a `.wbrun` file."""
    shared.check_lab_idle()
    seconds.check(min(_LEAST_S, seconds.size))
    most_s = min(shared.service.limits.sizing_s, seconds.left)
    with (
        shared.what_ifs.holding(),
        tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder,
    ):
        await save_window(path := Path(folder, "window.wbrun"))
        started_s = time.monotonic()
        try:
            async with (
                asyncio.timeout(most_s),
                worker_lines(what_if_worker, "replay", str(path), str(serial)) as lines,
            ):
                reply = json.loads(await anext(lines))
        except TimeoutError:
            raise WorkbenchError(f"The replay was stopped after {most_s:.0f} s.") from None
        finally:
            seconds.spend(time.monotonic() - started_s)
    if reply["type"] == "error":
        raise WorkbenchError(reply["message"])
    return dict(reply["answer"])
