"""Qwen3-TTS's stream and runner."""

import numpy as np
import torch

from workbench.models.autoregressive.passage import MAX_WORD_CHARS, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.prompt import Prompt
from workbench.models.decoder.runner import AnyDecoderRunner, Row
from workbench.models.decoder.sampling import (
    to_bits,
    with_tokens,
)
from workbench.models.families.qwen3_tts.codec import Codec
from workbench.models.families.qwen3_tts.config import LANGUAGES, QwenConfig
from workbench.models.families.qwen3_tts.footprint import MAX_TOKENS, PASSAGE_TOKENS, estimate
from workbench.models.families.qwen3_tts.heads import Heads
from workbench.models.families.qwen3_tts.mimi import MimiEncoder
from workbench.models.families.qwen3_tts.prompt import (
    PromptPrefix,
    QwenVoice,
    TextTokenizer,
    build_prompt,
)
from workbench.models.families.qwen3_tts.speaker import SpeakerEncoder
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.options import SpeechOptions
from workbench.models.runtime.transfers import Array
from workbench.text.segments import TextRules

_LEAST_FRAMES = 2


class QwenStream(AutoregressiveStream[QwenConfig, TextTokenizer]):
    """A whole text goes in the prompt, and a streamed one enters one token a frame."""

    def __init__(
        self, runner: AnyDecoderRunner, prefix: PromptPrefix, language: str, options: SpeechOptions
    ) -> None:
        rules = TextRules(
            language, MAX_WORD_CHARS, spells_out=False, by_word=True, also_reads=tuple(LANGUAGES)
        )
        super().__init__(runner, rules, options)
        self.prefix, defaults = prefix, self.runner.config.generation
        samplings = defaults.sampling(), defaults.inner_sampling()
        self._settings = np.stack([s.overridden(options).settings() for s in samplings])
        self.primer = clip.primer if (clip := prefix.voice.reference) else None
        prefix_rows = prefix.fixed_rows + 2 * len(prefix.reference_tokens)
        self.max_kv_tokens = prefix_rows + PASSAGE_TOKENS + 1
        self.is_whole = False  # all of a passage's text goes in its prompt

    def expect_whole_text(self) -> None:
        self.is_whole = self.runner.config.model.tts_model_type != "base"

    def tokenize(self, passage: Passage) -> None:
        tokenizer, reference = self.runner.tokenizer, self.prefix.reference_tokens
        if passage.is_closed:
            tokens = tokenizer.encode(passage.text)
            self.text_tokens += len(tokens)
            passage.tokens = [*reference, *tokens, self.runner.config.model.tts_eos_token_id]
        elif not self.is_whole:
            passage.tokens = reference + tokenizer.encode_stable(passage.text)

    def prompt(self, passage: Passage) -> Prompt:
        config = self.runner.config.model
        return build_prompt(config, self.prefix, passage.tokens, is_whole=self.is_whole)

    def next_ids(self, passage: Passage) -> list[int]:
        taken = len(passage.tokens) if self.is_whole else self.prefix.streamed_rows
        index, pad = taken + passage.steps - 1, self.runner.config.model.tts_pad_token_id
        return [passage.tokens[index] if index < len(passage.tokens) else pad, *passage.frames[-1]]

    def head_inputs(self, passage: Passage) -> Row:
        """A passage's `state` is the set of its frames' first codes."""
        seen = to_bits(passage.state or 0, self.runner.config.model.talker_config.vocab_size)
        may_end = len(passage.frames) >= _LEAST_FRAMES and not self.runner.is_dummy
        return self._settings, self.step_key, seen, may_end

    def step_output(self, passage: Passage, codes: Array) -> StepOutput:
        frame = codes.tolist()
        if frame[0] == self.runner.config.model.talker_config.codec_eos_token_id:
            return StepOutput(None, is_last=True)
        return StepOutput(frame, with_tokens(passage.state or 0, frame[:1]))

    def cap(self, passage: Passage) -> int:
        cap = super().cap(passage) + len(self.prefix.reference_tokens)
        return min(cap, self.runner.config.generation.max_new_tokens - 1)

    def can_start(self, passage: Passage) -> bool:
        return passage.is_closed or (
            not self.is_whole and len(passage.tokens) >= self.prefix.streamed_rows
        )

    def steps_with_text(self, passage: Passage) -> int:
        return 1 + len(passage.tokens) - self.prefix.streamed_rows

    def prompt_rows(self, passage: Passage) -> int:
        return self.prefix.fixed_rows + (len(passage.tokens) if self.is_whole else 0)


class QwenRunner(AutoregressiveRunner[QwenConfig, TextTokenizer, QwenStream]):
    estimate = staticmethod(estimate)
    vocoder: Codec

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config = self.config.model
        codec = self.config.codec
        talker = self.config.model.talker_config
        self.sample_rate, self.tokenizer = codec.output_sample_rate, TextTokenizer(config, locate)
        main = open_checkpoint(locate, self.device)
        speech = open_checkpoint(locate, self.device, "speech_tokenizer/model")
        read = WeightReader(main, "talker.", self.dtype)
        self.heads = Heads(read, talker, self.placement.sequences)
        self.load_codec(Codec(WeightReader(speech, "decoder.", self.dtype), codec.decoder_config))
        if config.tts_model_type == "base":  # only baking uses these, so they stay on the CPU
            read = WeightReader(main.on_cpu(), "speaker_encoder.", torch.float32)
            self.to_speaker = SpeakerEncoder(read, config.speaker_encoder_config)
            read = WeightReader(speech.on_cpu(), "encoder.", torch.float32)
            self.to_codes = MimiEncoder(read, codec.encoder_config)
            self.encoders = self.to_speaker, self.to_codes
        else:  # every variant ships the codec's encoder, but only cloning uses it
            speech.skip(["encoder."])
        read = WeightReader(main, "talker.model.", self.dtype)
        self.load_backend(read, talker.backbone(), self.heads, MAX_TOKENS)
        return [speech, main]

    def dummy_stream(self) -> QwenStream:
        prefix = PromptPrefix(QwenVoice(), self.tokenizer.role(), None)
        stream = QwenStream(self, prefix, "en", SpeechOptions(top_k=0, seed=0))
        stream.is_whole = True
        return stream
