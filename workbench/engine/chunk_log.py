"""A request's audio, kept so that each of several readers gets all of it."""

import threading
import weakref
from dataclasses import dataclass, replace

from workbench.audio.chunk import AudioChunk
from workbench.engine.heard import HeardText
from workbench.engine.request import Request
from workbench.errors import WorkbenchError

KEPT_S = 120.0  # until this much has been read, all is kept for readers who have not started
MAX_LAG_S = 600.0  # from then on, audio is kept for readers at most this far behind the first


@dataclass(eq=False)
class Cursor:
    """One reader's place."""

    index: int = 0
    at_s: float = 0.0


class ChunkLog:
    """The reader who is furthest ahead takes chunks from the request. Others find them here."""

    def __init__(self, request: Request, heard: HeardText, is_noise: bool, simulated: str) -> None:
        self._heard = heard
        self._request, self._is_noise, self._simulated = request, is_noise, simulated
        self._lock = threading.Lock()
        self._chunks: dict[int, AudioChunk] = {}
        self._cursors: weakref.WeakSet[Cursor] = weakref.WeakSet()
        self._first_index = 0
        self._end = Cursor()
        self._is_long = False  # a chunk that starts after `KEPT_S` has been read

    def new_cursor(self) -> Cursor:
        with self._lock:
            if self._first_index:
                raise WorkbenchError(
                    f"More than {KEPT_S:.0f} s of this speech has been read, so its start is not "
                    "kept. Collect the chunks as you read them, or start every reader at once."
                )
            self._cursors.add(cursor := Cursor())
            return cursor

    def kept(self) -> list[AudioChunk]:
        with self._lock:
            return list(self._chunks.values())

    def has_output(self, cursor: Cursor) -> bool:
        """It looks where a chunk can be, in the order that it moves, so that none is missed."""
        request = self._request
        return bool(
            request.chunks
            or request.finish_reason
            or self._lock.locked()
            or cursor.index < self._end.index
        )

    def read(self, cursor: Cursor) -> AudioChunk | None:
        """The reader's next chunk, if it is ready."""
        with self._lock:
            if cursor.index < self._first_index:
                raise WorkbenchError(
                    f"This reader is more than {MAX_LAG_S:.0f} s of audio behind another, so its "
                    "audio is not kept. Save the speech first and play the file, or speak it twice."
                )
            if cursor.index == self._end.index:
                if (chunk := self._request.read()) is None:
                    return None
                self._chunks[cursor.index] = replace(
                    chunk, is_noise=self._is_noise, simulated=self._simulated
                )
                self._heard.add(chunk)
                self._is_long = self._end.at_s > KEPT_S
                _advance(self._end, chunk)
            chunk = self._chunks[cursor.index]
            _advance(cursor, chunk)
            if self._is_long:
                self._drop_unwanted()
            return chunk

    def _drop_unwanted(self) -> None:
        end = self._end
        wanted = min(c.index for c in (end, *self._cursors) if end.at_s - c.at_s <= MAX_LAG_S)
        while self._first_index < wanted:
            del self._chunks[self._first_index]
            self._first_index += 1


def _advance(cursor: Cursor, chunk: AudioChunk) -> None:
    cursor.index += 1
    cursor.at_s += chunk.duration_s
