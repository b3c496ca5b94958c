"""The caller's handle on one request."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncIterator, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.audio.display import SHOWN_S, caption, player, simulated_note
from workbench.audio.files import write_speech
from workbench.engine.arguments import check_played
from workbench.engine.chunk_log import KEPT_S, ChunkLog, Cursor
from workbench.engine.heard import HeardText
from workbench.engine.request import Request, SpeechMetrics
from workbench.engine.scope import add_to_scope
from workbench.engine.text_input import TextInput, Transcript
from workbench.errors import WorkbenchError
from workbench.files import as_path
from workbench.models.contract import Usage
from workbench.scheduler.records import FinishReason
from workbench.scheduler.work import CHARS_PER_S


class Speech:
    """Iterate for chunks as they come, with `for` or `async for`; or take the audio whole.

    Each reader gets all of the audio. After an abort, iteration just stops. After a failure it
    gives the audio so far, then raises.
    """

    def __init__(
        self,
        owner: object,
        request: Request,
        text: str | TextInput,
        is_noise: bool,
        simulated: str = "",
        speed: float = 1.0,
        keep_rate: bool = False,
    ) -> None:
        self._engine_ref = request.attach_reader(self, owner)
        self._request = request
        self._text_input = None if isinstance(text, str) else text
        self.transcript = Transcript(text) if isinstance(text, str) else text.transcript
        self.is_noise = is_noise
        self.simulated = simulated  # the device's label, if this is silence with predicted times
        heard = HeardText(self.transcript, CHARS_PER_S * speed if request.times_words_late else 0)
        self.heard_text = heard  # it can be kept without the audio
        self._log = ChunkLog(request, heard, is_noise, simulated)
        self._lock = threading.RLock()
        self._cursor: Cursor | None = None
        self._looping: weakref.ref[_ChunkIterator] | None = None  # the loop that has that cursor
        self.id, self.serial = request.id, request.serial
        self.sample_rate, self.language = request.sample_rate, request.language
        self._keep_rate = keep_rate  # its sample rate was asked for, so `save` keeps it

    def __repr__(self) -> str:
        return f"<Speech {self.id!r}: {self.finish_reason or 'running'}>"

    def _repr_html_(self) -> str:
        """A player. It waits for the audio that it shows, and other readers still get all of it."""
        try:
            cursor = self._log.new_cursor()
        except WorkbenchError:
            return caption(f"It has been read, and audio is kept only up to {KEPT_S:.0f} s.")
        problem = ""
        try:
            while cursor.at_s <= SHOWN_S:
                self._next(cursor)
        except StopIteration:
            problem = "It was aborted." if self.finish_reason == "aborted" else ""
        except WorkbenchError as error:
            problem = str(error)
        self._engine_ref.engine = None  # a notebook keeps all that it has shown
        audio, first_s = self._join(self._log.kept()), self.metrics.first_audio_s
        is_partial = self.finish_reason is None or bool(self._request.chunks)
        return player(
            audio.samples,
            audio.sample_rate,
            "" if first_s is None else f"First audio after {first_s * 1000:.0f} ms.",
            "Use save() for all of it." if audio.duration_s > SHOWN_S else "",
            *self.notes,
            problem,
            is_noise=audio.is_noise,
            is_partial=is_partial,
        )

    @property
    def finish_reason(self) -> FinishReason | None:
        return self._request.finish_reason

    @property
    def committed_chars(self) -> int:
        """How much of the text has a settled reading."""
        return self._request.status.committed_chars

    @property
    def usage(self) -> Usage | None:
        """For an autoregressive model: the tokens of its text, and its frames so far."""
        return self._request.status.usage

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was skipped or changed in the text so far. They are logged too."""
        return self._request.status.warnings

    @property
    def notes(self) -> tuple[str, ...]:
        """What a listener should be told."""
        notes = list(self.warnings)
        if self.finish_reason == "length":
            notes.append("It was cut off at its limit.")
        if self.simulated:
            notes.append(simulated_note(self.simulated))
        return tuple(notes)

    @property
    def metrics(self) -> SpeechMetrics:
        return self._request.metrics

    def __iter__(self) -> Iterator[AudioChunk]:
        return self._start_loop()

    def __aiter__(self) -> AsyncIterator[AudioChunk]:
        return self._start_loop()

    def __next__(self) -> AudioChunk:
        return self._next(self._shared_cursor())

    async def __anext__(self) -> AudioChunk:
        return await self._next_async(self._shared_cursor())

    def result(self) -> AudioChunk:
        """Wait for the end, and return all of the audio with all of its word times."""
        return self._join(list(self._whole()))

    def __await__(self) -> Generator[object, None, AudioChunk]:
        async def collect() -> AudioChunk:
            chunks = [chunk async for chunk in _ChunkIterator(self, self._log.new_cursor())]
            self._check_whole()
            return self._join(chunks)

        return collect().__await__()

    def save(
        self, path: str | os.PathLike[str], *, subtitles: str | os.PathLike[str] | None = None
    ) -> Path:
        """Write all of the audio as it comes, in the format that the name's ending gives.

        `subtitles` names a .srt or .vtt file to write with it. So may `path`, for subtitles alone.
        """
        target = as_path(path, "The path")
        beside = None if subtitles is None else as_path(subtitles, "subtitles")
        write_speech(target, self._whole(), self.sample_rate, beside, self._keep_rate)
        return target

    def from_start(self) -> Iterator[AudioChunk]:
        """A new reader, which gets all of the audio whatever others have read."""
        return _ChunkIterator(self, self._log.new_cursor())

    def report_played(self, played_s: float) -> None:
        """Give the player's true position, which the scheduler otherwise assumes."""
        self._request.report_played(check_played(played_s))

    def heard(self, played_s: float) -> str:
        """The text as it was typed, up to the last word of which half has been played."""
        return self.heard_text.at(check_played(played_s))

    def abort(self, played_s: float | None = None) -> str | None:
        """End it. With `played_s`, return the text that was `heard`, even if it had finished."""
        self._request.end()
        return None if played_s is None else self.heard(played_s)

    def runs_on(self, table: object) -> bool:
        return table is self._request.table

    def _shared_cursor(self) -> Cursor:
        """The place of `next(speech)`, and of loops that follow one another."""
        with self._lock:
            self._cursor = self._cursor or self._log.new_cursor()
            return self._cursor

    def _start_loop(self) -> "_ChunkIterator":
        """A loop continues after `next` or a `break`. If another is running, it starts afresh."""
        with self._lock:
            if self._looping and self._looping():
                return _ChunkIterator(self, self._log.new_cursor())
            self._looping = weakref.ref(reader := _ChunkIterator(self, self._shared_cursor()))
            return reader

    def _end_full_pass(self, cursor: Cursor) -> None:
        """A loop has read everything, so a later loop is a new reader."""
        with self._lock:
            if self._cursor is cursor:
                self._cursor = self._looping = None

    def _next(self, cursor: Cursor) -> AudioChunk:
        add_to_scope(self._request)
        has_output = partial(self._log.has_output, cursor)
        while True:
            if self._text_input and not has_output():
                self._text_input.before_blocking()
            self._request.wait(has_output)
            ended = self.finish_reason is not None
            if chunk := self._take(cursor, ended):
                return chunk
            if ended:
                raise StopIteration

    async def _next_async(self, cursor: Cursor) -> AudioChunk:
        add_to_scope(self._request)
        while True:
            await self._request.output_ready.wait_async(partial(self._log.has_output, cursor))
            ended = self.finish_reason is not None
            if chunk := self._take(cursor, ended):
                return chunk
            if ended:
                raise StopAsyncIteration

    def _take(self, cursor: Cursor, ended: bool) -> AudioChunk | None:
        chunk = None if self.finish_reason == "aborted" else self._log.read(cursor)
        if chunk is None and ended and self._request.error:
            raise self._request.error
        return chunk

    def _whole(self) -> Iterator[AudioChunk]:
        yield from self.from_start()
        self._check_whole()

    def _check_whole(self) -> None:
        if self.finish_reason == "aborted":
            raise WorkbenchError(
                f"The request {self.id!r} was aborted, so its audio is not whole. Speak it again."
            )

    def _join(self, chunks: list[AudioChunk]) -> AudioChunk:
        samples = np.concatenate([np.empty(0, np.float32), *(chunk.samples for chunk in chunks)])
        words = tuple(word for chunk in chunks for word in chunk.words)
        return AudioChunk(samples, self.sample_rate, words, self.is_noise, self.simulated)


class _ChunkIterator:
    """One loop over a speech. Unlike an async generator, it is gone as soon as the loop is left."""

    def __init__(self, speech: Speech, cursor: Cursor) -> None:
        self._speech, self._cursor = speech, cursor
        self._is_full_pass = cursor.index == 0

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> AudioChunk:
        try:
            return self._speech._next(self._cursor)
        except StopIteration:
            self._end()
            raise

    async def __anext__(self) -> AudioChunk:
        """A cancellation that comes while it waits aborts the request, as Ctrl-C does."""
        try:
            if self._speech._log.has_output(self._cursor):
                await asyncio.sleep(0)  # a reader who is never kept waiting could not be cancelled
            return await self._speech._next_async(self._cursor)
        except asyncio.CancelledError:
            self._speech.abort()
            raise
        except StopAsyncIteration:
            self._end()
            raise

    def _end(self) -> None:
        if self._is_full_pass:
            self._speech._end_full_pass(self._cursor)
