"""What Ray costs: Piper in process, on one replica, and on two with half of the cores each."""

import json
import time
from functools import partial

import psutil
import typer

from benchmarks.harness import Figures, Round, measure, take_turns
from benchmarks.ours import Workbench
from workbench.lab.hardware import describe_machine
from workbench.lab.prompts import PROMPTS

STREAMS = 32


def _ram_bytes() -> int:
    """The RAM of this process and Ray's, with the pages that they share counted once."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(int(process.memory_full_info().pss) for process in family)


def contestant(name: str, **options: int) -> Round:
    start_s = time.perf_counter()
    engine = Workbench("piper", True, device="cpu", **options)
    start_s = time.perf_counter() - start_s
    burst = [PROMPTS[index % len(PROMPTS)] for index in range(STREAMS)]
    engine.serve(burst[:4])

    def play() -> dict[str, Figures]:
        alone, at_once = measure(engine, [[p] for p in PROMPTS]), measure(engine, [burst])
        figures = {f"alone_{key}": value for key, value in alone.items()} | at_once
        return {name: figures | {"ram_bytes": _ram_bytes(), "start_s": start_s}}

    return play


def main(rounds: int = 5, as_json: bool = typer.Option(False, "--json")) -> None:
    factories = [
        partial(contestant, "in process"),
        partial(contestant, "1 replica", replicas=1),
        partial(contestant, "2 replicas", replicas=2),
    ]
    results = take_turns(factories, rounds)
    if as_json:
        print(json.dumps({"machine": describe_machine(), **results}, indent=2))
        return
    print(describe_machine())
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
