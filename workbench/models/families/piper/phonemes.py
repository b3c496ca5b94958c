"""From a segment to the symbol ids that a voice was trained on."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

from workbench.errors import WorkbenchError, one_line
from workbench.models.families.piper.config import VoiceConfig
from workbench.text import espeak
from workbench.text.phonemes import Phonemes, phonemize
from workbench.text.segments import Segment
from workbench.text.sounds import ipa

OPENING_CHARS = (120,)  # the limit for a request's first segment
BUILT_IN_TYPES = ("espeak", "text")
_START, _BLANK, _END = "^", "_", "$"
_PIPER_EXTRAS = {"pinyin": "[zh]", "japanese": "[ja]", "thai": "[th]", "hebrew": ""}


@dataclass(frozen=True, slots=True)
class PhonemeIds:
    ids: list[int]
    spans: list[range]  # the ids of each word of the segment


class Phonemizer(Protocol):
    def __call__(self, segment: Segment) -> PhonemeIds: ...


def make_phonemizer(name: str, config: VoiceConfig) -> Phonemizer:
    if config.phoneme_type in BUILT_IN_TYPES:
        return _BuiltInPhonemizer(config)
    if config.phoneme_type in _PIPER_EXTRAS:
        return _PiperTtsPhonemizer(name, config)
    raise WorkbenchError(
        f"The voice {name} has the unknown phoneme_type {config.phoneme_type!r}. Pick another."
    )


class _BuiltInPhonemizer:
    """Phonemes from espeak-ng, or the letters themselves, with a blank after each."""

    def __init__(self, config: VoiceConfig) -> None:
        self._config = config
        clusters = sorted(map("".join, config.vowel_clusters or []), key=len, reverse=True)
        self._symbol = re.compile("|".join([*map(re.escape, filter(None, clusters)), "."]))
        if config.phoneme_type == "espeak":
            espeak.to_ipa("", config.espeak.voice)  # an unknown language fails at loading

    def __call__(self, segment: Segment) -> PhonemeIds:
        table = self._config.phoneme_id_map
        phonemes = transcribe(segment, self._config)
        ids = [*table[_START], *table[_BLANK]]
        positions = []  # of each character's first id
        for symbol in self._symbol.findall(phonemes.symbols):
            positions += [len(ids)] * len(symbol)
            if symbol in table and symbol not in (_START, _END):
                ids += [*table[symbol], *table[_BLANK]]
        positions.append(len(ids))
        spans = [range(positions[span.start], positions[span.stop]) for span in phonemes.spans]
        return PhonemeIds(ids + table[_END], spans)


def transcribe(segment: Segment, config: VoiceConfig) -> Phonemes:
    """The symbols for a voice whose `phoneme_type` is `espeak` or `text`."""
    if config.phoneme_type == "espeak":
        phonemes = phonemize(segment, config.espeak.voice)
        ipa.check_known(segment.words, phonemes.symbols, phonemes.spans, config.phoneme_id_map)
        return phonemes
    words = [unicodedata.normalize("NFD", word.spoken) for word in segment.words]
    if not any(symbol.isupper() for symbol in config.phoneme_id_map):
        words = [word.lower() for word in words]
    ends = accumulate(len(word) + 1 for word in words)
    spans = [range(end - 1 - len(word), end - 1) for word, end in zip(words, ends, strict=True)]
    return Phonemes(" ".join(words), spans)


class _PiperTtsPhonemizer:
    """A few voices were trained on phonemizers that only the `piper-tts` package has.

    It reports no word boundaries, so word times are in proportion to the words' lengths.
    """

    def __init__(self, name: str, config: VoiceConfig) -> None:
        try:
            from piper import PiperConfig, PiperVoice

            self._voice = PiperVoice(None, PiperConfig.from_dict(config.raw))
            self._voice.phonemize("1")  # it imports its helpers on first use
        except Exception as error:
            raise WorkbenchError(
                f"The voice {name} needs Piper's own {config.phoneme_type} phonemizer "
                f"({one_line(error)}). "
                f"Install it with: pip install 'piper-tts{_PIPER_EXTRAS[config.phoneme_type]}'"
            ) from error

    def __call__(self, segment: Segment) -> PhonemeIds:
        sentences = self._voice.phonemize(segment.text)
        ids = self._voice.phonemes_to_ids([symbol for part in sentences for symbol in part])
        ends = [0, *accumulate(len(word.spoken) for word in segment.words)]
        edges = [end * len(ids) // max(1, ends[-1]) for end in ends]
        return PhonemeIds(ids, [*map(range, edges, edges[1:])])
