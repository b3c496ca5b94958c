"""Measures the loudness of a Piper voice, by having it speak a few sentences."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from torch import Tensor

from workbench.audio.chunk import Samples
from workbench.audio.loudness import SILENCE_LUFS, integrated_lufs
from workbench.cancellation import check_cancelled
from workbench.models.families.piper.runner import PiperRunner, PiperStream
from workbench.models.non_autoregressive.loudness_cache import cached_lufs
from workbench.models.options import SpeechOptions
from workbench.scheduler.work import Phase
from workbench.text.preview import preview
from workbench.text.segmenter import Segmenter
from workbench.text.segments import Segment

# espeak-ng reads these in every language. Short sentences and lists are less typical of a voice.
_SENTENCES = (
    "Five young voices changed the whole question, and then we took our usual path by the marsh. "
    "The library on the corner stays open until nine on most evenings of the week. "
    "He paid for the coffee, picked up his umbrella and walked back to the office. "
    "We should have an answer for you within a couple of days."
)
# Other phonemizers read only their own script, and numbers.
_NUMBERS = "384, 1972, 65. 7519, 246, 830. 4193, 57, 628. 911, 2785."
_LEAST_S, _MOST_S = 4, 30


def loudness_lufs(runner: PiperRunner, speaker: Tensor | None, dtype: str) -> float:
    vector = None if speaker is None else speaker.cpu().numpy().tobytes()
    identity = runner.weights_version, runner.config.raw, vector, dtype
    return cached_lufs(identity, lambda: _measure(runner, speaker))


def _measure(runner: PiperRunner, speaker: Tensor | None) -> float:
    stream, pieces, length = PiperStream(runner, speaker, SpeechOptions(seed=0)), [], 0
    if runner.config.phoneme_type == "espeak":
        segments = [*preview(_SENTENCES, "en", True, None)]
    else:
        segments = [*Segmenter(stream.text_rules).feed(_NUMBERS, last=True)]
    for piece in chain.from_iterable(_speak(runner, stream, s) for s in segments if s.words):
        check_cancelled()
        pieces.append(piece)
        if (length := length + len(piece)) > _MOST_S * runner.sample_rate:
            break
    if length < _LEAST_S * runner.sample_rate:  # it has no sounds for this text
        return SILENCE_LUFS
    return integrated_lufs(np.concatenate(pieces), runner.sample_rate)


def _speak(runner: PiperRunner, stream: PiperStream, segment: Segment) -> Iterator[Samples]:
    """Speak in steps that are no larger than the engine's."""
    generated, vocoded = (
        runner.spec.limits[phase].max_units_each for phase in (Phase.GENERATION, Phase.VOCODER)
    )
    runner.condition([(stream, segment)])
    while stream.to_generate:
        runner.generate([(stream, min(generated, stream.to_generate))])
    while stream.to_vocode:
        yield runner.vocode([(stream, min(vocoded, stream.to_vocode))])[0].samples
