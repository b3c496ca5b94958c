"""A recording of a voice, for cloning. Its content gives its format, not its name."""

import io
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from workbench.audio.chunk import Samples
from workbench.errors import WorkbenchError
from workbench.files import reading

SUFFIXES = (".wav", ".mp3", ".m4a", ".flac", ".ogg", ".opus", ".webm")  # the usual ones
MIN_S, MAX_S, MAX_BYTES = 1.0, 60.0, 200_000_000
_SILENT_RMS = 10 ** (-55 / 20)  # of a clip's loudest tenth of a second
# Playlists are left out: they would open other files, or addresses.
_CONTAINERS = "wav,w64,aiff,caf,mp3,aac,mov,flac,ogg,matroska"


@dataclass(frozen=True, slots=True)
class Clip:
    """A recording that a model's `embed` is given to clone. `samples` decodes it."""

    name: str
    data: bytes
    transcript: str = ""

    @classmethod
    def from_file(cls, path: Path, transcript: str = "") -> "Clip":
        with reading(path) as file:
            return cls(path.name, file.read(MAX_BYTES), transcript)

    def samples(self, rate: int) -> Samples:
        """Mono samples. Raises if the clip is unreadable, too short, too long or silent."""
        channels = self._decode(rate)
        if np.abs(offsets := channels.mean(1, keepdims=True)).max() > 0.05:  # a DC offset
            channels -= offsets
        mono, loudest = channels.mean(0), channels[channels.std(1).argmax()]
        if mono.std() < 0.1 * loudest.std():  # channels in opposite phase
            mono = loudest
        if len(mono) < MIN_S * rate:
            raise self._error(f"is too short: {len(mono) / rate:.1f} s")
        tenths = mono[: len(mono) - len(mono) % (rate // 10)].reshape(-1, rate // 10)
        if not tenths.std(1).max() > _SILENT_RMS:
            raise self._error("is silent")
        samples: Samples = mono / max(1, np.abs(mono).max())
        return samples

    def _decode(self, rate: int) -> Samples:
        pieces: list[Samples] = []
        resampler, count = av.AudioResampler("flt", rate=rate), 0
        try:
            with av.open(
                io.BytesIO(self.data),
                "r",
                options={"format_whitelist": _CONTAINERS},
                metadata_errors="ignore",
            ) as file:
                if not file.streams.audio:
                    raise ValueError("it has no sound track")
                for frame in file.decode(audio=0):
                    frame.pts = None  # a browser's recording has uneven times
                    pieces += map(_planes, resampler.resample(frame))
                    if (count := count + frame.samples) > (MAX_S + 0.2) * frame.sample_rate:
                        raise self._error(f"is too long: over {MAX_S:.0f} s")
        except (av.FFmpegError, ValueError, EOFError, OSError) as error:
            if not pieces:  # a file that is only cut short, as by a stopped recorder, is used
                raise WorkbenchError(
                    f"{self.name!r} is not audio that can be read. "
                    "Give WAV, MP3, M4A, FLAC, Ogg or WebM."
                ) from error
        if not pieces:
            raise self._error("is too short: 0 s")
        channels: Samples = np.hstack([*pieces, *map(_planes, resampler.resample(None))])
        channels[~np.isfinite(channels)] = 0
        return channels

    def _error(self, problem: str) -> WorkbenchError:
        return WorkbenchError(
            f"The clip {self.name!r} {problem}. "
            f"Give {MIN_S:.0f} to {MAX_S:.0f} s of one person speaking."
        )


def _planes(frame: av.AudioFrame) -> Samples:
    """The frame as an array of `[channels, samples]`."""
    return np.array(frame.to_ndarray(), np.float32).reshape(frame.samples, -1).T
