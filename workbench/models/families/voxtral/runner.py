"""Voxtral's weights, and its three phases."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner, batch_limits
from workbench.models.contract import Placement, SpeechOptions
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.families.voxtral.codec import Codec, CodecState
from workbench.models.families.voxtral.config import END, VoxtralConfig
from workbench.models.families.voxtral.footprint import MAX_CHUNK_FRAMES, MAX_TOKENS
from workbench.models.families.voxtral.heads import Heads
from workbench.models.families.voxtral.layout import MistralCheckpoint, backbone_shape
from workbench.models.families.voxtral.stream import VoxtralStream
from workbench.models.families.voxtral.tokenizer import TextTokenizer
from workbench.models.loading.checkpoint import DummyCheckpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.scheduler.work import Phase


class VoxtralRunner(AutoregressiveRunner[VoxtralStream]):
    def __init__(
        self, name: str, params: VoxtralConfig, locate: Locate | None, placement: Placement
    ) -> None:
        audio, codec, shape = (
            params.multimodal.audio,
            params.multimodal.codec,
            backbone_shape(params),
        )
        rate, limits = codec.sampling_rate, batch_limits(placement, MAX_CHUNK_FRAMES)
        super().__init__(
            name, placement, shape, rate, codec.frame_samples, limits, is_dummy=not locate
        )
        self.params = params
        self.tokenizer = TextTokenizer(locate("tekken.json") if locate else None, params.vocab_size)
        checkpoint = (
            MistralCheckpoint(locate, self.device, params.head_dim)
            if locate
            else DummyCheckpoint(self.device)
        )
        read = WeightReader(checkpoint, "", self.dtype)
        with inference(self.device):
            self.codec = Codec(read.under("audio_tokenizer"), codec, audio)
            self.heads = Heads(read, params, may_end=not self.is_dummy)
            self.load_backend(read, self.heads.frame, MAX_TOKENS)
        checkpoint.finish()

    def open(self, voice: Tensor, language: str, options: SpeechOptions) -> VoxtralStream:
        return VoxtralStream(self, self.tokenizer, voice, language, options)

    def weights(self) -> dict[Phase, object]:
        return {Phase.GENERATION: (self.heads, self.backend.weights), Phase.VOCODER: self.codec}

    def dummy_stream(self) -> VoxtralStream:
        return self.open(self.heads.embed_text([0]), "en", SpeechOptions(seed=0))

    def prompt(self, stream: VoxtralStream, passage: Passage) -> Tensor:
        before, after = map(self.heads.embed_text, self.tokenizer.around_voice(passage.tokens))
        return torch.cat([before, stream.voice, after])

    def step(
        self, streams: list[VoxtralStream], sequences: list[DecoderSequence], x: Tensor
    ) -> list[StepOutput]:
        books = self.params.multimodal.audio.n_acoustic_codebook
        noise = [
            np.random.default_rng([stream.seed, stream.steps]).standard_normal(books, np.float32)
            for stream in streams
        ]
        codes, rows, sums = self.backend.step(sequences, x, torch.from_numpy(np.stack(noise)))
        check_finite(sums)
        return [
            StepOutput(None, is_last=True) if frame[0] == END else StepOutput(frame, row)
            for frame, row in zip(codes.tolist(), rows, strict=True)
        ]

    def decode(
        self, batch: Sequence[tuple[VoxtralStream, int]]
    ) -> tuple[list[Tensor], list[CodecState]]:
        work = [(stream.passages[0], count) for stream, count in batch]
        return self.codec(
            [torch.tensor(passage.next_frames(count)) for passage, count in work],
            [passage.vocoder or CodecState() for passage, _ in work],
        )
