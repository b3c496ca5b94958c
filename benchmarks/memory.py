"""The planner's predicted peak, against that of a fresh process which serves the same streams."""

import asyncio
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import typer

from benchmarks.device import Device, describe
from benchmarks.kokoro_files import kokoro_voices
from workbench.lab.hardware import peak_ram_bytes
from workbench.planning.planner import make_plan
from workbench.planning.profiles import choose_profile
from workbench.planning.runtime import GPU_RUNTIME_BYTES
from workbench.sizes import MIB

SECONDS = 10
TEXT = (
    "The old lighthouse keeper climbed the narrow stairs every evening to watch the last boats "
    "come home across the bay. He never missed a single night of it."
)


def _serve(model: str, streams: int, options: dict[str, Any]) -> int:
    import torch

    import workbench.ui.app  # noqa: F401  (the plan is for a server, which holds the page)
    from workbench import Engine

    async def listen() -> None:
        await asyncio.gather(*(engine.speak(TEXT) for _ in range(streams)))

    with Engine(model, **options) as engine:
        asyncio.run(listen())
        if engine.device == "cpu":
            return peak_ram_bytes()
        return torch.cuda.max_memory_reserved(engine.device)


def measure(model: str, streams: int, options: dict[str, Any]) -> int:
    """The peak RAM or GPU memory of a new process since its start, so that loading counts too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_serve, model, streams, options).result()


def main(device: Device = "cpu", as_json: bool = typer.Option(False, "--json")) -> None:
    models: dict[str, dict[str, Any]] = {
        "piper": {},
        "kokoro": {"voices_dir": kokoro_voices()},
        "qwen3-tts": {"load_format": "dummy"},
    }
    rows = []
    for model, options in models.items():
        options["device"] = device
        measure(model, 0, options)  # the first start also bakes a voice
        for streams in (1, 16):
            plan = make_plan(choose_profile(model, device=device), streams, SECONDS)
            # torch's figure for a GPU leaves out CUDA's context.
            predicted = plan.peak_bytes - (0 if device == "cpu" else GPU_RUNTIME_BYTES)
            rows.append((model, streams, predicted, measure(model, streams, options)))
    if as_json:
        keys = ("model", "streams", "predicted_bytes", "measured_bytes")
        print(json.dumps([dict(zip(keys, row, strict=True)) for row in rows], indent=2))
        return
    kind = "RAM" if device == "cpu" else "GPU memory, without CUDA's context"
    print(f"{describe(device)}\n{'':<12}streams  predicted  measured, MiB of {kind}")
    for model, streams, predicted, measured in rows:
        figures = f"{predicted // MIB:11}{measured // MIB:10}{predicted / measured - 1:+8.1%}"
        print(f"{model:<12}{streams:7}{figures}")


if __name__ == "__main__":
    typer.run(main)
