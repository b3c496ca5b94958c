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


def main(port: int, workers: int, threads: int, device: str) -> None:
    voice, pool = load_piper_tts(threads, device), ThreadPoolExecutor(workers)

    async def speech(request: Request) -> StreamingResponse:
        sentences = iter(voice.synthesize((await request.json())["input"]))

        async def audio() -> AsyncIterator[bytes]:
            while chunk := await asyncio.wrap_future(pool.submit(next, sentences, None)):
                yield chunk.audio_int16_bytes

        return StreamingResponse(audio(), media_type=f"audio/pcm;rate={voice.config.sample_rate}")

    app = Starlette(routes=[Route("/v1/audio/speech", speech, methods=["POST"])])
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error")


if __name__ == "__main__":
    typer.run(main)
