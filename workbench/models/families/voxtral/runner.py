"""Voxtral's weights, and its three phases."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.contract import Placement, SpeechOptions
from workbench.models.decoder.backend import DecoderSequence, make_backend
from workbench.models.families.voxtral.codec import Codec, CodecState
from workbench.models.families.voxtral.config import END, VoxtralConfig
from workbench.models.families.voxtral.footprint import MAX_TOKENS, limits
from workbench.models.families.voxtral.heads import Heads
from workbench.models.families.voxtral.layout import MistralCheckpoint, backbone_shape
from workbench.models.families.voxtral.stream import VoxtralStream
from workbench.models.families.voxtral.tokenizer import DummyTokenizer, Tekken
from workbench.models.loading.checkpoint import DummyCheckpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.scheduler.work import Phase


class VoxtralRunner(AutoregressiveRunner[VoxtralStream]):
    def __init__(
        self, name: str, params: VoxtralConfig, locate: Locate | None, placement: Placement
    ) -> None:
        """With nowhere to `locate` files, its weights are random."""
        self.params, self.is_dummy = params, locate is None
        self.device = torch.device(placement.device)
        audio, codec = params.multimodal.audio, params.multimodal.codec
        self.tokenizer = (
            Tekken(locate("tekken.json"), params.vocab_size)
            if locate
            else DummyTokenizer(params.vocab_size)
        )
        checkpoint = (
            MistralCheckpoint(locate, self.device, params.head_dim)
            if locate
            else DummyCheckpoint(self.device)
        )
        read = WeightReader(checkpoint, "", getattr(torch, placement.dtype))
        with inference(self.device):
            self.codec = Codec(read.under("audio_tokenizer"), codec, audio)
            self.heads = Heads(read, params, may_end=not self.is_dummy)
            self.backend = make_backend(
                read, backbone_shape(params), self.heads.frame, placement, MAX_TOKENS
            )
        checkpoint.finish()
        super().__init__(
            name, codec.sampling_rate, codec.frame_samples, 1, limits(placement), self.backend.pool
        )

    def weights(self) -> dict[Phase, object]:
        return {Phase.GENERATION: (self.heads, self.backend.weights), Phase.VOCODER: self.codec}

    def dummy_stream(self) -> VoxtralStream:
        return VoxtralStream(self, self.heads.embed_text([0]), "en", SpeechOptions(seed=0))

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
