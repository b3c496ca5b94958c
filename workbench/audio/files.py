"""Writes audio and subtitle files, a chunk at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from workbench.audio.chunk import AudioChunk
from workbench.audio.encoder import FORMATS, encode_audio
from workbench.audio.subtitles import SUBTITLE_FORMATS, Subtitles
from workbench.files import check_path, replacing

AUDIO_SUFFIXES = tuple(f".{name}" for name in FORMATS if name != "pcm")


def check_paths(path: Path, subtitles: Path | None = None) -> None:
    """Raise for paths that `write_speech` could not write, before any speech is made."""
    check_path(path, "an audio", [*AUDIO_SUFFIXES, *(() if subtitles else SUBTITLE_FORMATS)])
    if subtitles:
        check_path(subtitles, "a subtitle", SUBTITLE_FORMATS)


def write_speech(
    path: Path, chunks: Iterable[AudioChunk], sample_rate: int, subtitles: Path | None = None
) -> None:
    """Each path's suffix gives its format. An existing file stays until the new one is whole."""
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
                encode_audio(file, path.suffix, (chunk.samples for chunk in chunks), sample_rate)


def _subtitled(chunks: Iterable[AudioChunk], file: BinaryIO, suffix: str) -> Iterator[AudioChunk]:
    subtitles = Subtitles(suffix)
    for chunk in chunks:
        file.write(subtitles.add(chunk.words).encode())
        yield chunk
    file.write(subtitles.add((), last=True).encode())
