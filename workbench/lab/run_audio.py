"""A run's audio. It is kept as FLAC, which is small and exact."""

import io

import av
import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.audio.encoder import encode_to_bytes
from workbench.errors import WorkbenchError
from workbench.lab.request_result import RequestResult

MAX_KEPT_S = 120.0
_MAX_HEARD_S = 300.0


def to_flac(audio: AudioChunk) -> bytes:
    return encode_to_bytes(audio.samples, audio.sample_rate, ".flac")


def from_flac(data: bytes, sample_rate: int | None = None) -> AudioChunk:
    pieces, seconds = [np.empty(0, np.float32)], 0.0
    try:
        with av.open(io.BytesIO(data), "r", "flac") as file:
            rate = sample_rate or file.streams.audio[0].rate
            resampler = av.AudioResampler("flt", "mono", rate)
            for frame in file.decode(audio=0):
                pieces += [each.to_ndarray()[0] for each in resampler.resample(frame)]
                if (seconds := seconds + frame.samples / frame.sample_rate) > MAX_KEPT_S:
                    break
            pieces += [each.to_ndarray()[0] for each in resampler.resample(None)]
    except (av.FFmpegError, ValueError, EOFError, OSError):
        seconds = 0.0
    if not seconds:
        raise WorkbenchError("The run's audio is damaged. Record it again.")
    return AudioChunk(np.concatenate(pieces), rate)


def as_heard(request: RequestResult, audio: AudioChunk) -> AudioChunk:
    """The audio from the planned arrival on, with silence wherever the player had to wait."""
    rate, pieces, played_s = audio.sample_rate, [np.zeros(1, np.float32)], 0.0
    until_s = request.planned_s + _MAX_HEARD_S
    for name, start_s, end_s in request.spans():
        seconds = max(0.0, min(end_s, until_s) - max(start_s, request.planned_s))
        if name == "playback":
            first, played_s = round(played_s * rate), played_s + seconds
            pieces.append(audio.samples[first : round(played_s * rate)])
        elif played_s < audio.duration_s:
            pieces.append(np.zeros(round(seconds * rate), np.float32))
    return AudioChunk(np.concatenate(pieces), rate)
