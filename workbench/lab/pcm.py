"""Decodes a server's bytes as they come: raw 16-bit PCM, or a WAV file of unknown length."""

import struct
from collections.abc import Iterator

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.errors import WorkbenchError

_MAX_HEADER_BYTES = 1 << 16
_COMPRESSED = (b"ID3\x03", b"ID3\x04", b"OggS", b"fLaC")
_MPEG = tuple(bytes([0xFF, second]) for second in b"\xfb\xfa\xf3\xf2\xf1\xf9")
_ENCODINGS = {(1, 16): ("<i2", 2.0**15), (1, 32): ("<i4", 2.0**31), (3, 32): ("<f4", 1.0)}
_EXTENSIBLE = 0xFFFE
_OPEN_ENDED_BYTES = 1 << 29  # hours of audio. Servers that stream give a size above this, or 0
RATES = range(1000, 384_001)


class PcmReader:
    def __init__(self, sample_rate: int, is_declared: bool = True) -> None:
        """Unless the reply `is_declared` to be PCM, bytes that start like MPEG are refused."""
        self._rate, self._channels, (self._dtype, self._scale) = sample_rate, 1, _ENCODINGS[1, 16]
        self._refused = _COMPRESSED + (() if is_declared else _MPEG)
        self._pending, self._has_begun = b"", False
        self._left_bytes: int | None = None

    def read(self, data: bytes) -> Iterator[AudioChunk]:
        """Yield the whole samples so far. A header yields nothing, so it is not first audio."""
        self._pending += data
        while self._begin():
            frame_bytes = self._channels * np.dtype(self._dtype).itemsize
            audio = self._pending[: self._left_bytes]
            size = len(audio) - len(audio) % frame_bytes
            if not size:
                return
            self._pending = self._pending[size:]
            if self._left_bytes is not None:
                self._left_bytes -= size
            frames = np.frombuffer(audio[:size], self._dtype).reshape(-1, self._channels)
            samples = np.nan_to_num(frames.mean(1, np.float32) / np.float32(self._scale))
            yield AudioChunk(samples, self._rate)

    def finish(self) -> None:
        if self._left_bytes:
            raise WorkbenchError("The WAV file ended before the length that it gave.")

    def _begin(self) -> bool:
        if self._left_bytes == 0:  # some servers send a WAV file for each sentence
            at = self._pending.find(b"RIFF")
            self._pending = self._pending[at if at >= 0 else -3 :]
            return at >= 0 and self._skip_header()
        if not self._has_begun:
            head = self._pending
            if head.startswith(self._refused):
                raise not_pcm("compressed audio")
            self._has_begun = len(head) >= 4 and (head[:4] != b"RIFF" or self._skip_header())
        return self._has_begun

    def _skip_header(self) -> bool:
        head, at = self._pending, 12
        while at + 8 <= len(head):
            name, size = struct.unpack_from("<4sI", head, at)
            at += 8
            if name == b"data":
                self._pending = head[at:]
                self._left_bytes = size if 0 < size < _OPEN_ENDED_BYTES else None
                return True
            if at + size > _MAX_HEADER_BYTES:
                raise not_pcm("a damaged WAV file")
            if name == b"fmt " and at + size <= len(head):
                self._take_format(head[at : at + size].ljust(26, b"\0"))
            at += size + size % 2
        return False

    def _take_format(self, fields: bytes) -> None:
        tag, self._channels, self._rate, bits, inner = struct.unpack_from("<HHI6xH8xH", fields)
        encoding = _ENCODINGS.get((inner if tag == _EXTENSIBLE else tag, bits))
        if not (encoding and self._channels and self._rate in RATES):
            raise not_pcm(f"a WAV file of {bits} bits in encoding {tag} at {self._rate} Hz")
        self._dtype, self._scale = encoding


def not_pcm(what: str) -> WorkbenchError:
    return WorkbenchError(
        f"The server sent {what}, where the lab takes PCM or WAV of 16 or 32 bits. "
        """Check the address, or try the extra body {"response_format": "wav"}."""
    )
