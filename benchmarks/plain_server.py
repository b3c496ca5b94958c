"""piper-tts behind a plain streaming server: a pool of workers, and a sentence at a time."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

import typer
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

from benchmarks.piper import load_piper_tts
from workbench.models.families.piper.runner import SENTENCE_GAP_S


def main(port: int, workers: int, threads: int, device: str) -> None:
    voice, pool = load_piper_tts(threads, device), ThreadPoolExecutor(workers)

    async def speech(request: Request) -> StreamingResponse:
        sentences = iter(voice.synthesize((await request.json())["input"]))

        async def audio() -> AsyncIterator[bytes]:
            gap = b""
            while chunk := await asyncio.wrap_future(pool.submit(next, sentences, None)):
                yield gap + chunk.audio_int16_bytes
                gap = bytes(2 * round(SENTENCE_GAP_S * chunk.sample_rate))  # as Workbench leaves

        return StreamingResponse(audio(), media_type=f"audio/pcm;rate={voice.config.sample_rate}")

    app = Starlette(routes=[Route("/v1/audio/speech", speech, methods=["POST"])])
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error")


if __name__ == "__main__":
    typer.run(main)
