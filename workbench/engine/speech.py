"""The caller's handle on one request."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator, Generator, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.audio.display import SHOWN_S, caption, player
from workbench.audio.files import write_speech
from workbench.engine.cells import claim
from workbench.engine.job import Job, Metrics
from workbench.engine.pump import Pump, Transcript
from workbench.errors import WorkbenchError
from workbench.files import as_path
from workbench.models.contract import Usage
from workbench.scheduler.records import FinishReason

_KEPT_S = 120.0  # audio that has been read is kept up to here, for a later `result` or `save`


class Speech:
    """Iterate for chunks as they come, with `for` or `async for`; or take the audio whole.

    After an abort, iteration just stops. After a failure it gives the audio so far, then raises.
    """

    def __init__(self, owner: object, job: Job, text: str | Pump, is_noise: bool) -> None:
        self._lease = job.lease(owner)
        self._job = job
        self._pump = None if isinstance(text, str) else text
        self.transcript = Transcript(text) if isinstance(text, str) else text.transcript
        self.is_noise = is_noise
        self._ahead: deque[AudioChunk] = deque()  # taken for display, and still unread
        self._kept: list[AudioChunk] = []
        self._read_s = 0.0
        self.id, self.serial = job.id, job.serial
        self.sample_rate, self.language = job.sample_rate, job.language
        job.watch_reader(self)
        claim(job)

    def __repr__(self) -> str:
        return f"<Speech {self.id!r}: {self.finish_reason or 'running'}>"

    def _repr_html_(self) -> str:
        """A player. It waits for the audio that it shows, and reads none of it away."""
        problem = ""
        try:
            self._look_ahead()
        except WorkbenchError as error:
            problem = str(error)
        self._lease.engine = None  # a notebook keeps all that it has shown
        if self._read_s > _KEPT_S:
            return caption(f"It has been read, and audio is kept only up to {_KEPT_S:.0f} s.")
        if self.finish_reason == "aborted":
            problem = "It was aborted."
        audio, first_s = self._join([*self._kept, *self._ahead]), self.metrics.first_audio_s
        is_partial = self.finish_reason is None or bool(self._job.chunks)
        return player(
            audio,
            "" if first_s is None else f"First audio after {first_s * 1000:.0f} ms.",
            "Use save() for all of it." * (audio.duration_s > SHOWN_S),
            *self.notes,
            problem,
            is_partial=is_partial,
        )

    @property
    def finish_reason(self) -> FinishReason | None:
        return self._job.finish_reason

    @property
    def committed_chars(self) -> int:
        """How much of the text has a settled reading."""
        return self._job.status.committed_chars

    @property
    def usage(self) -> Usage | None:
        """For an autoregressive model: the tokens of its text, and its frames so far."""
        return self._job.status.usage

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was skipped or changed in the text so far. They are logged too."""
        return self._job.status.warnings

    @property
    def notes(self) -> tuple[str, ...]:
        """What a listener should be told."""
        return self.warnings + ("It was cut off at its limit.",) * (self.finish_reason == "length")

    @property
    def metrics(self) -> Metrics:
        return self._job.metrics

    def __iter__(self) -> "Speech":
        return self

    def __next__(self) -> AudioChunk:
        claim(self._job)
        while True:
            if not self._ahead:
                self._block()
            ended = self._job.finish_reason is not None
            if chunk := self._take(ended):
                return chunk
            if ended:
                raise StopIteration

    async def __aiter__(self) -> AsyncIterator[AudioChunk]:
        """A cancellation that comes while it waits aborts the request, as Ctrl-C does."""
        while True:
            try:
                if self._has_news():  # a reader who is never kept waiting could not be cancelled
                    await asyncio.sleep(0)
                chunk = await anext(self, None)
            except asyncio.CancelledError:
                self.abort()
                raise
            if chunk is None:
                return
            yield chunk

    async def __anext__(self) -> AudioChunk:
        claim(self._job)
        while True:
            await self._job.changed.wait_async(self._has_news)
            ended = self._job.finish_reason is not None
            if chunk := self._take(ended):
                return chunk
            if ended:
                raise StopAsyncIteration

    def result(self) -> AudioChunk:
        """Wait for the end, and return all of the audio with all of its word times."""
        return self._join(list(self._whole()))

    def __await__(self) -> Generator[object, None, AudioChunk]:
        async def collect() -> AudioChunk:
            chunks = self._already_read() + [chunk async for chunk in self]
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
        write_speech(target, self._whole(), self.sample_rate, beside)
        return target

    def from_start(self) -> Iterator[AudioChunk]:
        """What has been read already, then the rest."""
        return chain(self._already_read(), self)

    def abort(self) -> None:
        self._job.end()

    def runs_on(self, roster: object) -> bool:
        return roster is self._job.roster

    def _has_news(self) -> bool:
        return bool(self._ahead) or self._job_has_news()

    def _job_has_news(self) -> bool:
        return bool(self._job.chunks or self._job.finish_reason)

    def _block(self) -> None:
        if self._pump and not self._job_has_news():
            self._pump.before_blocking()
        self._job.block(self._job_has_news)

    def _look_ahead(self) -> None:
        claim(self._job)
        taken_s = self._read_s + sum(chunk.duration_s for chunk in self._ahead)
        while taken_s <= SHOWN_S:
            self._block()
            ended = self._job.finish_reason is not None
            if chunk := self._read():
                self._ahead.append(chunk)
                taken_s += chunk.duration_s
            elif self._job.error and ended:
                raise self._job.error
            elif ended:
                return

    def _read(self) -> AudioChunk | None:
        chunk = self._job.read()
        return replace(chunk, is_noise=True) if chunk and self.is_noise else chunk

    def _take(self, ended: bool) -> AudioChunk | None:
        if self.finish_reason == "aborted":
            self._ahead.clear()
        chunk = self._ahead.popleft() if self._ahead else self._read()
        if chunk is None:
            if ended and self._job.error:
                raise self._job.error
            return None
        self._read_s += chunk.duration_s
        if self._read_s <= _KEPT_S:
            self._kept.append(chunk)
        else:
            self._kept.clear()
        return chunk

    def _already_read(self) -> list[AudioChunk]:
        if self._read_s > _KEPT_S:
            raise WorkbenchError(
                f"More than {_KEPT_S:.0f} s of this speech has been read, and is not kept. "
                "Collect the chunks as you read them, or call `save` or `result` first."
            )
        return list(self._kept)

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
        return AudioChunk(samples, self.sample_rate, words, self.is_noise)
