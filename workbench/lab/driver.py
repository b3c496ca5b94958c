"""Puts one load on one target, and records the run."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.clock import clock
from workbench.errors import WorkbenchError
from workbench.lab.clips import pack
from workbench.lab.control import Control
from workbench.lab.hardware import read_hardware
from workbench.lab.listener import listen
from workbench.lab.load import Ask, Load
from workbench.lab.prompts import PROMPTS
from workbench.lab.run import Run
from workbench.lab.served import Served
from workbench.lab.targets import Target
from workbench.lab.trace import FRAME_S

KEPT_CLIPS = 24
_KEPT_FRAMES = 6000
_PRIMING_CHARS = max(map(len, PROMPTS))


def measure(
    target: Target, load: Load, control: Control, name: str = "", keeps_audio: bool = True
) -> Run:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    driver, settings = _Driver(target, load, control, keeps_audio), target.settings()
    control.run(driver.drive())
    order = sorted(driver.served)
    return Run(
        name=name or target.name,
        started=started,
        load=load,
        settings=settings,
        hardware=read_hardware(settings.get("device")),
        is_noise=target.is_noise,
        is_cancelled=len(order) < load.warm_up + load.requests,
        unfinished_s=[clock() - planned_s for planned_s in driver.unfinished.values()],
        warm_up=[driver.served[index] for index in order if index < load.warm_up],
        requests=[driver.served[index] for index in order if index >= load.warm_up],
        frames=[json.loads(frame) for frame in driver.frames],
        peak_bytes=driver.peak_bytes,
        clips={
            place: pack(driver.audio[index])
            for place, index in enumerate(index for index in order if index >= load.warm_up)
            if index in driver.audio
        },
    )


class _Driver:
    def __init__(self, target: Target, load: Load, control: Control, keeps_audio: bool) -> None:
        self._target, self._load, self._control = target, load, control
        self._keeps_audio = keeps_audio
        self._asks = list(islice(load.asks(), load.warm_up + load.requests))
        self.served: dict[int, Served] = {}
        self.unfinished: dict[int, float] = {}  # when each was planned
        self.frames: list[str] = []  # as JSON, which is small and which the collector passes over
        self.peak_bytes: int | None = None

        # Audio is kept for a sample that is spread over the run, and for the worst served so far.
        self.audio: dict[int, AudioChunk] = {}
        stay = [n for n, a in enumerate(self._asks) if n >= load.warm_up and a.hangs_up_s is None]
        self._sample = {stay[n * len(stay) // KEPT_CLIPS] for n in range(KEPT_CLIPS) if stay}
        self._worst: int | None = None

    async def drive(self) -> None:
        async with self._target.connected():
            await self._attend(asyncio.create_task(self._prime()), None)
            if not self._control.is_cancelled:
                self._origin_s = clock()
                await self._attend(asyncio.create_task(self._send()), self._origin_s)

    async def _attend(self, work: asyncio.Task[None], origin_s: float | None) -> None:
        """Until the work ends or is cancelled. With an origin, this is the run itself."""
        make_frame = None if origin_s is None else self._target.watch(origin_s)
        try:
            while not (work.done() or self._control.is_cancelled):
                await asyncio.wait([work], timeout=FRAME_S)
                self._target.check()
                if make_frame:
                    frame = make_frame()
                    self.peak_bytes = max(self.peak_bytes or 0, frame["memory"]["allocated_bytes"])
                    if len(self.frames) < _KEPT_FRAMES:
                        self.frames.append(json.dumps(frame))
                done, total = len(self.served), len(self._asks)
                note = "warming up" if origin_s is None else f"{done} of {total} requests"
                self._control.report(done / total, note)
        finally:
            work.cancel()
            await asyncio.wait([work])
        if not work.cancelled():
            work.result()

    async def _prime(self) -> None:
        """Each voice speaks once, so that loading is in no figure and a mistake shows at once."""
        text = self._asks[0].text[:_PRIMING_CHARS]
        for voice in dict.fromkeys(self._load.voices or [None]):
            ask = replace(self._asks[0], text=text, voice=voice, tokens_per_s=None, hangs_up_s=None)
            if self._target.may_load:
                ask = replace(ask, timeout_s=3600)
            served = await listen(self._target, ask, clock())
            if not served.chunks:
                raise WorkbenchError(served.error)

    async def _send(self) -> None:
        async with asyncio.TaskGroup() as group:
            if self._load.rate:
                for index, after_s in enumerate(self._load.arrivals_s()):
                    planned_s = self._origin_s + after_s
                    await asyncio.sleep(planned_s - clock())
                    group.create_task(self._request(index, self._asks[index], planned_s))
            else:
                asks, warm_up = list(enumerate(self._asks)), self._load.warm_up
                for waiting in map(iter, (asks[:warm_up], asks[warm_up:])):
                    turns = range(self._load.concurrency or 1)
                    await asyncio.wait(
                        [group.create_task(self._take_turns(waiting)) for _ in turns]
                    )

    async def _take_turns(self, waiting: Iterator[tuple[int, Ask]]) -> None:
        for index, ask in waiting:
            await self._request(index, ask, clock())

    async def _request(self, index: int, ask: Ask, planned_s: float) -> None:
        self.unfinished[index] = planned_s
        kept: list[AudioChunk] | None = [] if self._keeps_audio else None
        served = await listen(self._target, ask, planned_s, self._origin_s, kept)
        del self.unfinished[index]
        self.served[index] = served
        if not kept or index < self._load.warm_up:
            return
        if self._worst is None or served.wait_s > self.served[self._worst].wait_s:
            if self._worst is not None and self._worst not in self._sample:
                del self.audio[self._worst]
            self._worst = index
        if index == self._worst or index in self._sample:
            samples = np.concatenate([chunk.samples for chunk in kept])
            self.audio[index] = AudioChunk(samples, kept[0].sample_rate)
