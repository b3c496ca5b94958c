"""Voxtral's stream and runner."""

import numpy as np
import torch
from torch import Tensor

from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.runner import AnyDecoderRunner
from workbench.models.families.voxtral.codec import Codec
from workbench.models.families.voxtral.config import END, LANGUAGES, VoxtralConfig
from workbench.models.families.voxtral.footprint import (
    MAX_CHARS,
    MAX_FRAMES,
    MAX_TOKENS,
    PASSAGE_TOKENS,
    estimate,
)
from workbench.models.families.voxtral.heads import Heads
from workbench.models.families.voxtral.layout import MistralCheckpoint, backbone_shape
from workbench.models.families.voxtral.tokenizer import MARKER_ROWS, TextTokenizer
from workbench.models.loading.checkpoint import Checkpoint, DummyCheckpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.text.segments import TextRules


class VoxtralStream(AutoregressiveStream[VoxtralConfig, TextTokenizer]):
    """Each segment is a passage, whose prompt has the voice and all of its text."""

    max_passage_frames = MAX_FRAMES

    def __init__(
        self, runner: AnyDecoderRunner, voice: Tensor, language: str, options: SpeechOptions
    ) -> None:
        rules = TextRules(language or "en", MAX_CHARS, spells_out=False, also_reads=LANGUAGES)
        super().__init__(runner, rules, options)
        self.voice, self.max_kv_tokens = voice, len(voice) + PASSAGE_TOKENS

    def tokenize(self, passage: Passage) -> None:
        passage.tokens = self.runner.tokenizer.encode(passage.text)
        self.text_tokens += len(passage.tokens)

    def prompt_rows(self, passage: Passage) -> int:
        return MARKER_ROWS + len(self.voice) + len(passage.tokens)


class VoxtralRunner(AutoregressiveRunner[VoxtralConfig, TextTokenizer, VoxtralStream]):
    estimate, stream_type = staticmethod(estimate), VoxtralStream

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config, codec = self.config, self.config.multimodal.codec
        self.sample_rate = codec.sampling_rate
        self.tokenizer = TextTokenizer(locate("tekken.json") if locate else None, config.vocab_size)
        checkpoint: Checkpoint = DummyCheckpoint(self.device)
        if locate:
            checkpoint = MistralCheckpoint(locate, self.device, config.head_dim)
        read = WeightReader(checkpoint, "", self.dtype)
        self.vocoder = Codec(read.under("audio_tokenizer"), codec, config.multimodal.audio)
        self.heads: Heads = Heads(read, config, may_end=not self.is_dummy)
        self.load_backend(read, backbone_shape(config), self.heads.frame, MAX_TOKENS)
        return [checkpoint]

    def dummy_stream(self) -> VoxtralStream:
        return VoxtralStream(self, self.heads.embed_text([0]), "en", SpeechOptions(seed=0))

    def prompt(self, stream: VoxtralStream, passage: Passage) -> Tensor:
        before, after = map(self.heads.embed_text, self.tokenizer.around_voice(passage.tokens))
        return torch.cat([before, stream.voice, after])

    def step(self, streams: list[VoxtralStream], x: Tensor) -> list[StepOutput]:
        books = self.config.multimodal.audio.n_acoustic_codebook
        noise = [
            np.random.default_rng([stream.seed, stream.steps]).standard_normal(books, np.float32)
            for stream in streams
        ]
        codes, rows = self.forward(streams, x, torch.from_numpy(np.stack(noise)))
        return [
            StepOutput(None, is_last=True) if frame[0] == END else StepOutput(frame, row)
            for frame, row in zip(codes.tolist(), rows, strict=True)
        ]
