"""What all visitors share: the frames, the crowd, the policy, the budget and the lab."""

import asyncio
import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.engine.engine import Engine
from workbench.engine.startable import least_to_start_bytes
from workbench.errors import WorkbenchError
from workbench.lab.crowd import Crowd
from workbench.lab.frames import FrameMaker
from workbench.lab.trace import FRAME_S, Frame
from workbench.sizes import MIB

_HISTORY_FRAMES = 300


class Room:
    """A frame is encoded once for everyone. With no visitors, nothing here runs."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.crowd = Crowd(engine)
        self.lab_job: asyncio.Task[None] | None = None
        self.most_memory_bytes, self._first_budget = engine.memory, engine.settings.memory
        self._least_to_start_bytes = 0  # planned when the budget is first lowered
        self._history: deque[str] = deque(maxlen=_HISTORY_FRAMES)
        self._viewers: set[asyncio.Queue[str]] = set()
        self._ticker: asyncio.Task[None] | None = None

    def check_idle(self) -> None:
        """Before anything that would spoil a measurement."""
        if self.lab_job:
            raise WorkbenchError("The lab is at work. Wait until it has finished, or cancel it.")

    def squeeze(self, num_bytes: int | None) -> None:
        """From the least that a server starts and runs in, up to what this one started with."""
        if num_bytes is not None:
            self._least_to_start_bytes = (
                self._least_to_start_bytes or least_to_start_bytes(self.engine) or 0
            )
            running = (each.budget.least_bytes for each in self.engine.snapshot().engines)
            num_bytes = max([num_bytes, self._least_to_start_bytes, *running])
            num_bytes += -num_bytes % MIB  # as the page shows it
        if num_bytes is None or num_bytes >= self.most_memory_bytes:
            self.engine.memory = self._first_budget
        else:
            self.engine.memory = num_bytes

    @contextmanager
    def watching(self) -> Iterator[asyncio.Queue[str]]:
        """Recent frames, then new ones. A viewer who falls behind loses the oldest."""
        frames: asyncio.Queue[str] = asyncio.Queue(_HISTORY_FRAMES)
        for frame in self._history:
            frames.put_nowait(frame)
        self._viewers.add(frames)
        self._ticker = self._ticker or asyncio.create_task(self._tick())
        try:
            yield frames
        finally:
            self._viewers.remove(frames)
            if not self._viewers and self._ticker:
                self._ticker.cancel()
                self._ticker = None
                self._history.clear()
                self.crowd.resize(0)

    def _with_least(self, frame: Frame) -> Frame:
        """The slider's low end is a budget that `squeeze` will set."""
        least = min(self._least_to_start_bytes, self.most_memory_bytes)
        for reading in filter(None, [frame, *(each["reading"] for each in frame["replicas"])]):
            reading["budget"]["least_bytes"] = max(reading["budget"]["least_bytes"], least)
        return frame

    async def _tick(self) -> None:
        make_frame = FrameMaker(self.engine)
        loop = asyncio.get_running_loop()
        while True:
            message = {"type": "frame", "crowd": self.crowd.size, **self._with_least(make_frame())}
            frame = json.dumps(message, separators=(",", ":"))
            self._history.append(frame)
            for frames in self._viewers:
                if frames.full():
                    frames.get_nowait()
                frames.put_nowait(frame)
            await asyncio.sleep(FRAME_S - (loop.time() + 0.002) % FRAME_S + 0.002)
