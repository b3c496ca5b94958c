"""EasyMagpie's stream and runner."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.models.autoregressive.passage import MAX_WORD_CHARS, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.hybrid import HybridBackbone, HybridBackend
from workbench.models.decoder.prompt import Prompt
from workbench.models.decoder.runner import AnyDecoderRunner, Row
from workbench.models.decoder.sampling import (
    Sampling,
)
from workbench.models.families.easymagpie.codec import Codec
from workbench.models.families.easymagpie.config import (
    AUDIO_END,
    AUDIO_START,
    CODEC_FOLDER,
    MagpieConfig,
)
from workbench.models.families.easymagpie.footprint import MAX_TOKENS, PASSAGE_FRAMES, estimate
from workbench.models.families.easymagpie.heads import Heads, StepTokens
from workbench.models.families.easymagpie.tokenizer import TextTokenizer
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.options import SpeechOptions
from workbench.models.runtime.transfers import Array
from workbench.text.segments import TextRules

_DEFAULT_SAMPLING = Sampling(temperature=0.7, top_k=80)
_DUMMY_SPEAKER_ROWS = 64


@dataclass(frozen=True, slots=True)
class _Prediction:
    """What one step predicted, which is the next step's input."""

    phonemes: list[int]  # empty once the end phoneme has been fed back
    codes: list[int]


class MagpieStream(AutoregressiveStream[MagpieConfig, TextTokenizer]):
    """Text, phonemes and audio enter together, each some steps behind the one before.

    A frame is one step's codes, with a row for each codec frame that the step stacks.
    """

    max_passage_frames = PASSAGE_FRAMES

    def __init__(
        self, runner: AnyDecoderRunner, speaker: Tensor, language: str, options: SpeechOptions
    ) -> None:
        language = language or "en"
        super().__init__(runner, TextRules(language, MAX_WORD_CHARS, by_word=True), options)
        self._config = config = self.runner.config.model
        self._slot_bytes = config.state_bytes
        self.speaker, self._settings = speaker, _DEFAULT_SAMPLING.overridden(options).settings()
        context = config.context_text(language)
        self.context = config.context_tokens.get(context) or runner.tokenizer.encode(context)
        self.delay_steps = config.streaming_speech_delay - config.lead
        self._task_rows = min(1, config.num_task_embeddings)  # of the first training mode
        self._prompt_rows = self._task_rows + len(speaker) + len(self.context) + config.lead + 1
        self.max_kv_tokens = self._prompt_rows + self.delay_steps + PASSAGE_FRAMES

    def tokenize(self, passage: Passage) -> None:
        passage.tokens = self.runner.tokenizer.encode(passage.text, passage.is_closed)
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

    def prompt(self, passage: Passage) -> Prompt:
        positions = [StepTokens()] * (self._task_rows + len(self.speaker))
        positions += [StepTokens([token]) for token in self.context]
        positions += [self.tokens_at(passage, n) for n in range(self._config.lead + 1)]
        ids = np.array([tokens.ids(self._config) for tokens in positions])
        ids[: self._task_rows, 0] = 0
        return Prompt(ids, self.speaker, self._task_rows)

    def _next_tokens(self, passage: Passage) -> StepTokens:
        return self.tokens_at(passage, self._config.lead + passage.steps)

    def next_ids(self, passage: Passage) -> list[int]:
        return self._next_tokens(passage).ids(self._config)

    def head_inputs(self, passage: Passage) -> Row:
        return self._settings, self.step_key

    def step_output(self, passage: Passage, made: Array, phonemes: Array) -> StepOutput:
        """Unstack a step's codes. Speech ends at the first stacked frame that has an end code."""
        config, stacked = self._config, self._config.frame_stacking_factor
        given, codes = self._next_tokens(passage), made.tolist()
        goes_on = given.phonemes and config.phoneme_start + 1 not in given.phonemes
        predicted = _Prediction(phonemes.tolist() if goes_on else [], codes)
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
        return super().state_bytes(passage) + (self._slot_bytes if passage.sequence else 0)


class MagpieRunner(AutoregressiveRunner[MagpieConfig, TextTokenizer, MagpieStream]):
    estimate, stream_type = staticmethod(estimate), MagpieStream
    first_frames = 1

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config, self.sample_rate = self.config.model, self.config.codec.output_sample_rate
        path = locate("tokenizer.json") if locate else None
        self.tokenizer = TextTokenizer(path, config.text_vocab_size)
        main = open_checkpoint(locate, self.device)
        codec = open_checkpoint(locate, self.device, f"{CODEC_FOLDER}/model")
        # The codec stays in float32, since NVIDIA reports that 16 bits are audible.
        read = WeightReader(codec, "audio_decoder.", torch.float32)
        stacked = config.frame_stacking_factor
        groups = config.codes_per_step // stacked
        self.load_codec(Codec(read, self.config.codec, groups, self.device), stacked)
        heads = Heads(main, self.dtype, config, self.placement.sequences, not self.is_dummy)
        backbone = HybridBackbone(WeightReader(main, "decoder.", self.dtype), config)
        self.backend = HybridBackend(backbone, heads, self.placement, self.graphs, MAX_TOKENS)
        main.skip(["decoder.embeddings.weight"])  # a placeholder, in NVIDIA's folders
        return [codec, main]

    def dummy_stream(self) -> MagpieStream:
        size = _DUMMY_SPEAKER_ROWS, self.config.model.hidden_size
        speaker = torch.ones(size, dtype=self.dtype, device=self.device)
        return MagpieStream(self, speaker, "en", SpeechOptions(top_k=0, seed=0))
