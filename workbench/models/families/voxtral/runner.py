"""Voxtral's stream and runner."""

import torch
from torch import Tensor

from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.prompt import NO_ID, Prompt, id_rows
from workbench.models.decoder.runner import AnyDecoderRunner, Row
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
from workbench.models.options import SpeechOptions
from workbench.models.runtime.transfers import Array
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

    def prompt(self, passage: Passage) -> Prompt:
        before, after = self.runner.tokenizer.around_voice(passage.tokens)
        columns = 1 + len(self.runner.config.multimodal.audio.table_sizes)
        ids = id_rows(columns, [*before, *[NO_ID] * len(self.voice), *after])
        return Prompt(ids, self.voice, len(before), len(before) + len(self.voice) + 1)

    def next_ids(self, passage: Passage) -> list[int]:
        return [NO_ID, *passage.frames[-1]]

    def head_inputs(self, passage: Passage) -> Row:
        return [self.step_key]

    def step_output(self, passage: Passage, codes: Array) -> StepOutput:
        return StepOutput(None, is_last=True) if codes[0] == END else StepOutput(codes.tolist())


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
        self.load_codec(Codec(read.under("audio_tokenizer"), codec, config.multimodal.audio))
        heads = Heads(read, config, may_end=not self.is_dummy)
        self.load_backend(read, backbone_shape(config), heads, MAX_TOKENS)
        return [checkpoint]

    def dummy_stream(self) -> VoxtralStream:
        voice = torch.zeros(1, self.config.dim, dtype=self.dtype, device=self.device)
        return VoxtralStream(self, voice, "en", SpeechOptions(seed=0))
