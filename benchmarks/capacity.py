"""Piper's capacity: Workbench under each policy, against piper-tts behind a plain server."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import workbench
from benchmarks.curve import draw_curves
from benchmarks.device import Device, describe, onnx_runs_on
from benchmarks.harness import free_port
from workbench.lab.capacity_trials import p95
from workbench.lab.formatting import duration, percent
from workbench.lab.hardware import CORES
from workbench.lab.progress import ProgressTracker
from workbench.lab.results import CapacityResult
from workbench.lab.run import Run
from workbench.lab.search import CapacitySearch
from workbench.lab.targets import Target, as_target
from workbench.scheduler.policies import POLICIES

TARGET_S = 0.5
_ARRANGEMENTS = dict.fromkeys([(1, CORES), (CORES, 1), (CORES, CORES), (2 * CORES, 1)])
_LOADS = (0.25, 0.5, 0.8, 1.0, 1.15, 1.4)  # of our capacity


@contextmanager
def serving(port: int, *arguments: object) -> Iterator[str]:
    """Run a module that listens on `port`, and give its address."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not _is_open(port):
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _search(target: Target, trial_s: float) -> CapacitySearch:
    return CapacitySearch(target, workbench.Load(), TARGET_S, trial_s, trials=6)


def show_run(name: str, run: Run, target_s: float = TARGET_S) -> None:
    smooth, well = percent(run.figures["smooth_share"]), percent(run.served_well(target_s))
    first, wait = (duration(p95(run, key)) for key in ("first_audio_s", "wait_s"))
    print(
        f"  {name:<34}{run.name:<16}p95 first audio {first:>8}, all waiting {wait:>8}, "
        f"{smooth:>6} smooth, {well:>6} served well",
        flush=True,
    )


def _capacity(
    name: str, target: Target, trial_s: float, start: float | None = None
) -> CapacityResult:
    found = _search(target, trial_s).run(ProgressTracker(), start)
    for run in found.runs:
        show_run(name, run)
    print(f"{name}: {found.verdict}\n", flush=True)
    return found


def main(
    trial_s: float = 40,
    device: Device = "cpu",
    peer: Annotated[bool, Option(help="Measure piper-tts too.")] = True,
    curve: Annotated[Path | None, Option(help="Draw the curves into this SVG file.")] = None,
) -> None:
    print(describe(device))
    curves: dict[str, list[Run]] = {policy: [] for policy in POLICIES}
    with workbench.Engine("piper", device=device) as engine:
        ours = _capacity("workbench", as_target(engine), trial_s)
        for part in _LOADS:  # the policies take turns, so that a slow spell falls on all of them
            for engine.policy in POLICIES:
                search = _search(as_target(engine), trial_s)
                curves[engine.policy].append(
                    search.trial(round(part * ours.rate, 2), ProgressTracker())
                )
                show_run(engine.policy, curves[engine.policy][-1])
    if peer and onnx_runs_on(device, "piper-tts"):
        peers = []
        for workers, threads in _ARRANGEMENTS:
            port = free_port()
            with serving(port, "benchmarks.plain_server", port, workers, threads, device) as url:
                name = f"piper-tts, {workers} workers of {threads} threads"
                peers.append(_capacity(name, workbench.Endpoint(url), trial_s, ours.rate / 4))
        best = max(peers, key=lambda found: found.rate)
        if best.rate:  # on a slow machine, it misses the target even alone
            print(f"Workbench holds {ours.rate / best.rate:.1f} times the best of those.")
            curves["piper-tts"] = best.runs[1:]
    if curve:
        curve.write_text(draw_curves(curves, TARGET_S), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
