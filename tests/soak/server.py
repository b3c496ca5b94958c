"""The soak's end of the host: it starts the process, and files what that reports."""

import asyncio
import json
import os
import sys
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import numpy as np

from benchmarks.harness import free_port
from tests.soak.plan import SCRIPTS

HOST = (sys.executable, "-m", "tests.soak.host")
START_S, READING_S, SETTLE_S = 600, 60, 20
_ROOT = Path(__file__).parents[2]


class Server:
    def __init__(self, process, port, story):
        self.address, self._process, self._story = f"127.0.0.1:{port}", process, story
        self._calls, self._readings = {}, asyncio.Queue()
        self.held = defaultdict(asyncio.Event)  # by ticket
        self.references = {}

    def expect(self, call):
        self._calls[call.ticket] = call
        self._story.calls.append(call)

    def reference(self, call):
        form = "page" if call.door == "page" else "wire"
        return self.references[f"{form} {SCRIPTS.index(call.script)}"]

    async def wait_for_end(self, call):
        while self._story.reason(call) in (None, "arrived"):
            await asyncio.sleep(0.1)

    async def read(self, within_s=READING_S):
        self._process.stdin.write(b"\n")
        try:
            reading = await asyncio.wait_for(self._readings.get(), within_s)
        except TimeoutError:
            raise RuntimeError(f"the server gave no reading within {within_s} s") from None
        if reading is None:
            raise RuntimeError(f"the server exited with status {await self._process.wait()}")
        return reading

    async def read_at_rest(self):
        """The last hang-ups are still on their way when their clients have gone."""
        until_s = asyncio.get_running_loop().time() + SETTLE_S
        while True:
            await asyncio.sleep(0.5)
            reading = await self.read()
            if not any(reading["ledger"].values()) or asyncio.get_running_loop().time() > until_s:
                return reading

    async def listen(self):
        async for line in self._process.stdout:
            match json.loads(line):
                case {"is": "arrival", "serial": serial}:
                    self._story.records[serial].append("arrived")
                case {"is": "departure", "serial": serial, "reason": reason}:
                    self._story.records[serial].append(reason)
                case {"is": "taken", "ticket": ticket, "serial": serial}:
                    self._calls[ticket].serial = serial
                case {"is": "held", "ticket": ticket}:
                    self.held[ticket].set()
                case {"is": "landed", "ticket": ticket}:
                    self._calls[ticket].landed = True
                case reading:
                    self._readings.put_nowait(reading)
        self._readings.put_nowait(None)


@asynccontextmanager
async def serving(story, folder):
    port, log, references = free_port(), folder / "server.log", folder / "references.npz"
    with log.open("wb") as stderr:
        process = await asyncio.create_subprocess_exec(
            *HOST,
            str(port),
            references,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=stderr,
            cwd=_ROOT,
            env=os.environ | {"WORKBENCH_HOME": str(folder / "home")},
        )
    server = Server(process, port, story)
    listening = asyncio.create_task(server.listen())
    try:
        await server.read(START_S)
        with np.load(references) as file:
            server.references = dict(file)
        yield server
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        story.log = log.read_text(errors="replace")
        await listening
