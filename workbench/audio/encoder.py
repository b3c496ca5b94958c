"""Encodes audio a chunk at a time, into a file or for a listener who is waiting."""

from typing import BinaryIO, Literal, NamedTuple, cast

import av

from workbench.audio.chunk import Samples, to_pcm16

STREAM_RATE = 24_000  # OpenAI's, whatever the model's
StreamFormat = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]


class _Format(NamedTuple):
    container: str
    codec: str
    media_type: str
    sample_rate: int | None = None  # for a codec that takes few rates
    bit_rate: int | None = None


FORMATS = {
    "wav": _Format("wav", "pcm_s16le", "audio/wav"),
    "flac": _Format("flac", "flac", "audio/flac"),
    "mp3": _Format("mp3", "libmp3lame", "audio/mpeg", bit_rate=96_000),
    "ogg": _Format("ogg", "libopus", "audio/ogg", 48_000, 64_000),
    "opus": _Format("ogg", "libopus", "audio/opus", 48_000, 64_000),
    "m4a": _Format("ipod", "aac", "audio/mp4", bit_rate=96_000),
    "aac": _Format("adts", "aac", "audio/aac", bit_rate=96_000),
    "pcm": _Format("s16le", "pcm_s16le", "audio/pcm"),
}


class Encoder:
    def __init__(
        self,
        file: BinaryIO,
        name: str,
        sample_rate: int,
        encoded_rate: int,
        options: dict[str, str],
    ) -> None:
        form = FORMATS[name]
        self._container = av.open(file, "w", form.container, options)
        stream = self._container.add_stream(
            form.codec, form.sample_rate or encoded_rate, layout="mono"
        )
        self._stream = cast(av.AudioStream, stream)
        if form.bit_rate:
            self._stream.bit_rate = form.bit_rate
        self._sample_rate, self._written = sample_rate, 0

    def add(self, samples: Samples) -> None:
        frame = av.AudioFrame.from_ndarray(to_pcm16(samples)[None], "s16", "mono")
        frame.sample_rate, frame.pts = self._sample_rate, self._written
        self._written += len(samples)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """The last word is in the codec until this."""
        with self._container:
            self._container.mux(self._stream.encode(None))


def for_clients(file: BinaryIO, name: StreamFormat, sample_rate: int) -> Encoder:
    """Where `file` cannot seek, a header says that the length is unknown."""
    # Nothing waits in a buffer, and WAV's header has the 44 bytes that simple players skip.
    options = {"flush_packets": "1", "fflags": "+bitexact"}
    if name == "opus":
        options["page_duration"] = "40000"  # µs, and a second otherwise
    return Encoder(file, name, sample_rate, STREAM_RATE, options)


class StreamEncoder:
    """Each call gives the bytes that are ready, which may be none."""

    def __init__(self, name: StreamFormat, sample_rate: int) -> None:
        self._pipe = _Pipe()
        self._encoder = for_clients(cast(BinaryIO, self._pipe), name, sample_rate)

    def add(self, samples: Samples) -> bytes:
        self._encoder.add(samples)
        return self._pipe.drain()

    def finish(self) -> bytes:
        self._encoder.close()
        return self._pipe.drain()


class _Pipe:
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._parts.append(data)

    def drain(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)
