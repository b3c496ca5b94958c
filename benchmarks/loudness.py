"""The loudness of every Piper and Kokoro voice that is here, raw and levelled.

The meter is FFmpeg's, and the texts are not those that a voice's gain is measured on. The raw
audio is the levelled audio divided by the gain.
"""

import json
from collections.abc import Iterator
from typing import Annotated

import av
import numpy as np
import typer

import workbench
from benchmarks.device import Device, describe
from benchmarks.harness import Figures
from benchmarks.kokoro_files import kokoro_voices
from workbench.audio.loudness import TARGET_LUFS
from workbench.lab.prompts import PROMPTS
from workbench.models.families.piper.voices import VERIFIED
from workbench.text.segments import primary_language

_LINEAR_UP_TO = 0.8  # the limiter
_BLENDS = ("af_heart(2)+am_adam(1)", "am_michael+bf_emma", "seed:1", "seed:2", "seed:3")
_TEXTS = {
    "es": "El tren sale de la estación a primera hora de la mañana. "
    "Si llegas tarde, tendrás que esperar hasta el mediodía para tomar el siguiente.",
    "fr": "Le train quitte la gare très tôt le matin. "
    "Si vous arrivez en retard, il faudra attendre midi pour prendre le suivant.",
    "hi": "रेलगाड़ी सुबह बहुत जल्दी स्टेशन से निकलती है। अगर आप देर से आए, तो दोपहर तक इंतज़ार करना होगा।",
    "it": "Il treno parte dalla stazione la mattina presto. "
    "Se arrivi in ritardo, dovrai aspettare mezzogiorno per prendere il prossimo.",
    "pt": "O trem sai da estação bem cedo pela manhã. "
    "Se você chegar atrasado, terá de esperar até o meio-dia para pegar o próximo.",
}


def ffmpeg_lufs(clip: "workbench.AudioChunk") -> float:
    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=clip.sample_rate, layout="mono")
    graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink"))
    graph.configure()
    frame = av.AudioFrame.from_ndarray(clip.samples[None], "flt", "mono")
    frame.sample_rate = clip.sample_rate
    graph.push(frame)
    graph.push(None)
    lufs = float("nan")
    try:
        while True:
            lufs = float(graph.pull().metadata.get("lavfi.r128.I", lufs))
    except EOFError:
        return lufs


def _measure(engine: "workbench.Engine", voice: str, texts: list[str]) -> Figures:
    speeches = [engine.speak(text, voice=voice, seed=n) for n, text in enumerate(texts, 1)]
    clips, gain = [speech.result() for speech in speeches], speeches[0]._request.stream.gain
    after, rate = np.concatenate([clip.samples for clip in clips]), clips[0].sample_rate
    errors = [abs(ffmpeg_lufs(clip) - TARGET_LUFS) for clip in clips]
    return {
        "raw_lufs": ffmpeg_lufs(workbench.AudioChunk(after / np.float32(gain), rate)),
        "levelled_lufs": ffmpeg_lufs(workbench.AudioChunk(after, rate)),
        "worst_text_lu": max(errors),
        "texts": len(errors),
        "texts_over_1.5_lu": sum(error > 1.5 for error in errors),
        "peak": float(np.abs(after).max()),
        "limited_share": float((np.abs(after) > _LINEAR_UP_TO).mean()),
    }


def _voices(device: str, kokoro_texts: int) -> Iterator[tuple[str, Figures]]:
    with workbench.Engine("piper", device=device) as engine:
        for name in VERIFIED:
            yield name, _measure(engine, name, [*PROMPTS])
    with workbench.Engine("kokoro", device=device, voices_dir=kokoro_voices()) as engine:
        languages = {voice.name: primary_language(voice.language) for voice in engine.voices()}
        for n, name in enumerate([*languages, *_BLENDS]):
            english = [PROMPTS[(n + k) % len(PROMPTS)] for k in range(kokoro_texts)]
            other = _TEXTS.get(languages.get(name, "en"))
            yield name, _measure(engine, name, [other] if other else english)


def main(
    device: Device = "cpu",
    kokoro_texts: Annotated[int, typer.Option(min=1, help="For each English voice.")] = 1,
) -> None:
    rows = []
    for name, figures in _voices(device, kokoro_texts):
        print(json.dumps({"voice": name, **figures}), flush=True)
        rows.append(figures)
    summary: dict[str, object] = {"machine": describe(device), "voices": len(rows)}
    for key in ("raw_lufs", "levelled_lufs"):
        summary[key] = [extreme(row[key] for row in rows) for extreme in (min, max)]
    for key in ("worst_text_lu", "peak", "limited_share"):
        summary[key] = max(row[key] for row in rows)
    for key in ("texts", "texts_over_1.5_lu"):
        summary[key] = sum(row[key] for row in rows)
    print(json.dumps(summary))


if __name__ == "__main__":
    typer.run(main)
