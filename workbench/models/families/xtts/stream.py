"""One request. Each sentence is a passage, or several if it is too long once it is spelled out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from workbench.models.autoregressive.passage import Passage
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.runner import DecoderRunner
from workbench.models.families.xtts.cleaning import Cleaner
from workbench.models.families.xtts.config import XttsConfig, prompt_rows
from workbench.models.families.xtts.tokenizer import TextTokenizer
from workbench.models.families.xtts.vocoder import LatentResampler
from workbench.text.segments import Segment, TextRules, Word


@dataclass(frozen=True, slots=True)
class XttsVoice:
    language: str
    latents: Tensor
    speaker: Tensor


class XttsStream(AutoregressiveStream):
    def __init__(
        self,
        runner: DecoderRunner[Any],
        config: XttsConfig,
        tokenizer: TextTokenizer,
        resampler: LatentResampler,
        voice: XttsVoice,
        cleaner: Cleaner,
        options: SpeechOptions,
    ) -> None:
        # Other languages reach the cleaner as typed, since it reads their money and ordinals too.
        rules = TextRules(cleaner.code, cleaner.max_chars, spells_out=cleaner.code == "en")
        super().__init__(runner, rules, options)
        self.voice, self._cleaner, self._args = voice, cleaner, config.model_args
        self.sampling = config.sampling().overridden(options)
        self.may_stop = not runner.is_dummy
        self._tokenizer, self.resampler = tokenizer, resampler
        self.lookahead_frames = resampler.lookahead_frames
        self.max_kv_tokens, self.max_passage_frames = self._args.max_tokens, self._args.max_frames

    def add(self, segment: Segment) -> None:
        for passage in self._divide(segment.words):
            self.passages.append(passage)
            self.text_tokens += len(passage.tokens)

    def _divide(self, words: tuple[Word, ...]) -> Iterator[Passage]:
        """Split words into passages that are within the model's limits."""
        text = self._cleaner.clean(Segment(words).text)
        passage = Passage(list(words), text, is_closed=True)
        self.tokenize(passage)
        is_short = len(text) <= self._cleaner.max_chars or len(words) == 1
        if is_short and len(passage.tokens) <= self._args.max_text_tokens:
            yield passage
        else:
            for half in _halves(words):
                yield from self._divide(half)

    def tokenize(self, passage: Passage) -> None:
        text = self._cleaner.romanise(passage.text)
        passage.tokens = self._tokenizer.encode(text, self._cleaner.tag)

    def prompt_rows(self, passage: Passage) -> int:
        return prompt_rows(len(passage.tokens))

    def state_bytes(self, passage: Passage) -> int:
        return 4 * self._args.gpt_n_model_channels * len(passage.frames)


def _halves(words: tuple[Word, ...]) -> tuple[tuple[Word, ...], ...]:
    """Split in two, at the end of a clause if there is one in the middle half."""
    if len(words) == 1:
        word, middle = words[0], len(words[0].spoken) // 2
        first = replace(word, spoken=word.spoken[:middle])
        return (first,), (replace(word, spoken=word.spoken[middle:], typed=""),)

    def merit(count: int) -> tuple[bool, float]:
        distance = abs(count / len(words) - 0.5)
        return bool(words[count - 1].boundary) and distance <= 0.25, -distance

    count = max(range(1, len(words)), key=merit)
    return words[:count], words[count:]
