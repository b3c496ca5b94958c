"""Makes a view's frames on a thread, which sleeps while there is nothing to see."""

import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from workbench.clock import clock
from workbench.engine.engine import Engine
from workbench.engine.speech import Speech
from workbench.lab.frame_types import FRAME_S, Frame
from workbench.lab.frames import FrameMaker

_LINGER_S = 0.5
_LONGEST_STEP_S = 10.0  # a request with no record for this long is waiting for its caller
_LONGEST_TAIL_S = 20.0  # the longest that frames follow playback after the last record


class FrameSender:
    """It holds only a weak reference to its engine, and stops when the engine does."""

    def __init__(
        self,
        engine: Engine,
        on_frame: Callable[[dict[str, object]], None],
        on_closed: Callable[[], None],
    ) -> None:
        self._engine = weakref.ref(engine)
        self._make_frame = FrameMaker(weakref.proxy(engine))
        self._on_frame, self._on_closed = on_frame, on_closed
        # A finalizer may call `SimpleQueue.put`. `Event.set` could deadlock there.
        self._wakeups: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._is_stopped = self._is_kept_awake = False
        self._last_record_s = 0.0
        self._dry_at_s: dict[int, float] = {}
        self._hooks = ExitStack()
        self._hooks.enter_context(engine.listening(self._wakeups.put, on_close=self.wake))
        self._hooks.callback(weakref.finalize(engine, self.wake).detach)
        self._thread = threading.Thread(target=self._run, name="workbench-view", daemon=True)
        self.wake()
        self._thread.start()

    @property
    def is_running(self) -> bool:
        engine = self._engine()
        return not self._is_stopped and engine is not None and engine.is_running

    def follows(self, speech: Speech) -> bool:
        engine = self._engine()
        return engine is not None and engine.has_made(speech)

    def wake(self) -> None:
        self._wakeups.put(None)

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()
        if self._thread is not threading.current_thread():
            self._thread.join()

    @contextmanager
    def kept_awake(self) -> Iterator[None]:
        self._is_kept_awake = True
        self.wake()
        try:
            yield
        finally:
            self._is_kept_awake = False
            self.wake()

    def _run(self) -> None:
        with self._hooks:
            while self.is_running:
                self._wakeups.get()
                self._last_record_s = clock()
                while self._tick():
                    time.sleep(FRAME_S - clock() % FRAME_S)
        if not self._is_stopped:
            self._on_closed()

    def _tick(self) -> bool:
        """Send a frame, and say whether another should follow."""
        while not self._wakeups.empty():
            self._wakeups.get()
            self._last_record_s = clock()
        if self._is_stopped or (engine := self._engine()) is None:
            return False
        frame = self._make_frame()
        self._on_frame({**frame, "policy_error": engine.policy_error})
        self._track_playback(frame)
        quiet_s = clock() - self._last_record_s  # a simulated engine's own clock may stand still
        return engine.is_running and (
            self._is_kept_awake
            or quiet_s < (_LONGEST_STEP_S if frame["active"] else _LINGER_S)
            or (bool(self._dry_at_s) and quiet_s < _LONGEST_TAIL_S)
        )

    def _track_playback(self, frame: Frame) -> None:
        for event in frame["events"]:
            if event["kind"] == "step":
                self._dry_at_s |= {row[0]: row[4] for row in event["rows"] if row[2]}
            elif event["kind"] == "departure" and event["reason"] == "aborted":
                self._dry_at_s.pop(event["serial"], None)
        past_s = frame["now_s"] - _LINGER_S
        self._dry_at_s = {key: at_s for key, at_s in self._dry_at_s.items() if at_s > past_s}
