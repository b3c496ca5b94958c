"""Speaks through a voice agent framework's OpenAI client: URL, text, folder for the samples."""

import asyncio
import sys
from pathlib import Path

from livekit.plugins import openai
from pipecat.frames.frames import TTSAudioRawFrame, TTSSpeakFrame
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.tests.utils import run_test


async def livekit(url, text, **options):
    client = openai.TTS(base_url=url, api_key="key", **options)
    async with client.synthesize(text) as stream:
        frame = await stream.collect()
    await client.aclose()
    assert frame.sample_rate == 24_000
    return bytes(frame.data)


async def pipecat(url, text):
    service = OpenAITTSService(base_url=url, api_key="key", sample_rate=24_000)
    frames, _ = await run_test(service, frames_to_send=[TTSSpeakFrame(text)])
    return b"".join(frame.audio for frame in frames if isinstance(frame, TTSAudioRawFrame))


async def main(url, text, folder):
    Path(folder, "livekit-sse").write_bytes(await livekit(url, text))
    for name in ("mp3", "opus", "aac", "flac", "wav", "pcm"):
        audio = await livekit(url, text, model="tts-1", response_format=name)
        Path(folder, f"livekit-{name}").write_bytes(audio)
    Path(folder, "pipecat").write_bytes(await pipecat(url, text))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
