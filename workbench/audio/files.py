"""Writes audio and subtitle files, a chunk at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO, cast

from workbench.audio.chunk import AudioChunk
from workbench.audio.encoder import FORMATS, Encoder
from workbench.audio.subtitles import SUBTITLE_FORMATS, Subtitles
from workbench.files import check_path, replacing

AUDIO_SUFFIXES = tuple(f".{name}" for name in FORMATS if name != "pcm")


def check_paths(path: Path, subtitles: Path | None = None) -> None:
    """Refuse what `write_speech` could not write, before any work is spent on it."""
    check_path(path, "an audio", [*AUDIO_SUFFIXES, *(() if subtitles else SUBTITLE_FORMATS)])
    if subtitles:
        check_path(subtitles, "a subtitle", SUBTITLE_FORMATS)


def write_speech(
    path: Path, chunks: Iterable[AudioChunk], sample_rate: int, subtitles: Path | None = None
) -> None:
    """Encode by each path's ending. An existing file stays until the new one is whole."""
    check_paths(path, subtitles)
    if path.suffix.lower() in SUBTITLE_FORMATS:
        subtitles = path
    with ExitStack() as stack:
        if subtitles:
            chunks = _subtitled(chunks, stack.enter_context(replacing(subtitles)), subtitles.suffix)
        if subtitles is path:
            deque(chunks, maxlen=0)
        else:
            with replacing(path) as file:
                encode_audio(file, path.suffix, chunks, sample_rate)


def _subtitled(chunks: Iterable[AudioChunk], file: BinaryIO, suffix: str) -> Iterator[AudioChunk]:
    subtitles = Subtitles(suffix)
    for chunk in chunks:
        file.write(subtitles.add(chunk.words).encode())
        yield chunk
    file.write(subtitles.add((), last=True).encode())


def encode_audio(
    file: BinaryIO, suffix: str, chunks: Iterable[AudioChunk], sample_rate: int
) -> None:
    name = suffix.lower()[1:]
    options = {"rf64": "auto"} if name == "wav" else {}  # plain WAV ends at 4 GB
    output = _Output(file)
    with closing(
        Encoder(cast(BinaryIO, output), name, sample_rate, sample_rate, options)
    ) as encoder:
        for chunk in chunks:
            encoder.add(chunk.samples)
            output.check()
    output.check()


class _Output:
    """Keeps a disk error or an interrupt from PyAV, which would print it and raise another."""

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

    def check(self) -> None:
        if self._error:
            raise self._error
