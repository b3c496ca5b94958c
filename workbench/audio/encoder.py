"""Encodes samples a chunk at a time, into a file or as a stream for a client."""

import io
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import BinaryIO, Literal, NamedTuple, cast

import av
import numpy as np
from numpy.typing import NDArray

from workbench.errors import WorkbenchError

STREAM_RATE = 24_000  # OpenAI's sample rate, which clients get unless they ask for another
LOWEST_RATE, HIGHEST_RATE = 8_000, 48_000  # that a request may ask for
StreamFormat = Literal["mp3", "opus", "aac", "flac", "wav", "pcm", "ulaw", "alaw"]


class _Format(NamedTuple):
    container: str
    codec: str
    media_type: str
    bit_rate: int | None = None
    usual_rate: int | None = None  # which players assume, for a format that has no header


FORMATS = {
    "wav": _Format("wav", "pcm_s16le", "audio/wav"),
    "flac": _Format("flac", "flac", "audio/flac"),
    "mp3": _Format("mp3", "libmp3lame", "audio/mpeg", bit_rate=96_000),
    "ogg": _Format("ogg", "libopus", "audio/ogg", bit_rate=64_000),
    "opus": _Format("ogg", "libopus", "audio/opus", bit_rate=64_000),
    "m4a": _Format("ipod", "aac", "audio/mp4", bit_rate=96_000),
    "aac": _Format("adts", "aac", "audio/aac", bit_rate=96_000),
    "pcm": _Format("s16le", "pcm_s16le", "audio/pcm"),
    "ulaw": _Format("mulaw", "pcm_mulaw", "audio/PCMU", usual_rate=8000),
    "alaw": _Format("alaw", "pcm_alaw", "audio/PCMA", usual_rate=8000),
}


def client_rate(name: StreamFormat, asked: int | None) -> int:
    """The sample rate that a client gets in that format."""
    return asked or FORMATS[name].usual_rate or STREAM_RATE


def check_rate(name: str, rate: int) -> None:
    """Refuse a sample rate that the format's codec cannot take."""
    if (rates := _codec_rates(name)) and rate not in rates:
        choices = ", ".join(str(each) for each in rates if LOWEST_RATE <= each <= HIGHEST_RATE)
        raise WorkbenchError(
            f"The format {name} has no sample rate of {rate}. Give one of {choices}, "
            "or choose wav or flac, which take any."
        ).about("sample_rate")


def _codec_rates(name: str) -> list[int]:
    """Empty for a codec that takes any rate."""
    return sorted(av.Codec(FORMATS[name].codec, "w").audio_rates or ())


def to_pcm16(samples: NDArray[np.float32]) -> NDArray[np.int16]:
    return np.rint(np.clip(samples, -1, 1) * 32767).astype("<i2")


class FileEncoder:
    """Writes one of `FORMATS` to `file`. `options` are for FFmpeg's muxer.

    If the codec cannot take `out_rate`, it gets the next higher rate that it can.
    """

    def __init__(
        self, file: BinaryIO, name: str, in_rate: int, out_rate: int, options: dict[str, str]
    ) -> None:
        form, rates = FORMATS[name], _codec_rates(name) or [out_rate]
        out_rate = next((rate for rate in rates if rate >= out_rate), rates[-1])
        self._container = av.open(file, "w", form.container, options)
        stream = self._container.add_stream(form.codec, out_rate, layout="mono")
        self._stream = cast(av.AudioStream, stream)
        if form.bit_rate:
            self._stream.bit_rate = form.bit_rate
        self._in_rate, self._written = in_rate, 0

    def add(self, samples: NDArray[np.float32]) -> None:
        frame = av.AudioFrame.from_ndarray(to_pcm16(samples)[None], "s16", "mono")
        frame.sample_rate, frame.pts = self._in_rate, self._written
        self._written += len(samples)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Flush the codec, which holds back the end of the audio."""
        with self._container:
            self._container.mux(self._stream.encode(None))


def encode_audio(
    file: BinaryIO,
    suffix: str,
    pieces: Iterable[NDArray[np.float32]],
    rate: int,
    keep_rate: bool = False,
) -> None:
    """Write a whole audio file, in the format that a suffix such as `.mp3` names.

    G.711 is resampled to 8 kHz, unless `keep_rate` is set.
    """
    name, output = suffix.lower()[1:], _DeferredErrorFile(file)
    options = {"rf64": "auto"} if name == "wav" else {}  # plain WAV ends at 4 GB
    out_rate = rate if keep_rate else FORMATS[name].usual_rate or rate
    with closing(FileEncoder(cast(BinaryIO, output), name, rate, out_rate, options)) as encoder:
        for samples in pieces:
            encoder.add(samples)
            output.raise_error()
    output.raise_error()


def encode_to_bytes(samples: NDArray[np.float32], rate: int, suffix: str) -> bytes:
    encode_audio(file := io.BytesIO(), suffix, [samples], rate)
    return file.getvalue()


def client_encoder(
    file: BinaryIO, name: StreamFormat, in_rate: int, out_rate: int | None = None
) -> FileEncoder:
    """An encoder for an HTTP client. If `file` cannot seek, the header gives no length."""
    # Nothing waits in a buffer, and WAV's header has the 44 bytes that simple players skip.
    options = {"flush_packets": "1", "fflags": "+bitexact"}
    if name == "opus":
        options["page_duration"] = "40000"  # in µs. The default is a second
    return FileEncoder(file, name, in_rate, client_rate(name, out_rate), options)


class StreamEncoder:
    """Each call returns the encoded bytes that are ready, which may be none."""

    def __init__(self, name: StreamFormat, in_rate: int, out_rate: int | None = None) -> None:
        self._buffer = _UnseekableBuffer()
        self._encoder = client_encoder(cast(BinaryIO, self._buffer), name, in_rate, out_rate)

    def add(self, samples: NDArray[np.float32]) -> bytes:
        self._encoder.add(samples)
        return self._buffer.drain()

    def finish(self) -> bytes:
        self._encoder.close()
        return self._buffer.drain()


class _UnseekableBuffer:
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._parts.append(data)

    def drain(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


class _DeferredErrorFile:
    """Hides a disk error or an interrupt from PyAV, which would print it and raise another."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.tell = file, file.tell
        self._error: BaseException | None = None

    def write(self, data: bytes) -> None:
        self._attempt(self._file.write, data)

    def seek(self, offset: int, whence: int) -> None:
        self._attempt(self._file.seek, offset, whence)

    def _attempt(self, call: Callable[..., int], *arguments: object) -> None:
        try:
            call(*arguments)
        except (OSError, KeyboardInterrupt) as error:
            self._error = self._error or error

    def raise_error(self) -> None:
        if self._error:
            raise self._error
