"""In public mode, one visitor at a time controls the crowd, the policy and the lab."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from workbench.errors import QueueFullError
from workbench.server.errors import try_later
from workbench.server.limits import TokenBucket
from workbench.ui.backend.shared_state import SharedPageState

_MIN_HOLD_S = 10.0  # a visitor with less time left cannot acquire the lock


@dataclass(frozen=True, slots=True)
class _Hold:
    holder: object
    seconds: TokenBucket
    started_s: float
    previous_policy: str
    timer: asyncio.TimerHandle


def out_of_time(seconds: TokenBucket) -> QueueFullError:
    """What to tell a visitor whose hold has timed out, and is released."""
    problem = "Your time with the crowd and the lab is up, and the settings are back."
    return try_later(problem, max(1.0, seconds.wait_s(min(_MIN_HOLD_S, seconds.size))))


class ControlLock:
    def __init__(self, shared: SharedPageState) -> None:
        self._shared, self._engine = shared, shared.engine
        self._hold: _Hold | None = None

    def acquire(self, holder: object, seconds: TokenBucket, on_timeout: Callable[[], None]) -> None:
        """Hold the lock for the time that is left in `seconds`. `on_timeout` must release it."""
        loop = asyncio.get_running_loop()
        if self._hold is None:
            seconds.check(min(_MIN_HOLD_S, seconds.size))
            timer = loop.call_later(seconds.left, on_timeout)
            self._hold = _Hold(holder, seconds, time.monotonic(), self._engine.policy, timer)
        elif self._hold.holder is not holder:
            raise try_later(
                "Another visitor has the crowd and the lab. You can still speak, and watch.",
                max(1.0, self._hold.timer.when() - loop.time()),
            )

    def is_free(self, holder: object) -> bool:
        return self._hold is None or self._hold.holder is holder

    def release(self, holder: object) -> None:
        """Remove the crowd, and restore the policy."""
        hold, shared = self._hold, self._shared
        if hold is None or hold.holder is not holder:
            return
        shared.crowd.resize(0)
        if shared.lab_job:  # wait for it, because a job sets the policy when it ends
            shared.lab_job.add_done_callback(lambda _: self.release(holder))
            return
        hold.timer.cancel()
        hold.seconds.spend(time.monotonic() - hold.started_s)
        self._engine.policy, self._hold = hold.previous_policy, None

    def release_if_unused(self, holder: object) -> None:
        is_busy = self._shared.crowd.size or self._shared.lab_job
        if self._hold and self._engine.policy == self._hold.previous_policy and not is_busy:
            self.release(holder)
