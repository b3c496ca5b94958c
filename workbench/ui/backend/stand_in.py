"""A simulated server's speech, made audible: Piper's samples, at the simulated chunks' times."""

import asyncio
import queue
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

import numpy as np

from workbench.audio.chunk import AudioChunk, Samples, WordTime
from workbench.engine.aio import speaking
from workbench.engine.engine import Engine
from workbench.engine.speech import Speech
from workbench.errors import WorkbenchError
from workbench.lab.formatting import duration
from workbench.models.contract import Usage
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.records import FinishReason
from workbench.server.limits import ClientQuota
from workbench.server.socket_text import SocketText
from workbench.text.script_filter import CHOOSE_A_VOICE

VOICE_MODEL = "piper"
_HEAD_START_S = 1.0  # of Piper's audio, before a whole text goes to the simulated server
_MOST_HELD_S = 20.0


class VoiceEngine:
    """The real engine that speaks for simulations. A simulated server starts one when needed."""

    def __init__(self, served: Engine) -> None:
        self._served, self._lock = served, threading.Lock()
        self._own: Engine | None = None

    def get(self) -> Engine:
        """It may download and load Piper, so call it in a thread."""
        if not self._served.simulated:
            return self._served
        with self._lock:
            language_model = self._served.language_model
            self._own = self._own or Engine(
                VOICE_MODEL, device="cpu", language_model=language_model
            )
            return self._own

    def close(self) -> None:
        if self._own:
            self._own.close()


class _HeldAudio:
    """Reads a speech ahead, and gives it out in parts of any size."""

    def __init__(self, speech: Speech) -> None:
        self._rate, self._changed = speech.sample_rate, asyncio.Condition()
        self._samples: Samples = np.empty(0, np.float32)
        self._words: list[WordTime] = []
        self._has_ended = False
        self._error: Exception | None = None
        self.reading = asyncio.create_task(self._read(speech))

    async def _read(self, speech: Speech) -> None:
        try:
            async for chunk in speech:
                async with self._changed:
                    self._samples = np.concatenate([self._samples, chunk.samples])
                    self._words += chunk.words
                    self._changed.notify_all()
                    await self._changed.wait_for(lambda: self._held_s < _MOST_HELD_S)
        except Exception as error:
            self._error = error
        async with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    @property
    def _held_s(self) -> float:
        return len(self._samples) / self._rate

    async def wait_for(self, seconds: float) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: self._held_s > seconds or self._has_ended)

    async def take(self, most_samples: int) -> AudioChunk | None:
        """It waits only while it holds nothing. None means that the speech has ended."""
        await self.wait_for(0)
        async with self._changed:
            if not len(self._samples):
                if self._error:
                    raise self._error
                return None
            part, self._samples = np.split(self._samples, [most_samples])
            words, self._words = tuple(self._words), []
            self._changed.notify_all()
        return AudioChunk(part, self._rate, words)


class StandInSpeech:
    """If Piper's audio is longer than the simulated audio, the rest follows the last chunk."""

    def __init__(self, simulated: Speech, voice: Speech, held: _HeldAudio) -> None:
        self._simulated, self._voice, self._held = simulated, voice, held
        self.serial, self.sample_rate = simulated.serial, voice.sample_rate
        self.heard_text = voice.heard_text
        self._added_s = 0.0  # silence that the listener had only because Piper was late

    @property
    def finish_reason(self) -> FinishReason | None:
        return self._voice.finish_reason

    @property
    def committed_chars(self) -> int:
        return self._simulated.committed_chars

    @property
    def usage(self) -> Usage | None:
        return self._simulated.usage

    @property
    def warnings(self) -> tuple[str, ...]:
        if self._added_s <= SMOOTH_UNDERRUN_S:
            return self._voice.warnings
        late = f"Piper itself added {duration(self._added_s)} to the simulated waits."
        return (*self._voice.warnings, late)

    def report_played(self, played_s: float) -> None:
        self._simulated.report_played(played_s)

    async def __aiter__(self) -> AsyncIterator[AudioChunk]:
        dry_at_s = 0.0
        async for timed in self._simulated:
            wanted = round(timed.duration_s * self.sample_rate)
            while wanted:
                needed_s = max(dry_at_s, time.monotonic())
                if (part := await self._held.take(wanted)) is None:
                    break
                starts_s = max(needed_s, time.monotonic())
                self._added_s += starts_s - needed_s
                dry_at_s, wanted = starts_s + part.duration_s, wanted - len(part.samples)
                yield part
        while part := await self._held.take(self.sample_rate):
            yield part


@asynccontextmanager
async def speaking_for(
    simulated: Engine, real: Engine, quota: ClientQuota, text: Iterable[str], asked: dict[str, Any]
) -> AsyncIterator[StandInSpeech]:
    """Speak on both engines, within the quota. Leaving the block aborts both requests."""
    shared = {name: asked[name] for name in ("speed", "normalize", "pronunciations")}
    voice_name = (asked["voice"] or None) if asked["model"] == VOICE_MODEL else None
    num_chars = len(text) if isinstance(text, str) else 0  # a `SocketText` charges for itself
    quota.check_length(num_chars)
    if isinstance(text, SocketText) and not text.is_open:
        text = text.text
    async with AsyncExitStack() as stack:
        stack.enter_context(quota.streams.holding())
        if asked["model"] != VOICE_MODEL:
            stack.enter_context(_without_a_choice_of_voice())
        copy = text
        if not isinstance(text, str):
            pieces: queue.SimpleQueue[str | None] = queue.SimpleQueue()
            stack.callback(pieces.put, None)
            text, copy = _copied_to(pieces, text), iter(pieces.get, None)
        with quota.charging(num_chars):
            voice = await stack.enter_async_context(
                speaking(real, text, model=VOICE_MODEL, voice=voice_name, **shared)
            )
        held = _HeldAudio(voice)
        stack.callback(held.reading.cancel)
        if isinstance(text, str):
            await held.wait_for(_HEAD_START_S)
        timed = speaking(simulated, copy, model=asked["model"], voice=voice_name, **shared)
        yield StandInSpeech(await stack.enter_async_context(timed), voice, held)


@contextmanager
def _without_a_choice_of_voice() -> Iterator[None]:
    try:
        yield
    except WorkbenchError as error:
        if not str(error).endswith(CHOOSE_A_VOICE):
            raise
        raise WorkbenchError(
            "In a simulation you hear Piper's English voice, which cannot read this script, "
            "even if the simulated model can. Give a text in English."
        ) from None


def _copied_to(copy: queue.SimpleQueue[str | None], text: Iterable[str]) -> Iterator[str]:
    try:
        for piece in text:
            copy.put(piece)
            yield piece
    finally:
        copy.put(None)
