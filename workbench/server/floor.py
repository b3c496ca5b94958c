"""In public, one visitor at a time has the crowd, the policy and the lab, and only for a while."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from workbench.server.limits import Allowance, try_later
from workbench.server.room import Room

_LEAST_S = 10.0


@dataclass(frozen=True, slots=True)
class _Turn:
    holder: object
    allowance: Allowance
    started_s: float
    policy: str  # to go back to
    timer: asyncio.TimerHandle


class Floor:
    def __init__(self, room: Room) -> None:
        self._room = room
        self._turn: _Turn | None = None

    def take(self, holder: object, allowance: Allowance, on_timeout: Callable[[], None]) -> None:
        """Before any change to what all share. `on_timeout` must call `leave`."""
        loop = asyncio.get_running_loop()
        if self._turn is None:
            allowance.check(min(_LEAST_S, allowance.size))
            timer = loop.call_later(allowance.left, on_timeout)
            self._turn = _Turn(holder, allowance, time.monotonic(), self._room.engine.policy, timer)
        elif self._turn.holder is not holder:
            raise try_later(
                "Another visitor has the crowd and the lab. You can still speak, and watch.",
                max(1.0, self._turn.timer.when() - loop.time()),
            )

    def leave(self, holder: object) -> None:
        """Put everything back as it was."""
        turn, room = self._turn, self._room
        if turn is None or turn.holder is not holder:
            return
        room.crowd.resize(0)
        if room.lab_job:  # as it ends, it sets the policy that it found
            room.lab_job.add_done_callback(lambda _: self.leave(holder))
            return
        turn.timer.cancel()
        turn.allowance.spend(time.monotonic() - turn.started_s)
        room.engine.policy, self._turn = turn.policy, None

    def leave_if_unused(self, holder: object) -> None:
        turn, room = self._turn, self._room
        if turn and room.engine.policy == turn.policy and not (room.crowd.size or room.lab_job):
            self.leave(holder)
