"""Qwen3-TTS 0.6B on random weights: Workbench against the reference code. Use `make bench-qwen`."""

import asyncio
import json
import subprocess
import time
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import typer

from benchmarks.device import Device, has_bfloat16, leave_out
from benchmarks.harness import Figures, Round, take_turns
from benchmarks.tokens import Timed, report, score, token_times

STREAMS, FRAMES = 8, 24
TEXT, TEXT_TOKENS = "The boats came home late on the evening tide.", 10
_PEER_PYTHON = ".venv-makers-qwen3_tts/bin/python"
_VOCODER = {True: "", False: ", no vocoder"}


def ours(device: str) -> Round:
    from workbench import Engine

    engine = Engine("qwen3-tts", device=device, load_format="dummy")
    runner: Any = engine.speak(TEXT, max_frames=1)._request.stream.runner
    frame_samples = runner.config.codec.decoder_config.frame_samples

    def silence(batch: list[tuple[Any, int]]) -> tuple[list[Any], list[None]]:
        return [np.zeros(n * frame_samples, np.float32) for _, n in batch], [None] * len(batch)

    def serve(streams: int, vocodes: bool) -> Figures:
        async def listen() -> None:
            await asyncio.gather(*(engine.speak(TEXT, max_frames=FRAMES) for _ in range(streams)))

        (_, cursor), start_s = engine.records(), time.perf_counter()
        with patch.object(runner, "decode", runner.decode if vocodes else silence):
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


def reference(dtype: str, device: str) -> Round:
    """qwen-tts needs an older transformers, so it has a venv and a process of its own."""
    from workbench.models.families.qwen3_tts.config import released_files

    command = [_PEER_PYTHON, "-m", "benchmarks.qwen_reference"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def call(*arguments: object) -> Any:
        assert process.stdin
        assert process.stdout
        print(json.dumps(arguments), file=process.stdin, flush=True)
        return json.loads(next(line for line in process.stdout if line.startswith("[")))

    def serve(batches: list[int], vocodes: bool) -> Figures:
        times, wall_s = call(batches, TEXT_TOKENS, FRAMES, vocodes)
        return score([Timed(0, each) for each in times], wall_s)

    call(*released_files("0.6", "CustomVoice"), dtype, device)
    call([1, 2], TEXT_TOKENS, 4, True)
    return lambda: {
        f"qwen-tts {name}, {dtype}{note}": serve(batches, vocodes)
        for vocodes, note in _VOCODER.items()
        for name, batches in (("in turn", [1] * STREAMS), ("static batch", [STREAMS]))
    }


def main(
    rounds: int = 3,
    peer_dtype: str = typer.Option("", help="By default, the faster one on the device."),
    device: Device = "cpu",
    as_json: bool = typer.Option(False, "--json"),
) -> None:
    peer_dtype = peer_dtype or ("bfloat16" if has_bfloat16(device) else "float32")
    contestants = [partial(ours, device)]
    probe = [_PEER_PYTHON, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    if device == "cpu" or subprocess.run(probe).returncode == 0:
        contestants.append(partial(reference, peer_dtype, device))
    else:
        leave_out("qwen-tts", device, f"the torch of {_PEER_PYTHON} sees no GPU")
    report(take_turns(contestants, rounds), device, as_json)


if __name__ == "__main__":
    typer.run(main)
