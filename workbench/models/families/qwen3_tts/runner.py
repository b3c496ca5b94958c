"""Qwen3-TTS's stream and runner."""

import torch
from torch import Tensor

from workbench.models.autoregressive.passage import MAX_WORD_CHARS, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.graphs import max_batch_rows
from workbench.models.decoder.runner import AnyDecoderRunner
from workbench.models.decoder.sampling import draw_noise, to_ranks, to_settings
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
from workbench.models.layers.causal import CodecState
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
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
        self.samplings = [
            s.overridden(options) for s in (defaults.sampling(), defaults.inner_sampling())
        ]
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

    def next_token(self, passage: Passage) -> int:
        """Give the text token for a step after the first."""
        taken = len(passage.tokens) if self.is_whole else self.prefix.streamed_rows
        index, pad = taken + passage.steps - 1, self.runner.config.model.tts_pad_token_id
        return passage.tokens[index] if index < len(passage.tokens) else pad

    def cap(self, passage: Passage) -> int:
        cap = super().cap(passage) + len(self.prefix.reference_tokens)
        return min(cap, self.runner.config.generation.max_new_tokens - 1)

    def first_vocoder_state(self) -> CodecState:
        """Continue from the voice's clip, in a copy, since the codec's ring changes in place."""
        primer = clip.primer if (clip := self.prefix.voice.reference) else CodecState()
        return CodecState(primer.frames, tuple(tail.clone() for tail in primer.tails))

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

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config = self.config.model
        codec = self.config.codec
        talker = self.config.model.talker_config
        self.sample_rate, self.tokenizer = codec.output_sample_rate, TextTokenizer(config, locate)
        main = open_checkpoint(locate, self.device)
        speech = open_checkpoint(locate, self.device, "speech_tokenizer/model")
        rows = max_batch_rows(self.placement.sequences, self.placement.buckets)
        self.heads: Heads = Heads(WeightReader(main, "talker.", self.dtype), talker, rows)
        self.vocoder: Codec = Codec(
            WeightReader(speech, "decoder.", self.dtype), codec.decoder_config
        )
        if config.tts_model_type == "base":  # only baking uses these, so they stay on the CPU
            read = WeightReader(main.on_cpu(), "speaker_encoder.", torch.float32)
            self.to_speaker = SpeakerEncoder(read, config.speaker_encoder_config)
            read = WeightReader(speech.on_cpu(), "encoder.", torch.float32)
            self.to_codes = MimiEncoder(read, codec.encoder_config)
            self.encoders = self.to_speaker, self.to_codes
        else:  # every variant ships the codec's encoder, but only cloning uses it
            speech.skip(["encoder."])
        read = WeightReader(main, "talker.model.", self.dtype)
        self.load_backend(read, talker.backbone(), self.heads.frame, MAX_TOKENS)
        return [speech, main]

    def dummy_stream(self) -> QwenStream:
        prefix = PromptPrefix(QwenVoice(), self.tokenizer.role(), None)
        stream = QwenStream(self, prefix, "en", SpeechOptions(top_k=0, seed=0))
        stream.is_whole = True
        return stream

    def prompt(self, stream: QwenStream, passage: Passage) -> Tensor:
        config, is_whole = self.config.model, stream.is_whole
        return build_prompt(self.heads, config, stream.prefix, passage.tokens, is_whole=is_whole)

    def step(self, streams: list[QwenStream], x: Tensor) -> list[StepOutput]:
        """Add each frame's text token here, since it may have come after the last step."""
        if later := [n for n, stream in enumerate(streams) if stream.passages[0].steps]:
            tokens = [streams[n].next_token(streams[n].passages[0]) for n in later]
            x[later] += self.heads.embed_text(tokens)
        codes, rows = self.forward(streams, x, *self._head_inputs(streams))
        end = self.heads.config.codec_eos_token_id
        return [
            StepOutput(None, is_last=True) if frame[0] == end else StepOutput(frame, row)
            for frame, row in zip(codes.tolist(), rows, strict=True)
        ]

    def _head_inputs(self, streams: list[QwenStream]) -> tuple[Tensor, ...]:
        """Give the arguments of `Heads.frame` that follow the hidden states."""
        config = self.heads.config
        size = max(config.vocab_size, config.code_predictor_config.vocab_size)
        samplings = [sampling for stream in streams for sampling in stream.samplings]
        penalties, may_end = torch.ones(len(streams), config.vocab_size), []
        for row, stream in enumerate(streams):
            seen = [frame[0] for frame in stream.passages[0].frames]
            penalties[row, seen] = stream.samplings[0].repetition_penalty
            may_end.append([len(seen) >= _LEAST_FRAMES and not self.is_dummy])
        return (
            to_settings(samplings, size).view(len(streams), 2, -1),
            to_ranks(samplings, size, len(streams)),
            penalties,
            torch.tensor(may_end),
            torch.stack([draw_noise([s.seed, s.frames], self.heads.groups, size) for s in streams]),
        )
