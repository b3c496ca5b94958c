"""What the server and an open page cost: start-up, idling, throughput, and the player's delay.

It needs Chromium on the PATH. `--screenshot FILE` also saves the picture for the README.
"""

import json
import multiprocessing
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path
from urllib.request import urlopen

import psutil
import typer
from playwright.sync_api import Page, sync_playwright
from websockets.sync.client import connect

import workbench
from benchmarks.harness import Figures, free_port
from workbench.lab.hardware import describe_machine
from workbench.lab.prompts import PROMPTS
from workbench.scheduler.records import StepRecord

_WINDOW_S = 1.5
_NOTE_FIRST_SOUND = """
const { start } = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.start = function (at) {
  window.firstSoundS ??= Date.now() / 1000 + at - this.context.currentTime;
  start.call(this, at);
};
"""


def start_and_idle() -> Figures:
    port, start_s = free_port(), time.perf_counter()
    command = [sys.executable, "-m", "workbench", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        while server.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.05)
        ready_s = time.perf_counter() - start_s
        time.sleep(3)
        idle = psutil.Process(server.pid).cpu_percent(interval=10) / 100
        server.terminate()
    return {"start_to_health_s": ready_s, "idle_cores": idle}


def _watch(port: int, orders: Connection) -> None:
    """Stands in for a page, without a browser's own work: reads frames between two orders."""
    while orders.recv():
        with connect(f"ws://127.0.0.1:{port}/workbench/live") as page:
            orders.send(True)
            while not orders.poll():
                page.recv()
        orders.send(orders.recv())


def page_cost(engine: "workbench.Engine", port: int, rounds: int) -> Figures:
    """Throughput with 16 requests always unfinished, in turn with a page and without."""
    context = multiprocessing.get_context("spawn")
    orders, theirs = context.Pipe()
    context.Process(target=_watch, args=(port, theirs), daemon=True).start()
    done = threading.Event()

    def load() -> None:
        held: deque[workbench.Speech] = deque()
        for prompt in cycle(PROMPTS):
            held.append(engine.speak(prompt))
            if len(held) == 16:
                held.popleft().result()
            if done.is_set():
                return

    def audio_s() -> float:
        _, cursor = engine.records()
        time.sleep(_WINDOW_S)
        steps = [r for r in engine.records(cursor)[0] if isinstance(r, StepRecord)]
        return sum(row.audio_s for step in steps for row in step.rows)

    loader = threading.Thread(target=load)
    loader.start()
    totals = {True: 0.0, False: 0.0}
    for is_open in [True, False] * rounds:
        orders.send(True)
        orders.recv()
        totals[is_open] += audio_s()
    orders.send(False)
    done.set()
    loader.join()
    return {"throughput_lost_to_a_page": 1 - totals[True] / totals[False]}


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
    page.get_by_label("Crowd").fill("16")
    page.wait_for_timeout(10_000)
    page.get_by_role("button", name="Speak").click()
    page.wait_for_timeout(5000)
    page.screenshot(path=path)


def main(rounds: int = 40, screenshot: Path | None = None) -> None:
    from workbench.ui.app import launch

    figures, port = start_and_idle(), free_port()
    with workbench.Engine("piper") as engine:
        launch(engine, "127.0.0.1", port)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900}, color_scheme="dark")
            page.add_init_script(_NOTE_FIRST_SOUND)
            page.goto(f"http://127.0.0.1:{port}/")
            figures |= player_delay(engine, page)
            if screenshot:
                photograph(page, screenshot)
        figures |= page_cost(engine, port, rounds)
    print(json.dumps({"machine": describe_machine(), **figures}, indent=2))


if __name__ == "__main__":
    typer.run(main)
