"""Background listeners. Each asks for speech, listens to it in real time, and asks again."""

import asyncio
import logging
import random

from workbench.engine.engine import Engine
from workbench.lab.client import send_request
from workbench.lab.load import Load
from workbench.lab.prompts import PROMPTS
from workbench.lab.targets import EngineTarget

MAX_LISTENERS, MAX_SIMULATED_LISTENERS = 64, 500
_JOIN_WITHIN_S = 10.0
_log = logging.getLogger(__name__)
# Texts of three lengths, so that listeners who start together drift apart.
_TEXTS = [" ".join((PROMPTS * 2)[n : n + size]) for n in range(len(PROMPTS)) for size in (1, 2, 3)]


class Crowd:
    """The page's crowd. Use it from one event loop. Listener `n` always has the same texts.

    On a simulated device there may be hundreds, so they join over a few seconds, except in a rush.
    """

    def __init__(self, engine: Engine) -> None:
        self._target = EngineTarget(engine)
        self._join_within_s = _JOIN_WITHIN_S if engine.simulated else 0.0
        self._listeners: list[asyncio.Task[None]] = []

    @property
    def size(self) -> int:
        return len(self._listeners)

    def resize(self, size: int, is_rush: bool = False) -> None:
        while self.size > size:
            self._listeners.pop().cancel()
        while self.size < size:
            self._listeners.append(asyncio.create_task(self._listen(self.size, is_rush)))

    async def restart(self, is_rush: bool = False) -> None:
        """Everyone hangs up and asks again. A rush goes ahead of whatever the caller asks next."""
        size = self.size
        self.resize(0)
        self.resize(size, is_rush)
        await asyncio.sleep(0)

    async def _listen(self, seed: int, is_rush: bool) -> None:
        rng = random.Random(seed)
        if self._join_within_s and not is_rush:
            await asyncio.sleep(rng.uniform(0, self._join_within_s))
        for spec in Load(seed=seed, prompts=_TEXTS, timeout_s=3600).request_specs():
            request = await send_request(self._target, spec, self._target.clock())
            if request.is_failed:
                _log.warning("A background listener was refused: %s", request.error)
                heard_by_s = request.ended_s
            else:
                heard_by_s = request.planned_s + request.wait_s + request.audio_s
            await asyncio.sleep(max(0.0, heard_by_s - self._target.clock()) + rng.uniform(0.2, 1.0))
