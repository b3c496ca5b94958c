"""The live view in a notebook: the page's graphs and player, fed through the kernel's comm."""

import gzip
import threading
from functools import cache
from pathlib import PurePath
from typing import Any, ClassVar

import anywidget
import traitlets

from workbench.engine.engine import Engine
from workbench.engine.speech import Speech
from workbench.errors import WorkbenchError
from workbench.lab.assets import read_module, read_plotly, read_styles
from workbench.notebook.frames import FrameSender
from workbench.notebook.player import WidgetPlayer
from workbench.notebook.questions import ViewQuestions
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S


class View(anywidget.AnyWidget):
    """What `engine.view()` gives. It does not keep its engine alive.

    A kernel that is running a cell may read no message, so nothing here waits for the browser.
    """

    _esm = read_module("widget.js")
    _styles = traitlets.Unicode(read_styles("theme", "page", "speaker", "live-view", "widget")).tag(
        sync=True
    )
    _smooth_underrun_s = traitlets.Float(SMOOTH_UNDERRUN_S).tag(sync=True)
    _title = traitlets.Unicode().tag(sync=True)
    _has_sent_plotly: ClassVar[bool] = False

    def __init__(self, engine: Engine) -> None:
        device = f"simulated ({engine.simulated.label})" if engine.simulated else engine.device
        parts = [PurePath(engine.model).name, device, engine.dtype]
        if engine.model in engine.bank.models.dummies:
            parts.append("dummy weights, whose sound is noise")
        super().__init__(_title=" · ".join(parts))
        self._player: WidgetPlayer | None = None
        self._play_lock = threading.Lock()
        if not View._has_sent_plotly:
            self._send_plotly()
        self._questions = ViewQuestions(engine, self.send)
        self._frames = FrameSender(engine, self._send_frame, self._show_closed)
        self.on_msg(self._receive)

    def __repr__(self) -> str:
        return f"<View of {self._title}>"

    def play(self, speech: Speech) -> None:
        """Stream `speech` to the browser, and mark its lane. Returns once it has been played."""
        if not isinstance(speech, Speech):
            raise WorkbenchError(
                f"Cannot play a {type(speech).__name__}. Give what `engine.speak` returns."
            )
        if not self._frames.is_running:
            raise WorkbenchError(
                "This view or its engine is closed. Call `view` on an open engine."
            )
        if not self._frames.follows(speech):
            raise WorkbenchError(
                "That speech is from another engine. Play it in that engine's view."
            )
        with self._play_lock:
            self._player = WidgetPlayer(speech, self.send)
            try:
                with self._frames.kept_awake():
                    self._player.run()
            finally:
                self._player = None

    def close(self) -> None:
        """Remove the view from the notebook. The engine keeps running."""
        if self.comm is not None and hasattr(self, "_frames"):  # `__del__` calls this too
            if player := self._player:
                player.stop()
            self._questions.close()
            self._frames.stop()
        super().close()

    def _send_frame(self, frame: dict[str, object]) -> None:
        if player := self._player:
            player.send_text()
        self.send({"type": "frame", **frame})

    def _send_plotly(self) -> None:
        """Send it as a message, since widget state is saved in the notebook. All views share it."""
        View._has_sent_plotly = True
        self.send({"type": "plotly"}, [_zipped_plotly()])

    def _show_closed(self) -> None:
        self._title += " · closed"  # the last picture stays

    def _receive(self, _view: object, message: dict[str, Any], _buffers: object) -> None:
        if message.get("type") == "hello":
            if message.get("needs_plotly"):
                self._send_plotly()
            self._frames.wake()
        elif message.get("type") in ("explain", "what if"):
            self._questions.start(message["type"], message["number"], message["serial"])
        elif message.get("type") == "question cancel":
            self._questions.cancel(message["number"])
        elif message.get("type") == "stop":
            player = self._player
            if player and player.serial == message.get("serial"):  # it may be for an earlier one
                player.stop()


@cache
def _zipped_plotly() -> bytes:
    return gzip.compress(read_plotly(), compresslevel=3)
