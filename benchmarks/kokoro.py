"""Kokoro: Workbench against kokoro-onnx's float32 and int8 models."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.device import Device, onnx_runs_on, onnx_session
from benchmarks.harness import Contestant, Pool, compare
from benchmarks.kokoro_files import kokoro_voices
from benchmarks.ours import Workbench
from benchmarks.report import report
from workbench.lab.hardware import CORES
from workbench.models.families.kokoro.model import DEFAULT_VOICE, HUB_ID
from workbench.models.families.kokoro.voices import read_table
from workbench.models.loading import hub

STREAMS = 4
# Each opens with a long sentence that has no comma, so there is no early clause to speak first.
PROMPTS = (
    "The old lighthouse keeper climbed the narrow stairs every evening to watch the last boats "
    "come home across the bay. He never missed a single night.",
    "Your order has been packed at our northern depot and will be handed to the driver early "
    "tomorrow morning. Someone will need to sign for it.",
    "Nobody in the village could remember when the clock above the market had last shown anything "
    "close to the right time. They simply carried on without it.",
    "She spread the faded map across the kitchen table and slowly traced the river down to the sea "
    "with one finger. The house lay somewhere along that line.",
)
_FILES = {"float32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}


def load_peer(kind: str, threads: int, device: str = "cpu") -> Callable[[str, str], Any]:
    """Samples for a text in a voice. Trimming silence would lower the peer's figure."""
    from kokoro_onnx import Kokoro

    session = onnx_session(hub.fetch(HUB_ID, _FILES[kind]), threads, device)
    with tempfile.TemporaryDirectory() as folder:  # it wants a file of voices, even unused
        np.savez(Path(folder, "none.npz"))
        peer = Kokoro.from_session(session, f"{folder}/none.npz")

    def speak(text: str, voice: str) -> Any:
        table = read_table(kokoro_voices() / f"{voice}.bin")[:, None]
        return peer.create(text, table, lang="en-gb" if voice[0] == "b" else "en-us", trim=False)[0]

    return speak


def kokoro_onnx(kind: str, threads: int, workers: int, device: str) -> Pool:
    """A sentence at a time, which gives it earlier audio than its own streaming does."""
    speak = load_peer(kind, threads, device)

    def sentences(prompt: str) -> Iterator[float]:
        return (
            len(speak(s, DEFAULT_VOICE)) / 24_000 for s in prompt.replace(". ", ".\n").splitlines()
        )

    return Pool(sentences, workers, first_sentences_first=workers > 1)


def main(
    rounds: int = 3, device: Device = "cpu", as_json: bool = typer.Option(False, "--json")
) -> None:
    ours = partial(Workbench, "kokoro", device=device, voices_dir=kokoro_voices())
    alone: dict[str, Callable[[], Contestant]] = {"workbench": ours}
    burst = dict(alone)
    if device == "cpu":
        alone["workbench, torch's kernels"] = partial(ours, native_kernels=False)
    for kind in _FILES if onnx_runs_on(device, "kokoro-onnx") else ():
        alone[f"kokoro-onnx {kind}, {CORES} threads"] = partial(kokoro_onnx, kind, CORES, 1, device)
        burst[f"kokoro-onnx {kind}, {CORES} workers"] = partial(kokoro_onnx, kind, 1, CORES, device)
    results = {
        "Alone": compare(alone, [[prompt] for prompt in PROMPTS], rounds),
        f"{STREAMS} at once": compare(burst, [PROMPTS[:STREAMS]], rounds),
    }
    report(results, device, as_json)


if __name__ == "__main__":
    typer.run(main)
