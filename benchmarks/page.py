"""What the server and an open page cost: start-up, idling, throughput, and the player's delay.

It needs Chromium on the PATH. `--screenshot FILE` also saves the picture for the README.
`--only-start` measures the start alone, and needs no browser.
"""

import asyncio
import json
import math
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Annotated
from urllib.request import urlopen

import psutil
import typer
from playwright.sync_api import Page, sync_playwright
from websockets.sync.client import connect

import workbench
from benchmarks.device import Device, describe
from benchmarks.harness import Figures, free_port
from workbench.lab.prompts import PROMPTS
from workbench.scheduler.records import StepRecord

_NOTE_FIRST_SOUND = """
const { start } = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.start = function (at) {
  window.firstSoundS ??= Date.now() / 1000 + at - this.context.currentTime;
  start.call(this, at);
};
"""


@contextmanager
def _started(device: str) -> Iterator[tuple[int, float]]:
    """Gives a new server's process id, and the time that it took to answer `/health`."""
    # pip compiles what it installs, so a user's start reads bytecode.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    port, start_s = free_port(), time.perf_counter()
    command = [sys.executable, "-m", "workbench", "--port", str(port), "--device", device]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.02)
            else:
                raise RuntimeError("The server ended before it answered.")
            yield server.pid, time.perf_counter() - start_s
        finally:
            server.terminate()


def start_times(device: str, starts: int) -> Figures:
    """One start before these fills the caches."""
    times_s = []
    for _ in range(1 + starts):
        with _started(device) as (_, ready_s):
            times_s.append(ready_s)
    return {
        "start_to_health_s": statistics.median(times_s[1:]),
        "start_to_health_max_s": max(times_s[1:]),
    }


def idling(device: str) -> Figures:
    with _started(device) as (pid, _):
        time.sleep(3)
        return {"idle_cores": psutil.Process(pid).cpu_percent(interval=10) / 100}


def _watch(port: int, orders: Connection) -> None:
    """Stands in for a page, without a browser's own work. Each message says whether to be open."""
    while True:
        if not orders.recv():
            orders.send(None)
            continue
        with connect(f"ws://127.0.0.1:{port}/workbench/live") as page:
            orders.send(None)
            while not orders.poll():
                page.recv()


def page_cost(engine: "workbench.Engine", port: int, rounds: int) -> Figures:
    """The time for the same 16 seeded requests, with a page and without.

    A window of time would not do: what happens to fall in it moves the figure more than a page.
    """
    context = multiprocessing.get_context("spawn")
    orders, theirs = context.Pipe()
    watcher = context.Process(target=_watch, args=(port, theirs), daemon=True)
    watcher.start()

    def serve_s(is_open: bool) -> float:
        async def listen() -> None:
            await asyncio.gather(*(engine.speak(p, seed=0) for p in islice(cycle(PROMPTS), 16)))

        orders.send(is_open)
        orders.recv()
        start_s = time.perf_counter()
        asyncio.run(listen())
        return time.perf_counter() - start_s

    serve_s(True)
    losses = []
    for number in range(rounds):
        first = bool(number % 2)  # alternate, so that a drift affects both alike
        times_s = {is_open: serve_s(is_open) for is_open in (first, not first)}
        losses.append(1 - times_s[False] / times_s[True])
    watcher.kill()
    return {
        "throughput_lost_to_a_page": statistics.mean(losses),
        "its_standard_error": statistics.stdev(losses) / math.sqrt(rounds),
    }


def player_delay(engine: "workbench.Engine", page: Page) -> Figures:
    """From the engine's first chunk to the moment that Web Audio has set for its first sample."""
    page.get_by_label("At once").check()
    delays_s = []
    for _ in range(20):
        _, cursor = engine.records()
        page.evaluate("window.firstSoundS = null")
        page.get_by_role("button", name="Speak").click()
        sound_s = page.wait_for_function("firstSoundS").json_value()
        steps = [r for r in engine.records(cursor)[0] if isinstance(r, StepRecord)]
        chunk_s = next(step.end_s for step in steps if step.rows[0].audio_s)
        delays_s.append(sound_s - (chunk_s + time.time() - time.perf_counter()))
        page.wait_for_timeout(1000)
        page.get_by_role("button", name="Stop").click()
    return {
        "chunk_to_sound_p50_s": statistics.median(delays_s),
        "chunk_to_sound_max_s": max(delays_s),
    }


def photograph(page: Page, path: Path) -> None:
    page.get_by_label("Token by token").check()
    page.get_by_label("Crowd").fill("12")
    page.wait_for_timeout(10_000)
    page.get_by_role("button", name="Speak").click()
    page.wait_for_timeout(5000)
    page.screenshot(path=path)


def with_page(device: str, rounds: int, screenshot: Path | None) -> Figures:
    from workbench.ui.app import launch

    port = free_port()
    with workbench.Engine("piper", device=device) as engine:
        launch(engine, "127.0.0.1", port)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900}, color_scheme="dark")
            page.add_init_script(_NOTE_FIRST_SOUND)
            page.goto(f"http://127.0.0.1:{port}/")
            figures = player_delay(engine, page)
            if screenshot:
                photograph(page, screenshot)
        return figures | page_cost(engine, port, rounds)


def main(
    rounds: Annotated[int, typer.Option(min=2)] = 16,
    starts: Annotated[int, typer.Option(min=1)] = 5,
    only_start: bool = False,
    screenshot: Path | None = None,
    device: Device = "cpu",
) -> None:
    figures = start_times(device, starts)
    if not only_start:
        figures |= idling(device) | with_page(device, rounds, screenshot)
    print(json.dumps({"machine": describe(device), **figures}, indent=2))


if __name__ == "__main__":
    typer.run(main)
