"""Sends one speech to a view's player, and its text to the token strip."""

import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from workbench.audio.display import NOISE, simulated_note
from workbench.audio.encoder import to_pcm16
from workbench.clock import clock
from workbench.engine.speech import Speech
from workbench.errors import WorkbenchError

_MAX_LEAD_S = 20.0  # audio sent ahead of its playing time
_MAX_LEAD_CHARS = 4000  # text sent ahead of the engine's reading of it


class WidgetPlayer:
    def __init__(self, speech: Speech, send: Callable[[dict[str, Any], list[bytes]], None]) -> None:
        self._speech, self._send_message = speech, send
        self.serial = speech.serial
        self._stopped = threading.Event()
        self._text_lock = threading.Lock()
        self._offsets = (0, 0)  # of what has been sent, and of what the engine had committed
        self._is_started = False
        self._noise_note = NOISE if speech.is_noise else ""

    def run(self) -> None:
        """Block until the speech has been played or stopped. An interrupt stops it."""
        speech = self._speech
        chunks = speech.from_start()
        note = simulated_note(speech.simulated) if speech.simulated else self._noise_note
        self._send("started", sample_rate=speech.sample_rate, note=note)
        self._is_started, heard_by_s = True, 0.0
        try:
            for chunk in chunks:
                self.send_text()
                words = [asdict(word) for word in chunk.words]
                self._send("audio", to_pcm16(chunk.samples).tobytes(), words=words)
                heard_by_s = max(heard_by_s, clock()) + chunk.duration_s
                if self._stopped.wait(heard_by_s - clock() - _MAX_LEAD_S):
                    break
            self._end()
            self._stopped.wait(heard_by_s - clock())
        except WorkbenchError as error:  # the audio so far is still heard
            self._end(str(error))
            raise
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._stopped.set()
        self._speech.abort()
        self._send("stopped")

    def send_text(self) -> None:
        """Send the text that is new, or newly committed. Any thread may call this."""
        with self._text_lock:
            sent, committed = self._offsets[0], self._speech.committed_chars
            text = self._speech.transcript.between(sent, committed + _MAX_LEAD_CHARS)
            offsets = (sent + len(text), committed)
            if self._is_started and offsets != self._offsets:
                self._offsets = offsets
                whole = text.encode(errors="replace").decode()  # JSON has no lone surrogates
                self._send("text", text=whole, received=offsets[0], committed=committed)

    def _end(self, *notes: str) -> None:
        speech = self._speech
        if speech.finish_reason == "aborted":
            self.stop()
        else:
            self.send_text()
            all_notes = [self._noise_note, *speech.notes, *notes]
            self._send("ended", note=" ".join(filter(None, all_notes)))

    def _send(self, kind: str, *buffers: bytes, **fields: Any) -> None:
        self._send_message({"type": kind, "serial": self.serial, **fields}, [*buffers])
