"""EasyMagpie's stream and runner."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.models.autoregressive.passage import MAX_WORD_CHARS, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.graphs import max_batch_rows
from workbench.models.decoder.hybrid import HybridBackbone, HybridBackend
from workbench.models.decoder.runner import AnyDecoderRunner
from workbench.models.decoder.sampling import Sampling, draw_noise, to_ranks, to_settings
from workbench.models.families.easymagpie.codec import Codec
from workbench.models.families.easymagpie.config import (
    AUDIO_END,
    AUDIO_START,
    CODEC_FOLDER,
    MagpieConfig,
)
from workbench.models.families.easymagpie.footprint import PASSAGE_FRAMES, estimate
from workbench.models.families.easymagpie.heads import Heads, StepTokens
from workbench.models.families.easymagpie.tokenizer import TextTokenizer
from workbench.models.layers.causal import CodecState
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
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
        self.speaker, self.sampling = speaker, _DEFAULT_SAMPLING.overridden(options)
        context = config.context_text(language)
        self.context = config.context_tokens.get(context) or runner.tokenizer.encode(context)
        self.delay_steps = config.streaming_speech_delay - config.lead
        task_rows = min(1, config.num_task_embeddings)
        self._prompt_rows = task_rows + len(speaker) + len(self.context) + config.lead + 1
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
        self.vocoder: Codec = Codec(read, self.config.codec, self.device)
        rows = max_batch_rows(self.placement.sequences, self.placement.buckets)
        self.heads: Heads = Heads(main, self.dtype, config, rows, not self.is_dummy)
        backbone = HybridBackbone(WeightReader(main, "decoder.", self.dtype), config)
        self.backend = HybridBackend(backbone, self.heads.frame, self.placement)
        main.skip(["decoder.embeddings.weight"])  # a placeholder, in NVIDIA's folders
        return [codec, main]

    def dummy_stream(self) -> MagpieStream:
        speaker = self.heads.task.new_ones(_DUMMY_SPEAKER_ROWS, self.config.model.hidden_size)
        return MagpieStream(self, speaker, "en", SpeechOptions(top_k=0, seed=0))

    def prompt(self, stream: MagpieStream, passage: Passage) -> Tensor:
        positions = [StepTokens([token]) for token in stream.context]
        positions += [stream.tokens_at(passage, n) for n in range(self.config.model.lead + 1)]
        return torch.cat([self.heads.task, stream.speaker, self.heads.embed(positions)])

    def step(self, streams: list[MagpieStream], x: Tensor) -> list[StepOutput]:
        """Embed the input here and not after the last step, since its text may have come since."""
        config, given = self.config.model, [stream.next_tokens() for stream in streams]
        size, samplings = config.audio_vocabulary, [stream.sampling for stream in streams]
        codes, phonemes = self.forward(
            streams,
            self.heads.embed(given),
            to_settings(samplings, size),
            to_ranks(samplings, size, len(streams)),
            torch.stack(
                [draw_noise([s.seed, s.steps], config.codes_per_step, size) for s in streams]
            ),
        )
        results = zip(streams, given, codes.tolist(), phonemes.tolist(), strict=True)
        return [
            stream.to_output(tokens, made, predicted) for stream, tokens, made, predicted in results
        ]

    def decode(
        self, batch: Sequence[tuple[MagpieStream, int]]
    ) -> tuple[list[Tensor], list[CodecState]]:
        chunks = (stream.passages[0].next_frames(count) for stream, count in batch)
        codes = [torch.tensor([row for frame in frames for row in frame]) for frames in chunks]
        return self.vocoder(codes, [stream.passages[0].vocoder for stream, _ in batch])
