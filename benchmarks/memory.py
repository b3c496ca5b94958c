"""The planner's predicted peak, against that of a fresh process which serves the same streams."""

import asyncio
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import typer

from benchmarks.harness import peak_ram_bytes
from benchmarks.kokoro_files import kokoro_voices
from workbench.lab.hardware import describe_machine
from workbench.planning.planner import make_plan
from workbench.planning.profiles import choose_profile
from workbench.sizes import MIB

SECONDS = 10
TEXT = (
    "The old lighthouse keeper climbed the narrow stairs every evening to watch the last boats "
    "come home across the bay. He never missed a single night of it."
)


def _serve(model: str, streams: int, options: dict[str, Any]) -> int:
    import workbench.ui.app  # noqa: F401  (the plan is for a server, which holds the page)
    from workbench import Engine

    async def listen() -> None:
        await asyncio.gather(*(engine.speak(TEXT) for _ in range(streams)))

    with Engine(model, device="cpu", **options) as engine:
        asyncio.run(listen())
        return peak_ram_bytes()


def measure(model: str, streams: int, options: dict[str, Any]) -> int:
    """The peak RAM of a new process since its start, so that loading counts too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_serve, model, streams, options).result()


def main(as_json: bool = typer.Option(False, "--json")) -> None:
    models: dict[str, dict[str, Any]] = {
        "piper": {},
        "kokoro": {"voices_dir": kokoro_voices()},
        "qwen3-tts": {"load_format": "dummy"},
    }
    rows = []
    for model, options in models.items():
        measure(model, 0, options)  # the first start also bakes a voice
        for streams in (1, 16):
            plan = make_plan(choose_profile(model, device="cpu"), streams, SECONDS)
            rows.append((model, streams, plan.peak_bytes, measure(model, streams, options)))
    if as_json:
        keys = ("model", "streams", "predicted_bytes", "measured_bytes")
        print(json.dumps([dict(zip(keys, row, strict=True)) for row in rows], indent=2))
        return
    print(f"{describe_machine()}\n{'':<12}streams  predicted  measured, MiB")
    for model, streams, predicted, measured in rows:
        figures = f"{predicted // MIB:11}{measured // MIB:10}{predicted / measured - 1:+8.1%}"
        print(f"{model:<12}{streams:7}{figures}")


if __name__ == "__main__":
    typer.run(main)
