"""Puts one load on one target, and records the run."""

import asyncio
import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.clock import clock
from workbench.lab.client import send_request
from workbench.lab.frame_types import FRAME_S
from workbench.lab.hardware import read_hardware
from workbench.lab.load import Load, RequestSpec
from workbench.lab.progress import ProgressTracker
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run
from workbench.lab.run_audio import to_flac
from workbench.lab.substitutes import prepare
from workbench.lab.targets import Target

KEPT_CLIPS = 24
_KEPT_FRAMES, _IDLE_FRAME_EVERY = 6000, 10
_LULL_S = 60.0


def run_load(
    target: Target,
    load: Load,
    tracker: ProgressTracker,
    name: str = "",
    *,
    keeps_audio: bool = True,
    keeps_frames: bool = True,
) -> Run:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    with target.for_one_run(load.seed) as own:
        settings = own.settings()
        generator = _LoadGenerator(own, load, tracker, keeps_audio, keeps_frames)
        tracker.run(generator.drive(), own.new_event_loop)
    order = sorted(generator.results)
    scored = [index for index in order if index >= load.warm_up]
    return Run(
        name=name or target.name,
        started=started,
        load=load.changed(trace=load.trace.noting(*generator.notes)) if load.trace else load,
        settings=settings,
        hardware=read_hardware(None if own.simulated else settings.get("device")),
        simulated=own.simulated,
        is_noise=target.is_noise,
        is_cancelled=len(order) < load.warm_up + load.requests,
        unfinished_s=[own.clock() - planned_s for planned_s in generator.unfinished.values()],
        warm_up=[generator.results[index] for index in order if index < load.warm_up],
        requests=[generator.results[index] for index in scored],
        frames=[json.loads(frame) for frame in generator.frames],
        peak_bytes=generator.peak_bytes,
        clips={
            position: to_flac(generator.audio[index])
            for position, index in enumerate(scored)
            if index in generator.audio
        },
    )


class _LoadGenerator:
    def __init__(
        self,
        target: Target,
        load: Load,
        tracker: ProgressTracker,
        keeps_audio: bool,
        keeps_frames: bool,
    ) -> None:
        self._target, self._load, self._tracker = target, load, tracker
        self._keeps_audio, self._keeps_frames = keeps_audio, keeps_frames
        self._is_virtual = target.clock is not clock
        self._specs = list(islice(load.request_specs(), load.warm_up + load.requests))
        self.results: dict[int, RequestResult] = {}
        self.unfinished: dict[int, float] = {}  # planned arrival times, by request index
        self.frames: list[str] = []  # as JSON, which is small and which the garbage collector skips
        self.peak_bytes: int | None = None
        self.notes: list[str] = []
        self._next_s = -math.inf  # the next arrival of an open loop

        # Audio is kept for a sample that is spread over the run, and for the worst served so far.
        self.audio: dict[int, AudioChunk] = {}
        staying = [
            n for n, a in enumerate(self._specs) if n >= load.warm_up and a.hangs_up_s is None
        ]
        self._sample = {
            staying[n * len(staying) // KEPT_CLIPS] for n in range(KEPT_CLIPS) if staying
        }
        self._worst: int | None = None

    async def drive(self) -> None:
        async with self._target.connected():
            await self._supervise(asyncio.create_task(self._prepare()), None)
            if not self._tracker.is_cancelled:
                self._origin_s = self._target.clock()
                await self._supervise(asyncio.create_task(self._send()), self._origin_s)

    async def _supervise(self, work: asyncio.Task[None], origin_s: float | None) -> None:
        """Report progress until `work` ends or is cancelled. With `origin_s`, record frames."""
        make_frame = None
        if origin_s is not None and self._keeps_frames:
            make_frame = self._target.watch(origin_s)
        idle_frames = 0
        try:
            while not (work.done() or self._tracker.is_cancelled):
                await asyncio.wait([work], timeout=self._frame_s())
                self._target.check()
                # Idle time would be most of the work of simulating a light load.
                is_skipped = idle_frames % _IDLE_FRAME_EVERY and not self.unfinished
                idle_frames = 0 if self.unfinished or not self._is_virtual else idle_frames + 1
                if make_frame and (work.done() or not is_skipped):
                    frame = make_frame()
                    self.peak_bytes = max(self.peak_bytes or 0, frame["memory"]["allocated_bytes"])
                    if len(self.frames) < _KEPT_FRAMES:
                        self.frames.append(json.dumps(frame))
                done, total = len(self.results), len(self._specs)
                note = "warming up" if origin_s is None else f"{done} of {total} requests"
                self._tracker.report(done / total, note)
        finally:
            work.cancel()
            await asyncio.wait([work])
        if not work.cancelled():
            work.result()

    def _frame_s(self) -> float:
        """The time until the next frame. A virtual clock jumps over a trace's long lulls."""
        lull_s = self._next_s - self._target.clock()
        is_lull = self._is_virtual and not self.unfinished and lull_s > _LULL_S
        return lull_s if is_lull else FRAME_S

    async def _prepare(self) -> None:
        self._specs, self.notes = await prepare(self._target, self._load, self._specs)

    async def _send(self) -> None:
        async with asyncio.TaskGroup() as group:
            if self._load.offered_rate:
                for index, after_s in enumerate(self._load.arrivals_s()):
                    planned_s = self._next_s = self._origin_s + after_s
                    await asyncio.sleep(planned_s - self._target.clock())
                    group.create_task(self._request(index, self._specs[index], planned_s))
            else:
                specs, warm_up = list(enumerate(self._specs)), self._load.warm_up
                at_once = range(self._load.concurrency or 1)
                for waiting in map(iter, (specs[:warm_up], specs[warm_up:])):
                    start_s = self._target.clock()
                    loops = [self._closed_loop(waiting, start_s) for _ in at_once]
                    await asyncio.wait([*map(group.create_task, loops)])

    async def _closed_loop(
        self, waiting: Iterator[tuple[int, RequestSpec]], planned_s: float
    ) -> None:
        for index, spec in waiting:
            await self._request(index, spec, planned_s)
            planned_s = self._target.clock()

    async def _request(self, index: int, spec: RequestSpec, planned_s: float) -> None:
        self.unfinished[index] = planned_s
        kept: list[AudioChunk] | None = (
            [] if self._keeps_audio and not self._target.is_silent else None
        )
        result = await send_request(self._target, spec, planned_s, self._origin_s, kept)
        del self.unfinished[index]
        self.results[index] = result
        if not kept or index < self._load.warm_up:
            return
        if self._worst is None or result.wait_s > self.results[self._worst].wait_s:
            if self._worst is not None and self._worst not in self._sample:
                del self.audio[self._worst]
            self._worst = index
        if index == self._worst or index in self._sample:
            samples = np.concatenate([chunk.samples for chunk in kept])
            self.audio[index] = AudioChunk(samples, kept[0].sample_rate)
