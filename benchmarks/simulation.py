"""How well a calibration predicts traffic that it has not seen, on the machine that made it."""

import json
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

import workbench
from benchmarks.device import Device, describe
from benchmarks.kokoro_files import kokoro_voices
from workbench.lab.answer_target import AnswerTarget
from workbench.lab.calibrate import fit_target, on_this_machine
from workbench.lab.load_generator import run_load
from workbench.lab.progress import ProgressTracker
from workbench.lab.search import CapacitySearch
from workbench.lab.targets import EngineTarget

# None of these is among the calibration's texts. Slower models get only the first words of each.
_TEXTS = (
    "We found the key under a flowerpot by the back steps. It still turned in the lock.",
    "Bring a warm coat if you are coming tonight, because the hall has no heating at all.",
    "The orchard keeper counted the crates twice before he let the driver close the doors.",
    "Is there anything else that I can help you with? Your booking is safe until Friday.",
    "A heron stood in the shallows for an hour and then flew off without catching a thing.",
    "Turn left after the bakery. The museum is the tall brick building with green shutters.",
)
# For each model: the words of a text, and the target for first audio.
_MODELS = {"piper": (99, 0.5), "kokoro": (5, 2.0), "language": (99, 1.0), "qwen3-tts": (1, 5.0)}
_POLICIES = "deadline", "round-robin", "fcfs"
_SHARES, _REPLAYED_SHARE = (0.5, 0.85), 0.6
_AT_ONCE, _LEAST_REQUESTS = 8, 12

_Row = dict[str, Any]


def _open(model: str, device: str) -> tuple[workbench.Engine, Callable[..., EngineTarget]]:
    if model == "language":
        engine = workbench.Engine(device=device)
        return engine, lambda on: AnswerTarget(on, on.language_model)
    options: dict[str, Any] = {"load_format": "dummy"} if model == "qwen3-tts" else {}
    voices_dir = kokoro_voices() if model == "kokoro" else None
    return workbench.Engine(model, device=device, voices_dir=voices_dir, **options), EngineTarget


def _load(model: str) -> workbench.Load:
    words, _ = _MODELS[model]
    prompts = [" ".join(text.split()[:words]).rstrip(",.?") + "." for text in _TEXTS]
    return workbench.Load(prompts=prompts, seed=7, timeout_s=600)


def _compare(
    real: EngineTarget, simulated: EngineTarget, model: str, seconds: float, repeats: int
) -> Iterator[tuple[str, list[float], float]]:
    """Each figure's name, its measurements and its prediction."""
    base, target_s, tracker = _load(model), _MODELS[model][1], ProgressTracker()

    def run(target: EngineTarget, **pace: float) -> dict[str, Any]:
        return run_load(target, base.changed(**pace), tracker, keeps_audio=False).figures

    full = run(simulated, requests=64, concurrency=_AT_ONCE)["requests_per_s"]
    pace = {"requests": max(_AT_ONCE, round(full * seconds / 2)), "concurrency": _AT_ONCE}
    measured = [run(real, **pace)["requests_per_s"] for _ in range(repeats)]
    yield "throughput", measured, run(simulated, **pace)["requests_per_s"]

    # A model that is slower than real time has no capacity. Its loads are shares of its throughput.
    if held := CapacitySearch(simulated, base, target_s, seconds, 8).run(tracker).rate:
        search = CapacitySearch(real, base, target_s, seconds, 3, first_step=1.08)
        yield "capacity", [search.run(tracker, first_rate=held).rate], held
    for share in _SHARES:
        rate = share * (held or full)
        pace = {"rate": rate, "requests": max(_LEAST_REQUESTS, round(rate * seconds)), "warm_up": 2}
        runs = [run(real, **pace)["first_audio_s"] for _ in range(repeats)]
        predicted = run(simulated, **pace)["first_audio_s"]
        for level in ("p50", "p95"):
            yield f"{level} at {share:.0%}", [each[level] for each in runs], predicted[level]


def validate(model: str, device: str, seconds: float, repeats: int) -> Iterator[_Row]:
    engine, make_target = _open(model, device)
    with engine:
        is_language = model == "language"
        calibration = workbench.calibrate(engine, language_model=is_language, seconds=4 * seconds)
        twin = workbench.Engine(engine.model, device=calibration, threaded=False)
        for policy in _POLICIES:
            engine.policy = twin.policy = policy
            figures = _compare(make_target(engine), make_target(twin), model, seconds, repeats)
            for figure, measured, predicted in figures:
                mean = statistics.fmean(measured)
                yield {
                    "model": model,
                    "policy": policy,
                    "figure": figure,
                    "measured": measured,
                    "predicted": predicted,
                    "error": predicted / mean - 1 if mean else None,
                    "spread": (max(measured) - min(measured)) / mean if measured[1:] else None,
                }


def replay(model: str, device: str, seconds: float) -> Iterator[str]:
    """Simulate runs with their own step costs, so that a change in the machine's speed cancels."""
    engine, make_target = _open(model, device)
    with engine:
        real, tracker = make_target(engine), ProgressTracker()
        for policy in _POLICIES:
            engine.policy = policy
            full = run_load(real, _load(model).changed(requests=8, concurrency=_AT_ONCE), tracker)
            rate = _REPLAYED_SHARE * full.figures["requests_per_s"]
            count = max(_LEAST_REQUESTS, round(rate * seconds))
            load = _load(model).changed(rate=rate, requests=count, warm_up=2)
            run = run_load(real, load, tracker, keeps_audio=False)
            costs = {real.model: fit_target(real, [run])}
            if engine.model not in costs:  # a simulated engine warms its speech model up
                costs |= workbench.calibrate(engine, seconds=1).models
            options: dict[str, Any] = {"policy": policy, "threaded": False}
            twin = workbench.Engine(engine.model, device=on_this_machine(engine, costs), **options)
            again = run_load(make_target(twin), load, tracker)
            measured, predicted = (each.figures["first_audio_s"] for each in (run, again))
            errors = (f"{predicted[level] / measured[level] - 1:+.0%}" for level in ("p50", "p95"))
            yield f"| {model} | {policy} | {' | '.join(errors)} |"


def _print_table(rows: list[_Row]) -> None:
    figures = ["capacity", "throughput"]
    figures += [f"{level} at {share:.0%}" for share in _SHARES for level in ("p50", "p95")]
    print("| Model | Policy |", *(f"{figure.capitalize()} |" for figure in figures))
    print("|---" * (2 + len(figures)) + "|")
    for model, policy in dict.fromkeys((row["model"], row["policy"]) for row in rows):
        own = {r["figure"]: r for r in rows if (r["model"], r["policy"]) == (model, policy)}
        cells = [_cell(own[figure]) if figure in own else "none" for figure in figures]
        print(f"| {model} | {policy} |", *(f"{cell} |" for cell in cells))


def _cell(row: _Row) -> str:
    if row["error"] is None:  # the real search missed the target at every load that it tried
        return "too high"
    return f"{row['error']:+.0%}" + ("" if row["spread"] is None else f" ({row['spread']:.0%})")


def main(
    models: Annotated[list[str] | None, typer.Argument(help=", ".join(_MODELS))] = None,
    seconds: Annotated[float, typer.Option(help="Of each run. A calibration has four times.")] = 10,
    repeats: Annotated[int, typer.Option(min=1, help="Of each real run, for its spread.")] = 2,
    own_costs: Annotated[bool, typer.Option(help="Calibrate from each run itself.")] = False,
    device: Device = "cpu",
) -> None:
    if own_costs:
        for model in models or _MODELS:
            print(*replay(model, device, seconds), sep="\n", flush=True)
        return
    rows = []
    for model in models or _MODELS:
        for row in validate(model, device, seconds, repeats):
            print(json.dumps(row), file=sys.stderr, flush=True)
            rows.append(row)
    print(describe(device))
    _print_table(rows)


if __name__ == "__main__":
    typer.run(main)
