"""Writes audio and subtitle files, a chunk at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from workbench.audio.chunk import AudioChunk
from workbench.audio.encoder import FORMATS, check_rate, encode_audio
from workbench.audio.subtitles import SUBTITLE_FORMATS, Subtitles
from workbench.files import check_path, replacing

AUDIO_SUFFIXES = tuple(f".{name}" for name in FORMATS if name != "pcm")


def check_paths(path: Path, subtitles: Path | None = None, asked_rate: int | None = None) -> None:
    """Raise for paths that `write_speech` could not write, before any speech is made."""
    check_path(path, "an audio", [*AUDIO_SUFFIXES, *(() if subtitles else SUBTITLE_FORMATS)])
    if subtitles:
        check_path(subtitles, "a subtitle", SUBTITLE_FORMATS)
    if asked_rate and (suffix := path.suffix.lower()) in AUDIO_SUFFIXES:
        check_rate(suffix[1:], asked_rate)


def write_speech(
    path: Path,
    chunks: Iterable[AudioChunk],
    sample_rate: int,
    subtitles: Path | None = None,
    keep_rate: bool = False,
) -> None:
    """Each path's suffix gives its format. An existing file stays until the new one is whole.

    `keep_rate` is for a rate that the user asked for, which a format must then take as it is.
    """
    check_paths(path, subtitles, sample_rate if keep_rate else None)
    if path.suffix.lower() in SUBTITLE_FORMATS:
        subtitles = path
    with ExitStack() as stack:
        if subtitles:
            chunks = _subtitled(chunks, stack.enter_context(replacing(subtitles)), subtitles.suffix)
        if subtitles is path:
            deque(chunks, maxlen=0)
        else:
            with replacing(path) as file:
                pieces = (chunk.samples for chunk in chunks)
                encode_audio(file, path.suffix, pieces, sample_rate, keep_rate)


def _subtitled(chunks: Iterable[AudioChunk], file: BinaryIO, suffix: str) -> Iterator[AudioChunk]:
    subtitles = Subtitles(suffix)
    for chunk in chunks:
        file.write(subtitles.add(chunk.words).encode())
        yield chunk
    file.write(subtitles.add((), last=True).encode())
