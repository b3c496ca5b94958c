"""From Ctrl-C to the end of the process, with the command interrupted at various points."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import httpx
import typer

from benchmarks.device import Device, describe
from benchmarks.harness import free_port
from workbench.lab.prompts import PROMPTS

_LONG = " ".join(PROMPTS * 4)


def _stop_s(device: str, arguments: list[str], prepare: Callable[[], object]) -> float:
    """A terminal signals the whole process group."""
    command = [sys.executable, "-m", "workbench", *arguments, "--device", device]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, process_group=0
        ) as process,
    ):
        prepare()
        if process.poll() is not None:
            raise RuntimeError(f"{arguments} ended before it was stopped")
        start_s = time.perf_counter()
        os.killpg(process.pid, signal.SIGINT)
        process.wait()
        return time.perf_counter() - start_s


def _server_s(device: str, streams: int, *arguments: str) -> float:
    url = f"http://127.0.0.1:{(port := free_port())}"

    def listen() -> None:
        with suppress(httpx.HTTPError):
            body = {"model": "piper", "input": _LONG}
            httpx.post(f"{url}/v1/audio/speech", json=body, timeout=None)

    def prepare() -> None:
        for _ in range(1200):
            with suppress(httpx.HTTPError):
                httpx.get(f"{url}/health")
                break
            time.sleep(0.1)
        for _ in range(streams):
            threading.Thread(target=listen, daemon=True).start()
        time.sleep(3)

    return _stop_s(device, ["--port", str(port), *arguments], prepare)


def main(
    replicas: bool = False, device: Device = "cpu", as_json: bool = typer.Option(False, "--json")
) -> None:
    results = {
        "The server, starting": _stop_s(
            device, ["--port", str(free_port())], lambda: time.sleep(3)
        ),
        "The server, idle": _server_s(device, 0),
        "The server, with 32 streams": _server_s(device, 32),
        "Loading a large model": _stop_s(
            device,
            ["say", "Hi.", "-o", "hi.wav", "--model", "qwen3-tts", "--load-format", "dummy"],
            lambda: time.sleep(8),
        ),
        "say": _stop_s(device, ["say", _LONG * 4, "-o", "long.mp3"], lambda: time.sleep(12)),
        "bench, which prints what it has": _stop_s(
            device, ["bench", "--requests", "500"], lambda: time.sleep(15)
        ),
    }
    if replicas:
        results["Two replicas, with 32 streams"] = _server_s(
            device.partition(":")[0], 32, "--replicas", "2"
        )
    if as_json:
        print(json.dumps({"machine": describe(device), **results}, indent=2))
        return
    print(describe(device), *(f"{name:<36}{s:5.2f} s" for name, s in results.items()), sep="\n")


if __name__ == "__main__":
    typer.run(main)
