"""What streaming costs Kokoro's audio, and what baking saves, and how well a blend is baked."""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest.mock import patch

import numpy as np
import typer

import workbench
from benchmarks.device import Device, describe
from benchmarks.harness import Figures
from benchmarks.kokoro import PROMPTS as LONG_PROMPTS
from benchmarks.kokoro import load_peer
from benchmarks.kokoro_files import kokoro_voices
from benchmarks.listening import Listener, spectral_distance_db
from workbench.lab.prompts import PROMPTS
from workbench.models.families.kokoro.voices import read_table
from workbench.scheduler.records import StepRecord
from workbench.scheduler.work import Phase

VOICES = ("af_heart", "am_michael", "bf_emma", "am_adam")
BLENDS = (
    "af_heart+af_bella",  # near each other
    "af_heart+am_adam",  # a woman and a man
    "af_heart(2)+bm_george(1)",  # two accents
    "bf_emma(4)+am_michael(1)",
    "am_michael+bf_emma",  # quieter than its parts suggest
    "af_nicole+am_michael",  # one whispers
    "af_bella+am_adam+bm_george+bf_emma",
)
SENTENCES = [s for p in (*PROMPTS, *LONG_PROMPTS) for s in p.replace(". ", ".\n").splitlines()]


def decoded_whole(engine: "workbench.Engine", text: str, **options: Any) -> "workbench.AudioChunk":
    return engine.speak(text, realtime=False, **options).result()


def fidelity(engine: "workbench.Engine") -> Figures:
    cases = [(text, VOICES[n % len(VOICES)]) for n, text in enumerate(SENTENCES)]
    cases += [(text, VOICES[(n + 1) % len(VOICES)]) for n, text in enumerate(SENTENCES)]
    streamed = [engine.speak(text, voice=voice, seed=0).result() for text, voice in cases]
    whole, reseeded = (
        [decoded_whole(engine, text, voice=voice, seed=seed).samples for text, voice in cases]
        for seed in (0, 1)
    )
    distances = [spectral_distance_db(a, b.samples) for a, b in zip(whole, streamed, strict=True)]
    levels = [
        abs(20 * np.log10(b.samples.std() / a.std())) for a, b in zip(whole, streamed, strict=True)
    ]
    peer, listen, texts = load_peer("float32", 0), Listener(), [text for text, _ in cases]
    return {
        "words": sum(len(text.split()) for text in texts),
        "distance_mean_db": statistics.mean(distances),
        "distance_max_db": max(distances),
        "distance_between_seeds_db": statistics.mean(map(spectral_distance_db, whole, reseeded)),
        "level_error_mean_db": float(np.mean(levels)),
        "word_error_rate": listen(texts, streamed),
        "onnx_word_error_rate": listen(
            texts, [workbench.AudioChunk(peer(*c), 24_000) for c in cases]
        ),
    }


def first_audio(engine: "workbench.Engine") -> Figures:
    def wait_s(voice: object) -> float:
        speech = engine.speak(LONG_PROMPTS[0], voice=voice)
        speech.result()
        return speech.metrics.first_audio_s or 0

    table = read_table(kokoro_voices() / "af_heart.bin")
    saved_s, baked_s, one_off_s = [], [], []
    for n in range(1, 6):
        one_off_s.append(wait_s(table * (1 + n / 1000)))
        engine.bank.bake("benchmark", "af_heart", overwrite=True)
        saved_s.append(wait_s("benchmark"))
        baked_s.append(wait_s("benchmark"))
    return {
        "first_audio_baked_s": statistics.median(baked_s),
        "first_audio_baked_on_disk_s": statistics.median(saved_s),
        "first_audio_one_off_s": statistics.median(one_off_s),
    }


def streamed_distance_db(
    engine: "workbench.Engine", texts: Sequence[str], voices: Sequence[object]
) -> list[float]:
    """Each voice's mean distance from the first one's whole decode, at the model's own level."""
    distances = []
    for text in texts:
        whole = decoded_whole(engine, text, voice=voices[0], seed=0, level=False)
        clips = (engine.speak(text, voice=v, seed=0, level=False).result() for v in voices)
        distances.append([spectral_distance_db(whole.samples, clip.samples) for clip in clips])
    return [statistics.mean(each) for each in zip(*distances, strict=True)]


def blends(engine: "workbench.Engine") -> Figures:
    """Blends that are baked from their parts, beside the same styles baked by decoding."""
    baker, times_s, distances, errors_lu = engine.bank.baker(), [], [], []
    for number, recipe in enumerate(BLENDS):
        mixed = baker.bake(recipe)  # which bakes its parts
        start_s = time.perf_counter()
        engine.bank.bake("mixed", recipe, overwrite=True)
        times_s.append(time.perf_counter() - start_s)
        engine.bank.bake("decoded", mixed.tensors["table"], overwrite=True, language=mixed.language)
        texts = SENTENCES[number :: len(BLENDS)]
        distances.append(streamed_distance_db(engine, texts, ["mixed", "decoded"]))
        decoded = baker.bake("decoded")
        errors_lu.append(abs((mixed.loudness_lufs or 0) - (decoded.loudness_lufs or 0)))
    from_parts, by_decoding = zip(*distances, strict=True)
    return {
        "blend_bake_s": statistics.median(times_s),
        "blend_bake_max_s": max(times_s),
        "blend_distance_mean_db": statistics.mean(from_parts),
        "blend_distance_worst_blend_db": max(from_parts),
        "decoded_blend_distance_mean_db": statistics.mean(by_decoding),
        "decoded_blend_distance_worst_blend_db": max(by_decoding),
        "blend_loudness_error_max_lu": max(errors_lu),
    }


def no_listener(engine: "workbench.Engine") -> Figures:
    """What the whole decode costs, and whether it holds up a listener."""
    figures, text = {}, " ".join(LONG_PROMPTS[:3])
    for name, realtime in (("streamed", True), ("whole", False)):
        _, cursor = engine.records()
        (speech := engine.speak(text, realtime=realtime)).result()
        steps = [each for each in engine.records(cursor)[0] if isinstance(each, StepRecord)]
        times = [step.end_s - step.start_s for step in steps if step.phase is Phase.VOCODER]
        figures[f"{name}_x_realtime"] = speech.metrics.audio_s / (speech.metrics.total_s or 1)
        figures[f"{name}_longest_vocoder_step_s"] = max(times)
    with ThreadPoolExecutor(1) as pool:
        file = pool.submit(decoded_whole, engine, text)
        (listener := engine.speak(text)).result()
        file.result()
    return figures | {"underrun_beside_whole_s": listener.metrics.underrun_s}


def main(device: Device = "cpu", only_blends: bool = False) -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        patch.dict(os.environ, WORKBENCH_HOME=home),
        workbench.Engine("kokoro", device=device, voices_dir=kokoro_voices()) as engine,
    ):
        figures = blends(engine)
        if not only_blends:
            figures |= first_audio(engine) | no_listener(engine) | fidelity(engine)
    print(json.dumps({"machine": describe(device), **figures}, indent=2))


if __name__ == "__main__":
    typer.run(main)
