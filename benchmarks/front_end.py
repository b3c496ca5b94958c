"""The time from a text to the phoneme ids of its first clause, for Piper and Kokoro.

This is the text front end's share of first audio. It loads no weights.
"""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial

import psutil
import typer

from workbench.lab.prompts import PROMPTS
from workbench.models.families.kokoro.model import HUB_ID
from workbench.models.families.kokoro.phonemes import to_phoneme_ids
from workbench.models.families.piper.config import VoiceConfig
from workbench.models.families.piper.phonemes import make_phonemizer
from workbench.models.loading import hub
from workbench.text.segmenter import Segmenter
from workbench.text.segments import Segment, TextRules

_PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json"
_TEXTS = {
    "prose": PROMPTS,
    "names and values": (
        "Dr. Okonkwo paid $18.40 for 2.5 kg of quinoa on 3 May 2021, and then she left.",
        "Please close the AWS console and record option A before 10:45, or call Siobhan.",
        "Nakamura's well-thumbed notebooks were read aloud at 52 W 9th St, to much applause.",
    ),
}


def _cpu_s() -> float:
    """With that of espeak-ng's process, which is counted in ticks of about 10 ms."""
    children = (child.cpu_times() for child in psutil.Process().children())
    return sum(each.user + each.system for each in children) + time.process_time()


def _first_clause_s(text: str, language: str, to_ids: Callable[[Segment], object]) -> float:
    start_s = time.perf_counter()
    segments = Segmenter(TextRules(language, 300, (160,)), True, None).feed(text, last=True)
    to_ids(next(segment for segment in segments if segment.words))
    return time.perf_counter() - start_s


def main(rounds: int = 100) -> None:
    vocabulary = json.loads(hub.fetch(HUB_ID, "tokenizer.json").read_bytes())["model"]["vocab"]
    config = VoiceConfig.model_validate_json(hub.fetch(*_PIPER).read_bytes())
    models: dict[tuple[str, str], Callable[[Segment], object]] = {
        ("piper", "en-us"): make_phonemizer("piper", config)
    }
    for language in ("en-us", "en-gb"):
        models["kokoro", language] = partial(
            to_phoneme_ids, language=language, vocabulary=vocabulary
        )
    print(f"{'ms for a first clause':<32}{'first':>8}{'median':>8}{'CPU':>8}")
    for (model, language), to_ids in models.items():
        for kind, texts in _TEXTS.items():
            first_s = _first_clause_s(texts[0], language, to_ids)
            start_s = _cpu_s()
            times_s = [_first_clause_s(text, language, to_ids) for text in texts * rounds]
            row = first_s, statistics.median(times_s), (_cpu_s() - start_s) / len(times_s)
            print(f"{model:<7}{language:<7}{kind:<18}", *(f"{1000 * s:7.2f}" for s in row))


if __name__ == "__main__":
    typer.run(main)
