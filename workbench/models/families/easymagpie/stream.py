"""One request. Text, phonemes and audio enter together, each some steps behind the one before."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.runner import DecoderRunner
from workbench.models.decoder.sampling import Sampling
from workbench.models.families.easymagpie.config import AUDIO_END, AUDIO_START, ModelConfig
from workbench.models.families.easymagpie.footprint import PASSAGE_FRAMES
from workbench.models.families.easymagpie.heads import StepTokens
from workbench.models.families.easymagpie.tokenizer import TextTokenizer
from workbench.text.segments import TextRules

_DEFAULT_SAMPLING = Sampling(temperature=0.7, top_k=80)


@dataclass(frozen=True, slots=True)
class _Prediction:
    """What one step predicted, which is the next step's input."""

    phonemes: list[int]  # empty once the end phoneme has been fed back
    codes: list[int]


class MagpieStream(AutoregressiveStream):
    """A frame is one step's codes, with a row for each codec frame that the step stacks."""

    max_passage_frames = PASSAGE_FRAMES

    def __init__(
        self,
        runner: DecoderRunner[Any],
        config: ModelConfig,
        tokenizer: TextTokenizer,
        rules: TextRules,
        speaker: Tensor,
        options: SpeechOptions,
    ) -> None:
        super().__init__(runner, rules, options)
        self._config, self._tokenizer, self._slot_bytes = config, tokenizer, config.state_bytes
        self.speaker, self.sampling = speaker, _DEFAULT_SAMPLING.overridden(options)
        context = config.context_text(rules.language)
        self.context = config.context_tokens.get(context) or tokenizer.encode(context)
        self.delay_steps = config.streaming_speech_delay - config.lead
        task_rows = min(1, config.num_task_embeddings)
        self._prompt_rows = task_rows + len(speaker) + len(self.context) + config.lead + 1
        self.max_kv_tokens = self._prompt_rows + self.delay_steps + PASSAGE_FRAMES

    def tokenize(self, passage: Passage) -> None:
        passage.tokens = self._tokenizer.encode(passage.text, passage.is_closed)
        if passage.is_closed:
            self.text_tokens += len(passage.tokens)
            passage.tokens.append(self._config.text_end)

    def tokens_at(self, passage: Passage, position: int) -> StepTokens:
        """Give the input at a position, counted from the first text token, up to the next step."""
        config, predicted = self._config, passage.state
        phonemes, codes = [], []
        if position == config.streaming_phonemes_delay:
            phonemes = [config.phoneme_start] * config.phoneme_stacking_factor
        elif position > config.streaming_phonemes_delay and predicted:
            phonemes = predicted.phonemes
        if position == config.streaming_speech_delay:
            codes = [config.codebook_size + AUDIO_START] * config.codes_per_step
        elif position > config.streaming_speech_delay:
            codes = predicted.codes
        return StepTokens(passage.tokens[position : position + 1], phonemes, codes)

    def next_tokens(self) -> StepTokens:
        passage = self.passages[0]
        return self.tokens_at(passage, self._config.lead + passage.steps)

    def to_output(self, given: StepTokens, codes: list[int], phonemes: list[int]) -> StepOutput:
        """Unstack a step's codes. Speech ends at the first stacked frame that has an end code."""
        config, stacked = self._config, self._config.frame_stacking_factor
        goes_on = given.phonemes and config.phoneme_start + 1 not in given.phonemes
        predicted = _Prediction(phonemes if goes_on else [], codes)
        if not given.codes:
            return StepOutput(None, state=predicted)
        rows, end = [codes[n::stacked] for n in range(stacked)], config.codebook_size + AUDIO_END
        count = next((n for n, row in enumerate(rows) if end in row), stacked)
        return StepOutput(rows[:count] or None, state=predicted, is_last=count < stacked)

    def can_start(self, passage: Passage) -> bool:
        return passage.is_closed or len(passage.tokens) > self._config.lead

    def steps_with_text(self, passage: Passage) -> int:
        """No step is taken until there is text enough for a frame."""
        steps = len(passage.tokens) - self._config.lead
        return steps if steps > self.delay_steps else 0

    def prompt_rows(self, passage: Passage) -> int:
        return self._prompt_rows

    def state_bytes(self, passage: Passage) -> int:
        tails = sum(tail.nbytes for tail in passage.vocoder or ())
        return tails + (self._slot_bytes if passage.sequence else 0)
