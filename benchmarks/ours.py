"""Workbench as a contestant."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Figures, RequestTiming
from workbench.audio.chunk import AudioChunk
from workbench.scheduler.records import StepRecord


class Workbench:
    def __init__(self, model: str, native_kernels: bool = True, **options: Any) -> None:
        from workbench import Engine

        if not native_kernels:
            os.environ["WORKBENCH_NATIVE_KERNELS"] = "0"
        self._engine = Engine(model, **options)
        self._scheduling_s = 0.0
        if loop := getattr(self._engine._core, "loop", None):  # replicas have their own
            timed = [(loop.scheduler, "plan"), (loop.table.journal, "append")]
            for owner, name in [*timed, (loop, "_apply"), (loop, "_wake_readers")]:
                setattr(owner, name, partial(self._timed, getattr(owner, name)))

    def _timed(self, call: Callable[..., object], *arguments: object) -> object:
        start_s = time.thread_time()
        result = call(*arguments)
        self._scheduling_s += time.thread_time() - start_s
        return result

    def serve(self, prompts: Sequence[str]) -> tuple[list[RequestTiming], Figures]:
        _, cursor = self._engine.records()
        start, self._scheduling_s = time.perf_counter(), 0.0
        speeches, lateness = [], []
        for prompt in prompts:  # latency counts from the burst, as it does for the peers
            lateness.append(time.perf_counter() - start)
            speeches.append(self._engine.speak(prompt))

        async def listen() -> list[AudioChunk]:
            return await asyncio.gather(*speeches)

        clips = asyncio.run(listen())
        wall_s = time.perf_counter() - start
        steps = [r for r in self._engine.records(cursor)[0] if isinstance(r, StepRecord)]
        metrics = [speech.metrics for speech in speeches]
        # The gaps that the engine adds cost nothing, and the peers add none, so they do not count.
        made_s = [np.count_nonzero(clip.samples) / clip.sample_rate for clip in clips]
        served = [
            RequestTiming(late_s + (m.first_audio_s or 0), float(audio_s))
            for m, late_s, audio_s in zip(metrics, lateness, made_s, strict=True)
        ]
        return served, {
            "smooth_share": sum(m.smooth for m in metrics) / len(metrics),
            "scheduling_share": self._scheduling_s / wall_s,
            "outside_models_share": 1 - _busy_s(steps) / wall_s,
        }


def _busy_s(steps: list[StepRecord]) -> float:
    """An elastic model's steps overlap, and that time counts once."""
    total_s = until_s = 0.0
    for step in sorted(steps, key=lambda step: step.start_s):
        total_s += max(0.0, step.end_s - max(step.start_s, until_s))
        until_s = max(until_s, step.end_s)
    return total_s
