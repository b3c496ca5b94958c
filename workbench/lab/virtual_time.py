"""An event loop on a simulator's clock. Where another loop would wait, this one simulates."""

import asyncio
import math
import selectors
from collections.abc import Callable
from typing import Any

from workbench.engine.simulated.simulator import Simulator


class VirtualEventLoop(asyncio.SelectorEventLoop):
    """Its tasks must use no threads and no sockets."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._selector_of_steps = simulator, _StepSelector(simulator)
        super().__init__(self._selector_of_steps)

    def time(self) -> float:
        return self._simulator.clock()

    def call_soon_threadsafe(  # type: ignore[override]
        self, callback: Callable[..., object], *arguments: Any, context: Any = None
    ) -> asyncio.Handle:
        """This is how a step wakes a reader."""
        self._selector_of_steps.has_woken_a_task = True
        return self.call_soon(callback, *arguments, context=context)


class _StepSelector(selectors.SelectSelector):
    def __init__(self, simulator: Simulator) -> None:
        super().__init__()
        self._simulator, self.has_woken_a_task = simulator, False

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout != 0:
            self.has_woken_a_task = False
            until_s = self._simulator.clock() + (math.inf if timeout is None else timeout)
            self._simulator.advance(until_s, lambda: self.has_woken_a_task)
        return []
