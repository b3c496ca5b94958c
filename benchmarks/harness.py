"""Runs the engines under test, or contestants, each in its own process, in alternating rounds.

Taking turns spreads a noisy machine's slow spells over all of them, and each figure is a median.
"""

import multiprocessing
import queue
import socket
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from workbench.lab.hardware import peak_ram_bytes

Figures = dict[str, float]
Round = Callable[[], dict[str, Figures]]  # one turn of a warm contestant, with a row or several


@dataclass(frozen=True)
class RequestTiming:
    first_audio_s: float
    audio_s: float


class Contestant(Protocol):
    def serve(self, prompts: Sequence[str]) -> tuple[list[RequestTiming], Figures]:
        """Speak all the prompts at once. Returns each one's timing, and any further figures."""


@dataclass(frozen=True)
class Pool:
    """A sentence-at-a-time synthesizer behind a pool of threads.

    With `first_sentences_first`, every request gets its first sentence before any gets its second.
    That is the best that a peer can do for first audio, though its listeners then hear a gap.
    """

    sentences: Callable[[str], Iterator[float]]  # synthesizes lazily; yields seconds of audio
    workers: int
    first_sentences_first: bool = False

    def serve(self, prompts: Sequence[str]) -> tuple[list[RequestTiming], Figures]:
        start = time.perf_counter()
        waiting: queue.SimpleQueue[tuple[Iterator[float], RequestTiming]] = queue.SimpleQueue()

        def finish(rest: Iterator[float], so_far: RequestTiming) -> RequestTiming:
            return RequestTiming(so_far.first_audio_s, so_far.audio_s + sum(rest))

        def begin(prompt: str) -> RequestTiming | None:
            sentences = self.sentences(prompt)
            audio_s = next(sentences)
            first = RequestTiming(time.perf_counter() - start, audio_s)
            if not self.first_sentences_first:
                return finish(sentences, first)
            waiting.put((sentences, first))
            return None

        with ThreadPoolExecutor(self.workers) as pool:
            begun = pool.map(begin, prompts)
            later = prompts if self.first_sentences_first else []
            finished = pool.map(lambda _: finish(*waiting.get()), later)
            return [served for served in (*begun, *finished) if served], {}


def _speaker(
    name: str, factory: Callable[[], Contestant], bursts: Sequence[Sequence[str]]
) -> Round:
    contestant = factory()
    contestant.serve(bursts[0][:2])
    return lambda: {name: measure(contestant, bursts)}


def measure(contestant: Contestant, bursts: Sequence[Sequence[str]]) -> Figures:
    start = time.perf_counter()
    results = [contestant.serve(burst) for burst in bursts]
    wall_s = time.perf_counter() - start
    served = [one for burst, _ in results for one in burst]
    if not all(one.audio_s > 0 for one in served):
        raise RuntimeError("a contestant gave no audio, so its figures would mean nothing")
    p50, p95 = np.percentile([one.first_audio_s for one in served], [50, 95])
    return {
        "first_audio_p50_s": p50,
        "first_audio_p95_s": p95,
        "x_realtime": sum(one.audio_s for one in served) / wall_s,
        "ram_bytes": peak_ram_bytes(),
        **{key: statistics.mean(more[key] for _, more in results) for key in results[0][1]},
    }


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def compare(
    factories: dict[str, Callable[[], Contestant]], bursts: Sequence[Sequence[str]], rounds: int
) -> dict[str, Figures]:
    """Each contestant serves the bursts one after another, `rounds` times, after a warm-up."""
    return take_turns([partial(_speaker, *each, bursts) for each in factories.items()], rounds)


_round: Round


def _load(factory: Callable[[], Round]) -> None:
    global _round
    _round = factory()


def _play() -> dict[str, Figures]:
    return _round()


def take_turns(factories: Sequence[Callable[[], Round]], rounds: int) -> dict[str, Figures]:
    context = multiprocessing.get_context("spawn")
    runs: dict[str, list[Figures]] = defaultdict(list)
    with ExitStack() as stack:
        processes = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in factories]
        for process, factory in zip(processes, factories, strict=True):
            process.submit(_load, factory).result()
        for process in processes * rounds:
            time.sleep(0.3)  # until the previous contestant's threads stop spinning
            for name, row in process.submit(_play).result().items():
                runs[name].append(row)
    return {
        name: {key: statistics.median(run[key] for run in figures) for key in figures[0]}
        for name, figures in runs.items()
    }
