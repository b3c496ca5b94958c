"""Background listeners. Each asks for speech, listens to it in real time, and asks again."""

import asyncio
import logging
import random

from workbench.clock import clock
from workbench.engine.engine import Engine
from workbench.lab.client import send_request
from workbench.lab.load import Load
from workbench.lab.prompts import PROMPTS
from workbench.lab.targets import EngineTarget

MAX_LISTENERS = 64
_log = logging.getLogger(__name__)
# Texts of three lengths, so that listeners who start together drift apart.
_TEXTS = [" ".join((PROMPTS * 2)[n : n + size]) for n in range(len(PROMPTS)) for size in (1, 2, 3)]


class Crowd:
    """The page's crowd. Use it from one event loop. Listener `n` always has the same texts."""

    def __init__(self, engine: Engine) -> None:
        self._target = EngineTarget(engine)
        self._listeners: list[asyncio.Task[None]] = []

    @property
    def size(self) -> int:
        return len(self._listeners)

    def resize(self, size: int) -> None:
        while self.size > size:
            self._listeners.pop().cancel()
        while self.size < size:
            self._listeners.append(asyncio.create_task(self._listen(self.size)))

    async def restart(self) -> None:
        """Everyone hangs up and asks again at once, ahead of whatever the caller asks next."""
        size = self.size
        self.resize(0)
        self.resize(size)
        await asyncio.sleep(0)

    async def _listen(self, seed: int) -> None:
        rng = random.Random(seed)
        for spec in Load(seed=seed, prompts=_TEXTS, timeout_s=3600).request_specs():
            request = await send_request(self._target, spec, clock())
            if request.is_failed:
                _log.warning("A background listener was refused: %s", request.error)
                heard_by_s = request.ended_s
            else:
                heard_by_s = request.planned_s + request.wait_s + request.audio_s
            await asyncio.sleep(max(0.0, heard_by_s - clock()) + rng.uniform(0.2, 1.0))
