"""Pocket TTS at its real size, on random weights, against the makers' code: `make bench-pocket`.

Both run one checkpoint, one voice of 10 s and one text, and make the same number of frames.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial

import psutil
import typer

from benchmarks.harness import Figures, RequestTiming, Round, measure, take_turns
from benchmarks.ours import Workbench
from benchmarks.report import Results, report

STREAMS, FRAMES, FRAME_S = 16, 40, 0.08
TEXT = "The boats came home late on the evening tide, one after the other."
_PEER = [".venv-makers-pocket/bin/python", "-m", "benchmarks.pocket_reference"]
_ALONE, _TOGETHER = "one at a time", f"{STREAMS} at once"
_BURSTS = {_ALONE: [[TEXT]] * 2, _TOGETHER: [[TEXT] * STREAMS]}


class Makers:
    """pocket-tts has no batching. Each process speaks in turn, with its codec in a thread."""

    def __init__(self, processes: Sequence["subprocess.Popen[str]"], threads: int) -> None:
        self._processes, self._threads = processes, threads

    def serve(self, prompts: Sequence[str]) -> tuple[list[RequestTiming], Figures]:
        served = []
        for n, process in enumerate(self._processes):
            share = prompts[n :: len(self._processes)]
            print(json.dumps([share, self._threads]), file=process.stdin, flush=True)
        for process in self._processes:
            assert process.stdout
            served += [RequestTiming(*each) for each in json.loads(process.stdout.readline())]
        assert all(round(each.audio_s / FRAME_S) == FRAMES for each in served)
        ram_bytes = sum(psutil.Process(each.pid).memory_info().rss for each in self._processes)
        return served, {"ram_bytes": ram_bytes}


def ours(folder: str, profile: str | None) -> Round:
    """By default, the engine starts only as many streams as it can keep smooth."""
    contestant = Workbench(folder, device="cpu", profile=profile)
    name, loads = (
        (f"workbench, {profile} profile", [_TOGETHER]) if profile else ("workbench", _BURSTS)
    )
    served, _ = contestant.serve([TEXT] * 2)
    assert all(round(each.audio_s / FRAME_S) == FRAMES for each in served)
    return lambda: {f"{load}|{name}": measure(contestant, _BURSTS[load]) for load in loads}


def makers(folder: str, dtype: str, cores: int) -> Round:
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    processes = [start([*_PEER, dtype, folder]) for _ in range(cores)]
    Makers(processes, 1).serve([TEXT] * len(processes))
    arrangements = {
        (_ALONE, "1 torch thread, its default"): Makers(processes[:1], 1),
        (_ALONE, f"{cores} torch threads"): Makers(processes[:1], cores),
        (_TOGETHER, f"{cores} processes"): Makers(processes, 1),
    }

    def play() -> dict[str, Figures]:
        rows = {}
        for (load, name), contestant in arrangements.items():
            time.sleep(0.1)  # until the previous one's threads stop spinning
            rows[f"{load}|pocket-tts, {dtype}, {name}"] = measure(contestant, _BURSTS[load])
        return rows

    return play


def main(
    rounds: int = 3,
    as_json: bool = typer.Option(False, "--json"),
) -> None:
    cores = len(psutil.Process().cpu_affinity())
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*_PEER, "write", folder, TEXT, str(FRAMES)], check=True)
        contestants = [
            partial(ours, folder, None),
            partial(ours, folder, "throughput"),
            partial(makers, folder, "float32", cores),
            partial(makers, folder, "int8", cores),
        ]
        rows = take_turns(contestants, rounds)
    results: Results = {load: {} for load in _BURSTS}
    for key, figures in rows.items():
        load, name = key.split("|")
        results[load][name] = figures
    report(results, "cpu", as_json)


if __name__ == "__main__":
    typer.run(main)
