"""Piper's default voice: Workbench against piper-tts and sherpa-onnx, alone and 32 at once."""

import json
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from benchmarks.device import Device, has_bfloat16, leave_out, onnx_runs_on, onnx_session
from benchmarks.harness import Contestant, Pool, compare
from benchmarks.ours import Workbench
from benchmarks.report import report
from workbench.lab.hardware import CORES
from workbench.lab.prompts import PROMPTS
from workbench.models.families.piper.model import DEFAULT_VOICE
from workbench.models.families.piper.voices import indexed_voices

if TYPE_CHECKING:
    from piper import PiperVoice

STREAMS = 32


def load_piper_tts(threads: int, device: str) -> "PiperVoice":
    from piper import PiperConfig, PiperVoice

    weights, settings = indexed_voices()[DEFAULT_VOICE].files()
    config = PiperConfig.from_dict(json.loads(settings.read_bytes()))
    return PiperVoice(onnx_session(weights, threads, device), config)


def piper_tts(
    threads: int, workers: int, first_sentences_first: bool = False, *, device: str
) -> Pool:
    voice = load_piper_tts(threads, device)

    def sentences(prompt: str) -> Iterator[float]:
        return (len(c.audio_float_array) / c.sample_rate for c in voice.synthesize(prompt))

    return Pool(sentences, workers, first_sentences_first)


def sherpa(threads: int, workers: int, first_sentences_first: bool = False) -> Pool:
    import onnx
    import sherpa_onnx
    from piper.phonemize_espeak import EspeakPhonemizer

    weights, settings = indexed_voices()[DEFAULT_VOICE].files()
    config = json.loads(settings.read_bytes())
    with tempfile.TemporaryDirectory() as folder:  # it wants the settings inside the model file
        model = onnx.load(weights)
        metadata = {"model_type": "vits", "comment": "piper", "language": "English"}
        metadata |= {"voice": config["espeak"]["voice"], "has_espeak": "1", "n_speakers": "1"}
        metadata["sample_rate"] = str(config["audio"]["sample_rate"])
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, f"{folder}/model.onnx")
        tokens = "".join(f"{symbol} {ids[0]}\n" for symbol, ids in config["phoneme_id_map"].items())
        Path(folder, "tokens.txt").write_text(tokens, encoding="utf-8")
        vits = sherpa_onnx.OfflineTtsVitsModelConfig(
            model=f"{folder}/model.onnx",
            tokens=f"{folder}/tokens.txt",
            noise_scale_w=config["inference"]["noise_w"],
        )
        models = sherpa_onnx.OfflineTtsModelConfig(vits=vits, num_threads=threads)
        tts = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(models))

    phonemizer, lock = EspeakPhonemizer(), threading.Lock()  # it takes phonemes, not text

    def sentences(prompt: str) -> Iterator[float]:
        with lock:
            phonemized = phonemizer.phonemize(config["espeak"]["voice"], prompt)
        for phonemes in phonemized:
            settings = sherpa_onnx.GenerationConfig()
            settings.phoneme_codepoints = [[*map(ord, phonemes)]]
            settings.silence_scale = 1.0  # by default it cuts pauses, which would lower its figure
            yield len(tts.generate(prompt, settings).samples) / tts.sample_rate

    return Pool(sentences, workers, first_sentences_first)


def main(
    rounds: int = 5, device: Device = "cpu", as_json: bool = typer.Option(False, "--json")
) -> None:
    ours = partial(Workbench, "piper", device=device)
    alone: dict[str, Callable[[], Contestant]] = {
        "workbench, float32": partial(ours, dtype="float32")
    }
    if device == "cpu":
        alone["workbench, float32, torch's kernels"] = partial(ours, False, dtype="float32")
    if has_bfloat16(device):
        alone["workbench, bfloat16"] = partial(ours, dtype="bfloat16")
    for profile in ("elastic", "throughput"):
        alone[f"workbench, {profile}"] = partial(ours, profile=profile)
    burst, peers = dict(alone), dict[str, Callable[..., Pool]]()
    if onnx_runs_on(device, "piper-tts"):
        peers["piper-tts"] = partial(piper_tts, device=device)
    if device == "cpu":
        peers["sherpa-onnx"] = sherpa
    else:
        leave_out("sherpa-onnx", device, "its wheels on PyPI are for the CPU")
    for name, peer in peers.items():
        alone[f"{name}, {CORES} threads"] = partial(peer, CORES, 1)
        alone[f"{name}, 1 thread"] = partial(peer, 1, 1)
        burst[f"{name}, 1 worker of {CORES} threads"] = partial(peer, CORES, 1)
        burst[f"{name}, {CORES} workers, first sentences first"] = partial(peer, 1, CORES, True)
        burst[f"{name}, {STREAMS} workers"] = partial(peer, 1, STREAMS)
    prompts = [PROMPTS[index % len(PROMPTS)] for index in range(STREAMS)]
    results = {
        "Alone": compare(alone, [[prompt] for prompt in PROMPTS], rounds),
        f"{STREAMS} at once": compare(burst, [prompts], rounds),
    }
    report(results, device, as_json)


if __name__ == "__main__":
    typer.run(main)
