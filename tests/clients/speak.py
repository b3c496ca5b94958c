"""Speaks through a voice agent framework's OpenAI client: URL, text, folder for the samples."""

import asyncio
import json
import sys
from functools import partial
from pathlib import Path

from agents.voice import OpenAIVoiceModelProvider, TTSModelSettings
from livekit.plugins import openai
from openai import AsyncOpenAI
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


async def agents(url, text):
    model = OpenAIVoiceModelProvider(base_url=url, api_key="key").get_tts_model("gpt-4o-mini-tts")
    settings = TTSModelSettings()
    assert settings.instructions
    return b"".join([part async for part in model.run(text, settings)])


async def home_assistant(url, text):
    """Its one call of the SDK, with no prompt set."""
    fields = {"model": "gpt-4o-mini-tts", "voice": "marin", "instructions": "None", "speed": 1.0}
    speech = AsyncOpenAI(base_url=url, api_key="key").audio.speech.with_streaming_response
    async with speech.create(input=text, response_format="pcm", **fields) as reply:
        return await reply.read()


async def livekit_with_words(url, text):
    """LiveKit cannot ask for the words, so its SDK client is made to."""
    client = AsyncOpenAI(base_url=url, api_key="key")
    speech = client.audio.speech.with_streaming_response
    speech.create = partial(speech.create, extra_body={"word_timestamps": True})
    async with speech.create(model="tts-1", voice="ash", input=text, stream_format="sse") as reply:
        events = [json.loads(line[6:]) async for line in reply.iter_lines() if line]
    words = [word["word"] for event in events[:-1] for word in event["words"]]
    assert " ".join(words).startswith(text[:-1])
    return await livekit(url, text, client=client)


async def main(url, text, folder):
    Path(folder, "livekit-sse").write_bytes(await livekit(url, text))
    for name in ("mp3", "opus", "aac", "flac", "wav", "pcm"):
        audio = await livekit(url, text, model="tts-1", response_format=name)
        Path(folder, f"livekit-{name}").write_bytes(audio)
    for client in (pipecat, agents, home_assistant, livekit_with_words):
        Path(folder, client.__name__).write_bytes(await client(url, text))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
