"""Encodes a request's audio. Codecs run in threads, so that they do not block the event loop."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import BinaryIO, cast

from workbench.audio.chunk import AudioChunk, WordTime
from workbench.audio.encoder import StreamEncoder, StreamFormat, client_encoder
from workbench.container import usable_cores
from workbench.errors import FaultError, WorkbenchError
from workbench.server.service import SpeechLike

PART_BYTES = 1 << 20  # the largest message that the usual WebSocket clients take
_UNCOMPRESSED = ("pcm", "wav", "ulaw", "alaw")  # these take less time than a call to a thread
# Not the default pool, whose threads may all be waiting for a download.
_codecs = ThreadPoolExecutor(usable_cores(), "workbench-codec")


def encode_word(word: WordTime) -> dict[str, object]:
    """A word as JSON. Its offsets count code points in the text as it was sent."""
    return {
        "word": word.text,
        "start_ms": round(1000 * word.start_s),
        "end_ms": round(1000 * word.end_s),
        "start_char": word.start_char,
        "end_char": word.end_char,
    }


async def encode_stream(
    speech: SpeechLike, name: StreamFormat, sample_rate: int | None = None
) -> AsyncGenerator[tuple[bytes, AudioChunk | None], None]:
    """Yield each chunk's bytes with the chunk, and then the encoder's last bytes with None."""
    encoder, loop = StreamEncoder(name, speech.sample_rate, sample_rate), asyncio.get_running_loop()
    async for chunk in speech:
        if name in _UNCOMPRESSED:
            yield encoder.add(chunk.samples), chunk
        else:
            yield await loop.run_in_executor(_codecs, encoder.add, chunk.samples), chunk
    _check_not_aborted(speech)
    yield encoder.finish(), None


async def encode_file(
    speech: SpeechLike,
    name: StreamFormat,
    max_s: float,
    how_to_stream: str = "Set stream_audio",
    sample_rate: int | None = None,
) -> AsyncIterator[bytes]:
    """Yield a complete file in parts."""
    async with whole_file(speech, name, max_s, how_to_stream, sample_rate) as file:
        file.seek(0)
        while part := file.read(PART_BYTES):
            yield part


@asynccontextmanager
async def whole_file(
    speech: SpeechLike,
    name: StreamFormat,
    max_s: float,
    how_to_stream: str,
    sample_rate: int | None,
    on_audio: Callable[[], None] = lambda: None,
) -> AsyncIterator[BinaryIO]:
    """A temporary file of all the speech. Unlike a stream's, its header has the length."""
    with tempfile.SpooledTemporaryFile(PART_BYTES) as spooled:
        file, audio_s = cast(BinaryIO, spooled), 0.0
        encoder = client_encoder(file, name, speech.sample_rate, sample_rate)
        async for chunk in speech:
            on_audio()
            if (audio_s := audio_s + chunk.duration_s) > max_s:
                raise WorkbenchError(
                    f"An utterance that is not streamed has at most {max_s / 60:.0f} minutes of "
                    f"audio. {how_to_stream}, or send the text in parts."
                )
            await asyncio.get_running_loop().run_in_executor(_codecs, encoder.add, chunk.samples)
        _check_not_aborted(speech)
        encoder.close()
        yield file


def _check_not_aborted(speech: SpeechLike) -> None:
    if speech.finish_reason == "aborted":
        raise FaultError("The engine stopped before the speech was complete. Try it again.")
