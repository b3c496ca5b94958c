"""Starts the server's process (`host.py`), and collects what it reports."""

import asyncio
import json
import os
import sys
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import numpy as np

from benchmarks.harness import free_port
from benchmarks.kokoro_files import kokoro_voices
from tests.fake_hub import FakeHub
from tests.soak import files
from tests.soak.plan import SCRIPTS

HOST = (sys.executable, "-m", "tests.soak.host")
START_S, READING_S, SETTLE_S = 600, 60, 20
_ROOT = Path(__file__).parents[2]


class Server:
    def __init__(self, process, port, results, hub, truncated_kernel):
        self.hub, self.truncated_kernel = hub, truncated_kernel
        self.address, self._process, self._results = f"127.0.0.1:{port}", process, results
        self._calls, self._readings = {}, asyncio.Queue()
        self.held = defaultdict(asyncio.Event)  # by ticket
        self.references = {}

    def expect(self, call):
        self._calls[call.ticket] = call
        self._results.calls.append(call)

    def reference(self, call):
        form = "page" if call.route == "page" else "wire"
        return self.references[f"{form} {SCRIPTS.index(call.script)}"]

    async def wait_for_end(self, call):
        while self._results.reason(call) in (None, "arrived"):
            await asyncio.sleep(0.1)

    async def read(self, within_s=READING_S, fault=""):
        self._process.stdin.write(f"{fault}\n".encode())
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
            if not any(reading["counters"].values()) or asyncio.get_running_loop().time() > until_s:
                return reading

    async def listen(self):
        async for line in self._process.stdout:
            match json.loads(line):
                case {"is": "arrival", "serial": serial}:
                    self._results.records[serial].append("arrived")
                case {"is": "departure", "serial": serial, "reason": reason}:
                    self._results.records[serial].append(reason)
                case {"is": "taken", "ticket": ticket, "serial": serial}:
                    self._calls[ticket].serial = serial
                case {"is": "trouble", "serial": serial}:
                    self._results.trouble_serials.add(serial)
                case {"is": "held", "ticket": ticket}:
                    self.held[ticket].set()
                case {"is": "landed", "ticket": ticket}:
                    self._calls[ticket].landed = True
                case reading:
                    self._readings.put_nowait(reading)
        self._readings.put_nowait(None)


@asynccontextmanager
async def serving(results, folder):
    with FakeHub() as hub:
        files.publish_models(hub)
        async with _hosting(results, folder, hub) as server:
            yield server


@asynccontextmanager
async def _hosting(results, folder, hub):
    kernel = files.truncate_kernel(folder / "cache")
    folders = {"WORKBENCH_HOME": str(folder / "home"), "XDG_CACHE_HOME": str(folder / "cache")}
    port, log, references = free_port(), folder / "server.log", folder / "references.npz"
    with log.open("wb") as stderr:
        process = await asyncio.create_subprocess_exec(
            *HOST,
            str(port),
            references,
            kokoro_voices(),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=stderr,
            cwd=_ROOT,
            env=os.environ | folders | hub.environment(folder / "hub"),
        )
    server = Server(process, port, results, hub, kernel)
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
        results.log = log.read_text(errors="replace")
        await listening
