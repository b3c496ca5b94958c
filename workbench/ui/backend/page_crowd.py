"""The shared crowd, which remembers its requests so that any visitor may ask about them."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from workbench.engine.engine import Engine
from workbench.lab.crowd import Crowd
from workbench.lab.load import RequestSpec
from workbench.lab.targets import AudioResponse, EngineTarget

_KEPT_SERIALS = 50_000  # more than a page's graphs hold


class _NotingTarget(EngineTarget):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.serials: deque[int | None] = deque(maxlen=_KEPT_SERIALS)

    @asynccontextmanager
    async def open(self, spec: RequestSpec, planned_s: float) -> AsyncIterator[AudioResponse]:
        async with super().open(spec, planned_s) as reply:
            self.serials.append(reply.serial)
            yield reply


class PageCrowd(Crowd):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._target = target = _NotingTarget(engine)
        self._serials = target.serials

    def has_made(self, serial: int) -> bool:
        return serial in self._serials
