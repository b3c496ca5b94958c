"""Pocket TTS's stream and runner."""

import math

import numpy as np
import torch
from torch import Tensor

from workbench.models.autoregressive.passage import MAX_PASSAGE_LENGTH, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.prompt import NO_ID, Prompt, floats_as_ids
from workbench.models.decoder.runner import AnyDecoderRunner, Row
from workbench.models.families.pocket import encoder
from workbench.models.families.pocket.codec import Codec
from workbench.models.families.pocket.config import PocketConfig, PocketOptions
from workbench.models.families.pocket.footprint import estimate, passage_tokens
from workbench.models.families.pocket.heads import Heads
from workbench.models.families.pocket.text import TARGET_TOKENS, TextTokenizer, max_frames
from workbench.models.families.pocket.transformer import read_transformer, to_halves, to_pairs
from workbench.models.families.pocket.voices import State, dummy_state
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.models.runtime.transfers import Array
from workbench.text.segments import Segment, TextRules

_LEAST_FRAMES = 6  # before speech starts, some voices signal the end


class PocketStream(AutoregressiveStream[PocketConfig, TextTokenizer]):
    """A passage's prompt is the voice, a few sentences, and the start of speech."""

    def __init__(
        self, runner: AnyDecoderRunner, voice: Tensor, language: str, options: PocketOptions
    ) -> None:
        super().__init__(runner, TextRules(language, MAX_PASSAGE_LENGTH), options)
        config, temperature = self.runner.config, options.temperature
        self.voice, self.cached_rows, self._by_sentence = voice, voice.shape[2], options.by_sentence
        self.max_kv_tokens = self.cached_rows + passage_tokens(config)
        temperature = config.default_temperature if temperature is None else temperature
        self._deviation = np.float32(math.sqrt(min(temperature, 1e6)))

    def add(self, segment: Segment) -> None:
        count = self.runner.tokenizer.count
        for words in self.runner.tokenizer.divide(segment.words):
            if self.passages and count(self.passages[-1].words) + count(words) > TARGET_TOKENS:
                self.close_passage()
            if not self.passages or self.passages[-1].is_closed:
                self.passages.append(Passage())
            for word in words:
                self.passages[-1].add(word)
        if self._by_sentence:
            self.close_passage()

    def tokenize(self, passage: Passage) -> None:
        passage.tokens = self.runner.tokenizer.encode(passage.text)
        self.text_tokens += len(passage.tokens)

    def cap(self, passage: Passage) -> int:
        most = max_frames(len(passage.tokens), self.runner.config.mimi.frame_rate)
        return min(most, super().cap(passage)) if self.is_dummy else most

    def prompt_rows(self, passage: Passage) -> int:
        return self.cached_rows + len(passage.tokens) + 1

    def prompt(self, passage: Passage) -> Prompt:
        ids = np.zeros((self.prompt_rows(passage), self.runner.backend.heads.columns), np.int64)
        start = self.runner.config.flow_lm.lookup_table.n_bins
        ids[self.cached_rows :, 0] = [*passage.tokens, start]
        return Prompt(ids, shared_rows=self.cached_rows, cached=self.voice)

    def next_ids(self, passage: Passage) -> Array:
        return np.append(NO_ID, passage.frames[-1])

    def head_inputs(self, passage: Passage) -> Row:
        return self.step_key, self._deviation

    def step_output(self, passage: Passage, latent: Array, is_end: Array) -> StepOutput:
        """A passage's `state` is its length in frames, once the model has signalled its end."""
        length = passage.state
        if length is None and is_end and passage.steps >= _LEAST_FRAMES and not self.is_dummy:
            length = passage.steps + self.runner.tokenizer.frames_after_end(passage.text)
        return StepOutput(floats_as_ids(latent), length, passage.steps + 1 == length)


class PocketRunner(AutoregressiveRunner[PocketConfig, TextTokenizer, PocketStream]):
    estimate, stream_type = staticmethod(estimate), PocketStream
    first_frames = 1

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config, shape = self.config, self.config.flow_lm.transformer.shape
        self.sample_rate, self.tokenizer = config.mimi.sample_rate, TextTokenizer(config, locate)
        checkpoint = open_checkpoint(locate, self.device)
        checkpoint.skip(encoder.PREFIXES)
        read = WeightReader(checkpoint, "flow_lm.", self.dtype)
        exact = WeightReader(checkpoint, "flow_lm.", torch.float32)
        norm = read.norm("out_norm", shape.hidden, shape.epsilon, biased=True)
        self._backbone = read_transformer(read, shape, norm)
        most = config.max_voice_rows + passage_tokens(config)
        self.use_backbone(self._backbone, Heads(exact, config, self.dtype), most)
        self.load_codec(Codec(WeightReader(checkpoint, "mimi.", self.dtype), exact, config.mimi))
        return [checkpoint]

    def dummy_stream(self) -> PocketStream:
        voice = self.to_device(dummy_state("", self.config, 1))
        return PocketStream(self, voice, "en", PocketOptions(seed=0))

    def to_device(self, state: State) -> Tensor:
        keys, values = torch.tensor(state).unbind(1)
        with inference(self.device):
            return torch.stack([to_halves(keys, 3), values], 1).to(self.device, self.dtype)

    def clone(self, samples: Array, locate: Locate | None) -> State:
        """Give the voice of a clip. `locate` finds weights that have the encoder."""
        with inference(self.device):
            read = WeightReader(open_checkpoint(locate, torch.device("cpu")), "", torch.float32)
            rows = encoder.Encoder(read, self.config)(torch.tensor(samples))
            cache = self._backbone.keys_and_values(rows.to(self.device, self.dtype))
            keys, values = cache.float().cpu().unbind(1)
            check_finite(state := torch.stack([to_pairs(keys, 3), values], 1))
        return state.numpy()
