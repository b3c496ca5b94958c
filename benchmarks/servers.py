"""Kokoro over HTTP: our server's listeners against another server's, and what HTTP costs us.

Start the peer, such as Kokoro-FastAPI, as its own docs say. The servers take turns, so each has
the whole machine. Each request is one short sentence, which gives a peer its earliest audio.
"""

import math
import statistics
import tempfile
from typing import Annotated

import typer
from typer import Option

from benchmarks.capacity import serving, show_run
from benchmarks.device import Device, describe
from benchmarks.harness import free_port
from benchmarks.kokoro_files import kokoro_voices
from workbench import Endpoint, Engine, Load
from workbench.lab.capacity_trials import p95
from workbench.lab.load_generator import run_load
from workbench.lab.progress import ProgressTracker
from workbench.lab.prompts import PROMPTS
from workbench.lab.results import CapacityResult
from workbench.lab.run import Run
from workbench.lab.search import CapacitySearch
from workbench.lab.targets import Target, as_target

_VOICES = {"kokoro": "af_heart", "piper": "en_US-ljspeech-medium"}
_SENTENCES = tuple(prompt.partition(". ")[2] for prompt in PROMPTS)
_TARGET_OVER_ALONE = 2  # so that a request to the peer can wait for another one and still meet it


def _load(model: str) -> Load:
    return Load(prompts=_SENTENCES, voices=(_VOICES[model],))


def _alone(target: Target, model: str, requests: int, seed: int = 0) -> Run:
    load = _load(model).changed(requests=requests, concurrency=1, seed=seed)
    run = run_load(target, load, ProgressTracker(), "alone", keeps_audio=False, keeps_frames=False)
    if run.figures["failed"]:
        raise RuntimeError(f"{target.name} failed: {run.figures['errors']}")
    return run


def http_cost(engine: Engine, url: str, model: str, requests: int) -> None:
    """The same texts in this process and over HTTP, in turns of four."""
    sides = as_target(engine, model), Endpoint(url, model=model)
    pairs: list[tuple[float, float]] = []
    for seed in range(math.ceil(requests / 4)):
        here, there = (_alone(side, model, 4, seed).requests for side in sides)
        pairs += [(a.first_audio_s, b.first_audio_s) for a, b in zip(here, there, strict=True)]
    low, middle, high = statistics.quantiles(1000 * (http_s - own_s) for own_s, http_s in pairs)
    own_ms = 1000 * statistics.median(own_s for own_s, _ in pairs)
    print(
        f"{model}: first audio takes {own_ms:.0f} ms in process, and HTTP adds {middle:.1f} ms "
        f"(the median of {len(pairs)} pairs; quartiles {low:.1f} and {high:.1f})",
        flush=True,
    )


def _bounds(found: CapacityResult) -> tuple[float, float]:
    """The heaviest load that passed, and the lightest above it that missed."""
    return found.rate, (found.limit and found.limit.load.offered_rate) or math.inf


def compare(
    ours: Target, peer: Target, target_s: float | None, trial_s: float, trials: int
) -> None:
    sides = {"peer": peer, "workbench": ours}
    alone = {name: _alone(side, "kokoro", 8) for name, side in sides.items()}
    target_s = target_s or round(_TARGET_OVER_ALONE * p95(alone["peer"], "first_audio_s"), 1)
    bounds = []
    for name, side in sides.items():
        # A first guess at the load: the less of the target a request takes, the more can queue.
        spare = max(0.2, 1 - p95(alone[name], "first_audio_s") / target_s)
        search = CapacitySearch(side, _load("kokoro"), target_s, trial_s, trials)
        found = search.run(ProgressTracker(), spare * alone[name].figures["requests_per_s"], False)
        for run in found.runs:
            show_run(name, run, target_s)
        print(f"{name}: {found.verdict} {found.problem}")
        print(
            f"Alone, it makes {alone[name].figures['x_realtime']:.1f} times real time.\n",
            flush=True,
        )
        bounds.append(_bounds(found))
    (peer_held, peer_missed), (held, missed) = bounds
    if peer_held:
        print(
            f"Workbench holds {held / peer_held:.1f} times the peer's load. The loads that missed "
            f"put it between {held / peer_missed:.1f} and {missed / peer_held:.1f}."
        )


def main(
    peer: Annotated[str | None, Option(help="The address of another Kokoro server.")] = None,
    target_s: Annotated[
        float | None, Option(help="By default, twice the peer's p95 alone.")
    ] = None,
    trial_s: float = 35,
    trials: int = 3,
    pairs: Annotated[int, Option(help="Requests on each side, for the cost of HTTP.")] = 64,
    device: Device = "cpu",
) -> None:
    print(describe(device), flush=True)
    port, voices = free_port(), kokoro_voices()
    options = ["--port", port, "--model", "kokoro", "--device", device, "--voices-dir", voices]
    with (
        tempfile.TemporaryDirectory() as history,
        serving(port, "workbench", *options, "--history-dir", history, "--no-log-requests") as url,
    ):
        if peer:
            ours, theirs = (Endpoint(each, model="kokoro") for each in (url, peer))
            compare(ours, theirs, target_s, trial_s, trials)
        with Engine("kokoro", device=device, voices_dir=voices) as engine:
            for model in _VOICES if pairs else ():
                http_cost(engine, url, model, pairs)


if __name__ == "__main__":
    typer.run(main)
