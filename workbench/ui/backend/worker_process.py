"""Runs a module in a process of its own, which replies with lines of JSON."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE
from types import ModuleType

from workbench.errors import WorkbenchError, one_line

_MOST_LINE_BYTES = 1 << 22


@asynccontextmanager
async def worker_lines(
    module: ModuleType, name: str, *arguments: str
) -> AsyncIterator[AsyncIterator[str]]:
    """Leaving the block kills it. Reading past its last line raises `WorkbenchError`."""
    try:
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module.__name__, *arguments),
            stdin=DEVNULL,
            stdout=PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            limit=_MOST_LINE_BYTES,
            start_new_session=True,  # so that Ctrl-C does not reach it
        )
    except OSError as error:
        raise WorkbenchError(f"Cannot start the {name}'s process: {one_line(error)}.") from None

    async def lines() -> AsyncIterator[str]:
        assert worker.stdout
        async for line in worker.stdout:
            if line.startswith(b'{"type"'):  # a library may print other things
                yield line.decode()
        code = await worker.wait()
        raise WorkbenchError(f"The {name}'s process ended with code {code}. See the server's log.")

    try:
        yield lines()
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.wait()
