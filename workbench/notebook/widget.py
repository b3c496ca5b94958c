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
from workbench.lab.trace import Frame
from workbench.notebook.frames import Ticker
from workbench.notebook.playback import Playback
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
        parts = [PurePath(engine.model).name, engine.device, engine.dtype]
        if engine.model in engine.bank.models.dummies:
            parts.append("dummy weights, whose sound is noise")
        super().__init__(_title=" · ".join(parts))
        self._playback: Playback | None = None
        self._turn = threading.Lock()
        if not View._has_sent_plotly:
            self._send_plotly()
        self._ticker = Ticker(engine, self._send_frame, self._note_closed_engine)
        self.on_msg(self._receive)

    def __repr__(self) -> str:
        return f"<View of {self._title}>"

    def play(self, speech: Speech) -> None:
        """Stream it to the browser as it is made, and mark its lane. Returns once it is heard."""
        if not isinstance(speech, Speech):
            raise WorkbenchError(
                f"Cannot play a {type(speech).__name__}. Give what `engine.speak` returns."
            )
        if not self._ticker.is_running:
            raise WorkbenchError(
                "This view or its engine is closed. Call `view` on an open engine."
            )
        if not self._ticker.follows(speech):
            raise WorkbenchError("That speech is another engine's. Play it in that engine's view.")
        with self._turn:
            self._playback = Playback(speech, self.send)
            try:
                with self._ticker.kept_awake():
                    self._playback.run()
            finally:
                self._playback = None

    def close(self) -> None:
        """Take it off the page. The engine goes on."""
        if self.comm is not None and hasattr(self, "_ticker"):  # `__del__` calls this too
            if playback := self._playback:
                playback.stop()
            self._ticker.stop()
        super().close()

    def _send_frame(self, frame: Frame) -> None:
        if playback := self._playback:
            playback.send_text()
        self.send({"type": "frame", **frame})

    def _send_plotly(self) -> None:
        """As a message, since state is saved in the notebook. All views on a page share it."""
        View._has_sent_plotly = True
        self.send({"type": "plotly"}, [_zipped_plotly()])

    def _note_closed_engine(self) -> None:
        self._title += " · closed"  # its last picture stays, to be looked at

    def _receive(self, _view: object, message: dict[str, Any], _buffers: object) -> None:
        if message.get("type") == "hello":
            if message.get("needs_plotly"):
                self._send_plotly()
            self._ticker.wake()
        elif message.get("type") == "stop":
            playback = self._playback
            if playback and playback.serial == message.get("serial"):  # it may come a cell late
                playback.stop()


@cache
def _zipped_plotly() -> bytes:
    return gzip.compress(read_plotly(), compresslevel=3)
