"""What all visitors share: the frames, the crowd, the policy, the budget and the lab."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.errors import WorkbenchError
from workbench.lab.frame_types import FRAME_S, Frame
from workbench.lab.frames import FrameMaker
from workbench.lab.profile_export import least_to_start_bytes
from workbench.server.limits import ConcurrencyLimit
from workbench.server.service import Service
from workbench.sizes import MIB
from workbench.ui.backend.live_frames import MergingFrameMaker, encode_frame
from workbench.ui.backend.page_crowd import PageCrowd
from workbench.ui.backend.question_threads import QuestionThreads
from workbench.ui.backend.stand_in import VoiceEngine
from workbench.ui.backend.visitor_voices import VisitorVoices

_HISTORY_FRAMES = 300


class SharedPageState:
    """A frame is encoded once for everyone. With no visitors, nothing here runs."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.engine = engine = service.engine
        shared = service.public_voices
        self.visitor_voices = VisitorVoices(shared) if shared else None
        self.crowd = PageCrowd(engine)
        self.lab_job: asyncio.Task[None] | None = None
        self.sizing: asyncio.Task[None] | None = None  # the latest
        self.questions = QuestionThreads(service.limits)
        self.what_ifs = ConcurrencyLimit(1, "replay of what would have helped", "The server")
        self.simulations = ConcurrencyLimit(service.limits.simulations, "simulations", "The server")
        self.voice_engine = VoiceEngine(engine)
        self.max_budget_bytes, self._first_budget = engine.memory, engine.settings.memory
        self._least_to_start_bytes = 0  # planned when the budget is first lowered
        self._history: deque[str] = deque(maxlen=_HISTORY_FRAMES)
        self._viewers: set[asyncio.Queue[str]] = set()
        self._broadcaster: asyncio.Task[None] | None = None

    def close(self) -> None:
        self.questions.close()
        self.voice_engine.close()

    def check_lab_idle(self) -> None:
        """Call this before any change that would spoil a measurement."""
        if self.lab_job:
            raise WorkbenchError("The lab is running. Wait until it has finished, or cancel it.")

    def set_budget(self, num_bytes: int | None) -> None:
        """Clamp it between the least that a server can start in and this one's first budget."""
        if num_bytes is not None:
            self._least_to_start_bytes = (
                self._least_to_start_bytes or least_to_start_bytes(self.engine) or 0
            )
            running = (each.budget.least_bytes for each in self.engine.snapshot().engines)
            num_bytes = max([num_bytes, self._least_to_start_bytes, *running])
            num_bytes += -num_bytes % MIB  # as the page shows it
        if num_bytes is None or num_bytes >= self.max_budget_bytes:
            self.engine.memory = self._first_budget
        else:
            self.engine.memory = num_bytes

    @contextmanager
    def watching(self) -> Iterator[asyncio.Queue[str]]:
        """A queue of recent frames, then new ones. A viewer who falls behind loses the oldest."""
        frames: asyncio.Queue[str] = asyncio.Queue(_HISTORY_FRAMES)
        for frame in self._history:
            frames.put_nowait(frame)
        self._viewers.add(frames)
        self._broadcaster = self._broadcaster or asyncio.create_task(self._broadcast())
        try:
            yield frames
        finally:
            self._viewers.remove(frames)
            if not self._viewers and self._broadcaster:
                self._broadcaster.cancel()
                self._broadcaster = None
                self._history.clear()
                self.crowd.resize(0)

    def _with_min_budget(self, frame: Frame) -> Frame:
        """Make the low end of the page's slider a budget that `set_budget` will accept."""
        least = min(self._least_to_start_bytes, self.max_budget_bytes)
        for reading in filter(None, [frame, *(each["reading"] for each in frame["replicas"])]):
            reading["budget"]["least_bytes"] = max(reading["budget"]["least_bytes"], least)
        return frame

    async def _broadcast(self) -> None:
        make_frame = (MergingFrameMaker if self.engine.simulated else FrameMaker)(self.engine)
        loop = asyncio.get_running_loop()
        while True:
            frame = encode_frame(self._with_min_budget(make_frame()), self.engine, self.crowd)
            self._history.append(frame)
            for frames in self._viewers:
                if frames.full():
                    frames.get_nowait()
                frames.put_nowait(frame)
            # Wake on a multiple of FRAME_S. The 2 ms allow for a timer that fires early.
            await asyncio.sleep(FRAME_S - (loop.time() + 0.002) % FRAME_S + 0.002)
