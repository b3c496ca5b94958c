"""What the client of an Omni socket is playing. It is kept after synthesis has finished."""

import asyncio

from workbench.engine.heard import HeardText
from workbench.errors import WorkbenchError

REQUESTS_KEPT = 64


class ClientPlayback:
    """The word times of the latest requests whose audio has started. It holds no audio."""

    def __init__(self) -> None:
        self._heard: dict[str, HeardText] = {}  # by request id, the oldest first
        self.ends_at_s = 0.0  # on the event loop's clock, if the client plays without a stop

    def add_request(self, request_id: str, heard: HeardText) -> None:
        self._heard[request_id] = heard
        if len(self._heard) > REQUESTS_KEPT:
            del self._heard[next(iter(self._heard))]

    def add_audio(self, audio_s: float) -> None:
        self.ends_at_s = max(self.ends_at_s, asyncio.get_running_loop().time()) + audio_s

    def stop(self) -> None:
        self.ends_at_s = 0.0

    def find(self, request_id: str | None) -> str | None:
        """The request that a message means: by default the latest, or None if there is none."""
        if request_id is None:
            return next(reversed(self._heard), None)
        if request_id not in self._heard:
            raise WorkbenchError(
                f"Bad request_id: give that of one of this socket's latest {REQUESTS_KEPT} "
                "audio.start messages."
            ).about("request_id")
        return request_id

    def heard(self, request_id: str | None, played_s: float) -> dict[str, object]:
        """The fields that `input.cancelled` has for a position."""
        found = self.find(request_id)
        return {"request_id": found, "heard": self._heard[found].at(played_s) if found else ""}
