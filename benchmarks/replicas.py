"""What Ray costs: Piper in process, on one replica, and on two with half of the cores each."""

import json
import time
from functools import partial

import psutil
import typer

from benchmarks.device import Device, describe, leave_out
from benchmarks.harness import Figures, Round, measure, take_turns
from benchmarks.ours import Workbench
from workbench.lab.prompts import PROMPTS

STREAMS = 32


def _ram_bytes() -> int:
    """The RAM of this process and Ray's, with the pages that they share counted once."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(int(process.memory_full_info().pss) for process in family)


def _gpus() -> int:
    import torch

    return torch.cuda.device_count()


def contestant(name: str, device: str, **options: int) -> Round:
    start_s = time.perf_counter()
    engine = Workbench("piper", True, device=device, **options)
    start_s = time.perf_counter() - start_s
    burst = [PROMPTS[index % len(PROMPTS)] for index in range(STREAMS)]
    engine.serve(burst[:4])

    def play() -> dict[str, Figures]:
        alone, at_once = measure(engine, [[p] for p in PROMPTS]), measure(engine, [burst])
        figures = {f"alone_{key}": value for key, value in alone.items()} | at_once
        return {name: figures | {"ram_bytes": _ram_bytes(), "start_s": start_s}}

    return play


def main(
    rounds: int = 5, device: Device = "cpu", as_json: bool = typer.Option(False, "--json")
) -> None:
    kind = device.partition(":")[0]  # Ray chooses each replica's GPU
    factories = [
        partial(contestant, "in process", device),
        partial(contestant, "1 replica", kind, replicas=1),
    ]
    if device == "cpu" or _gpus() > 1:
        factories.append(partial(contestant, "2 replicas", kind, replicas=2))
    else:
        leave_out("The pair of replicas", device, "each needs a GPU of its own")
    results = take_turns(factories, rounds)
    if as_json:
        print(json.dumps({"machine": describe(device), **results}, indent=2))
        return
    print(describe(device))
    for name, f in results.items():
        print(
            f"{name:<11} alone: first audio {f['alone_first_audio_p50_s'] * 1e3:.0f} ms, "
            f"{f['alone_x_realtime']:.1f}× real time. {STREAMS} at once: "
            f"{f['first_audio_p50_s']:.2f} / {f['first_audio_p95_s']:.2f} s, "
            f"{f['x_realtime']:.1f}×, {f['smooth_share']:.0%} smooth. "
            f"{f['ram_bytes'] / 1e9:.2f} GB, and {f['start_s']:.0f} s to start"
        )


if __name__ == "__main__":
    typer.run(main)
