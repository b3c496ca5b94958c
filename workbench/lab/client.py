"""Sends one request to a target, and records when each chunk arrives."""

import asyncio
import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from workbench.audio.chunk import AudioChunk, Samples
from workbench.clock import Clock
from workbench.errors import WorkbenchError
from workbench.lab.load import RequestSpec
from workbench.lab.request_result import RequestResult
from workbench.lab.run_audio import MAX_KEPT_S
from workbench.lab.targets import AudioResponse, Target

_MAX_AUDIO_S = 3600.0  # no prompt is this long, so a server that gets here will never stop
_AUDIBLE_RMS, _WINDOW_S = 10 ** (-45 / 20), 0.01


@dataclass
class _ChunkRecorder:
    clock: Clock
    origin_s: float
    kept: list[AudioChunk] | None
    times: list[tuple[float, float]] = field(default_factory=list)
    audio_s: float = 0.0
    silence_s: float | None = None  # None until something is audible
    _passed: int = 0  # samples before the tail
    _tail: Samples = field(default_factory=lambda: np.empty(0, np.float32))

    def add(self, chunk: AudioChunk) -> None:
        self.times.append((self.clock() - self.origin_s, chunk.duration_s))
        if self.silence_s is None:
            self._find_first_sound(chunk)
        if self.kept is not None and self.audio_s < MAX_KEPT_S:
            self.kept.append(chunk)
        self.audio_s += chunk.duration_s
        if self.audio_s > _MAX_AUDIO_S:
            raise WorkbenchError("Over an hour of audio came, and it had not ended.")

    def _find_first_sound(self, chunk: AudioChunk) -> None:
        """Keeps the last whole window for the next call, since the sound may start in it."""
        samples, rate = np.concatenate([self._tail, chunk.samples]), chunk.sample_rate
        if (found_s := opening_silence_s(AudioChunk(samples, rate))) is not None:
            self.silence_s = self._passed / rate + found_s
        size = round(_WINDOW_S * rate)
        done = max(0, len(samples) // size - 1) * size
        self._passed, self._tail = self._passed + done, samples[done:].copy()


async def send_request(
    target: Target,
    spec: RequestSpec,
    planned_s: float,
    origin_s: float = 0.0,
    kept: list[AudioChunk] | None = None,
) -> RequestResult:
    """A failure is in the result, and is not raised. The audio's start is appended to `kept`."""
    recorder, error = _ChunkRecorder(target.clock, origin_s, kept), ""
    reply: AudioResponse | None = None
    now_s, leaves_s = asyncio.get_running_loop().time, math.inf
    text_s = spec.tokens()[-1][0]
    written_s = now_s() + text_s
    try:
        async with (
            asyncio.timeout_at(written_s + spec.timeout_s) as timeout,
            target.open(spec, planned_s) as reply,
        ):
            recorder.silence_s = 0.0 if target.is_silent else None
            async for chunk in reply.chunks:
                if not recorder.times and spec.hangs_up_s is not None:
                    leaves_s = now_s() + spec.hangs_up_s
                recorder.add(chunk)
                if not timeout.expired():
                    timeout.reschedule(min(leaves_s, max(now_s(), written_s) + spec.timeout_s))
        if not recorder.times:
            error = "The reply had no audio."
    except TimeoutError:
        if timeout.when() != leaves_s:
            error = f"No audio came for {spec.timeout_s:g} s. Raise the timeout to wait longer."
    except WorkbenchError as failure:
        error = str(failure)
    if recorder.silence_s is None and not (error or spec.hangs_up_s is not None or target.is_noise):
        error = "The audio was silent."
    ending: Literal["finished", "hung up"] = "finished" if spec.hangs_up_s is None else "hung up"
    return RequestResult(
        text=spec.text,
        voice=spec.voice,
        language=reply.language if reply else None,
        serial=reply.serial if reply else None,
        planned_s=planned_s - origin_s,
        ended_s=target.clock() - origin_s,
        left_s=None if error or spec.hangs_up_s is None else recorder.times[0][0] + spec.hangs_up_s,
        outcome="failed" if error else ending,
        error=error,
        chunks=recorder.times,
        silence_s=recorder.silence_s,
        id=reply.id if reply else "",
        model=target.model_for(spec),
        priority=spec.priority,
        tags=dict(spec.tags),
        text_s=text_s,
        realtime=spec.realtime,
    )


def opening_silence_s(audio: AudioChunk) -> float | None:
    """The time until two 10 ms windows in a row are above -45 dBFS, or None if none are."""
    size = round(_WINDOW_S * audio.sample_rate)
    windows = audio.samples[: len(audio.samples) // size * size].reshape(-1, size)
    is_loud = np.einsum("ij,ij->i", windows, windows) > size * _AUDIBLE_RMS**2
    starts = np.flatnonzero(is_loud[:-1] & is_loud[1:])
    return float(starts[0] * size / audio.sample_rate) if len(starts) else None
