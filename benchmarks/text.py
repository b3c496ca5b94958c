"""How the length of a text affects the front end's time, on first audio and on memory."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import typer

import workbench
from benchmarks.device import Device, describe
from benchmarks.harness import Figures
from workbench.lab.prompts import PROMPTS

_PROSE = " ".join(PROMPTS) + " On 3 May, Dr. Finch paid **$18.40** for 2.5 kg.\n\n"
_KINDS = {"prose": _PROSE, "one word": "a", "one number": "7"}


def _repeated(unit: str, num_chars: int) -> str:
    return (unit * (num_chars // len(unit) + 1))[:num_chars]


def reading_s(text: str) -> float:
    times_s = []
    for _ in range(3):
        start_s = time.perf_counter()
        workbench.spoken(text)
        times_s.append(time.perf_counter() - start_s)
    return statistics.median(times_s)


def first_audio_s(lengths: list[int], device: str) -> Figures:
    texts = [_repeated(_PROSE, length) for length in lengths]
    times_s: list[list[float]] = [[] for _ in texts]
    with workbench.Engine("piper", device=device) as engine:
        for _ in range(30):
            for text, measured in zip(texts, times_s, strict=True):
                speech = engine.speak(text)
                next(speech)
                measured.append(speech.metrics.first_audio_s or 0)
                engine.abort(speech.id)
                time.sleep(0.1)
    return {str(n): statistics.median(each) for n, each in zip(lengths, times_s, strict=True)}


def ram_while_saving(num_chars: int, device: str) -> list[int]:
    """The RAM of `workbench say`, at each tenth of the text."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "book.txt").write_text(_repeated(_PROSE, num_chars), encoding="utf-8")
        command = [sys.executable, "-m", "workbench", "say", "-f", "book.txt", "-o", "book.flac"]
        command += ["--device", device]
        with subprocess.Popen(
            command, cwd=folder, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as say:
            assert say.stderr
            return [psutil.Process(say.pid).memory_info().rss for _ in say.stderr][:-1]


def main(book_chars: int = 50_000, device: Device = "cpu") -> None:
    reading = {
        kind: {n: reading_s(_repeated(unit, n)) for n in (50_000, 500_000)}
        for kind, unit in _KINDS.items()
    }
    figures = {
        "reading_s": reading,
        "first_audio_s": first_audio_s([200, 50_000, 2_000_000], device),
        "ram_bytes_at_each_tenth": ram_while_saving(book_chars, device),
    }
    print(json.dumps({"machine": describe(device), **figures}, indent=2))


if __name__ == "__main__":
    typer.run(main)
