"""Qwen3-TTS 0.6B on random weights: Workbench against the reference code. Use `make bench-qwen`."""

import asyncio
import json
import subprocess
import time
from functools import partial
from typing import Any
from unittest.mock import patch

import typer

from benchmarks.harness import Figures, Round, has_bfloat16, take_turns
from benchmarks.tokens import Timed, report, score, token_times

STREAMS, FRAMES = 8, 24
TEXT, TEXT_TOKENS = "The boats came home late on the evening tide.", 10
_VOCODER = {True: "", False: ", no vocoder"}


def ours() -> Round:
    import torch

    from workbench import Engine

    engine = Engine("qwen3-tts", device="cpu", load_format="dummy")
    runner: Any = engine.speak(TEXT, max_frames=1)._request.stream.runner
    codec, frame_samples = runner.vocoder, runner.config.codec.decoder_config.frame_samples

    def silence(_: object, codes: list[Any], states: list[Any]) -> tuple[list[Any], list[Any]]:
        return [torch.zeros(len(chunk) * frame_samples) for chunk in codes], states

    def serve(streams: int, vocodes: bool) -> Figures:
        async def listen() -> None:
            await asyncio.gather(*(engine.speak(TEXT, max_frames=FRAMES) for _ in range(streams)))

        (_, cursor), start_s = engine.records(), time.perf_counter()
        with patch.object(type(codec), "__call__", type(codec).__call__ if vocodes else silence):
            asyncio.run(listen())
        wall_s, times = (
            time.perf_counter() - start_s,
            token_times(engine.records(cursor)[0], start_s),
        )
        return score([Timed(0, each) for each in times.values()], wall_s)

    serve(2, True)
    return lambda: {
        f"workbench, {streams} at once{note}": serve(streams, vocodes)
        for vocodes, note in _VOCODER.items()
        for streams in (STREAMS, 1)
    }


def reference(dtype: str) -> Round:
    """qwen-tts needs an older transformers, so it has a venv and a process of its own."""
    from workbench.models.families.qwen3_tts.config import released_files

    command = [".venv-makers-qwen3_tts/bin/python", "-m", "benchmarks.qwen_reference"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def call(*arguments: object) -> Any:
        assert process.stdin
        assert process.stdout
        print(json.dumps(arguments), file=process.stdin, flush=True)
        return json.loads(next(line for line in process.stdout if line.startswith("[")))

    def serve(batches: list[int], vocodes: bool) -> Figures:
        times, wall_s = call(batches, TEXT_TOKENS, FRAMES, vocodes)
        return score([Timed(0, each) for each in times], wall_s)

    call(*released_files("0.6", "CustomVoice"), dtype)
    call([1, 2], TEXT_TOKENS, 4, True)
    return lambda: {
        f"qwen-tts {name}, {dtype}{note}": serve(batches, vocodes)
        for vocodes, note in _VOCODER.items()
        for name, batches in (("in turn", [1] * STREAMS), ("static batch", [STREAMS]))
    }


def main(
    rounds: int = 3,
    peer_dtype: str = typer.Option("", help="By default, the faster one on this CPU."),
    as_json: bool = typer.Option(False, "--json"),
) -> None:
    peer_dtype = peer_dtype or ("bfloat16" if has_bfloat16() else "float32")
    report(take_turns([ours, partial(reference, peer_dtype)], rounds), as_json)


if __name__ == "__main__":
    typer.run(main)
