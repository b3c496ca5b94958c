"""One MOSS-TTS model's weights, and its three phases."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner, batch_limits
from workbench.models.contract import Placement, SpeechOptions
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.sampling import draw_noise, to_ranks, to_settings
from workbench.models.families.moss.codec import MAX_CHUNK_FRAMES, Codec, CodecState
from workbench.models.families.moss.config import MossConfig
from workbench.models.families.moss.delay import Codes, DelayState
from workbench.models.families.moss.footprint import max_reference_frames, max_tokens
from workbench.models.families.moss.heads import Heads
from workbench.models.families.moss.prompt import PromptBuilder
from workbench.models.families.moss.released import CODEC_FOLDER, SAMPLE_RATE
from workbench.models.families.moss.stream import MossStream
from workbench.models.loading.checkpoint import open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.qwen_bpe import qwen_encoder
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.scheduler.work import Phase

_EMBEDDED_ROWS = 16  # at a time, since each gathers a row of every codebook's table


class MossRunner(AutoregressiveRunner[MossStream]):
    def __init__(
        self, name: str, configs: MossConfig, locate: Locate | None, placement: Placement
    ) -> None:
        config, frame = configs.model, configs.codec.frame_samples
        shape, limits = config.backbone(), batch_limits(placement, MAX_CHUNK_FRAMES)
        super().__init__(name, placement, shape, SAMPLE_RATE, frame, limits, is_dummy=not locate)
        self.configs = configs
        self.prompts = PromptBuilder(
            config, qwen_encoder(locate, config.language_config.vocab_size)
        )
        main, codec = (
            open_checkpoint(locate, self.device, stem)
            for stem in ("model", f"{CODEC_FOLDER}/model")
        )
        with inference(self.device):
            self.heads = Heads(main, config, self.dtype)
            self.codec = Codec(codec, configs.codec, self.dtype)
            read = WeightReader(main, "language_model.", self.dtype)
            self.load_backend(
                read, self.heads.step, max_tokens(configs, max_reference_frames(configs))
            )
            main.finish()

    def open(self, reference: Codes | None, language: str, options: SpeechOptions) -> MossStream:
        return MossStream(self, self.configs, self.prompts, reference, language, options)

    def weights(self) -> dict[Phase, object]:
        return {Phase.GENERATION: (self.heads, self.backend.weights), Phase.VOCODER: self.codec}

    def dummy_stream(self) -> MossStream:
        return self.open(None, "", SpeechOptions(top_k=0, seed=0))

    def prompt(self, stream: MossStream, passage: Passage) -> Tensor:
        ids = self.prompts.ids(stream.reference(passage), passage.tokens)
        parts = torch.split(torch.tensor(ids, device=self.device), _EMBEDDED_ROWS)
        return torch.cat([*map(self.heads.embed, parts)])

    def step(
        self, streams: list[MossStream], sequences: list[DecoderSequence], x: Tensor
    ) -> list[StepOutput]:
        config = self.configs.model
        delays: list[DelayState] = [
            s.passages[0].state
            or DelayState.start(s.reference(s.passages[0]), config.audio_pad_code)
            for s in streams
        ]
        ids, rows, sums = self.backend.step(sequences, x, *self._head_inputs(streams, delays))
        check_finite(sums)
        results = []
        for before, made, row in zip(delays, ids.cpu().numpy(), rows, strict=True):
            delay = before.after(made[1:], made[0] == config.audio_assistant_delay_slot_token_id)
            results.append(StepOutput(delay.frame, row, delay, delay.is_over))
        return results

    def _head_inputs(
        self, streams: list[MossStream], delays: list[DelayState]
    ) -> tuple[Tensor, ...]:
        """Give the arguments of `Heads.step` that follow the hidden states."""
        count, size = len(streams), self.configs.model.audio_vocab_size
        samplings = [each for s in streams for each in (s.slot_sampling, s.sampling)]
        seen = torch.from_numpy(np.stack([delay.seen[:, :size] for delay in delays]))
        penalties = torch.tensor([stream.sampling.repetition_penalty for stream in streams])
        slots = [[delay.length is None, delay.steps > 0 and not self.is_dummy] for delay in delays]
        noise_rows = 1 + self.configs.model.n_vq
        return (
            to_settings(samplings, size).view(count, 2, -1),
            to_ranks([stream.sampling for stream in streams], size, count),
            torch.where(seen, penalties[:, None, None], 1.0),
            torch.tensor(slots),
            torch.from_numpy(np.stack([delay.speaking for delay in delays])),
            torch.stack([draw_noise([s.seed, s.steps], noise_rows, size) for s in streams]),
        )

    def decode(
        self, batch: Sequence[tuple[MossStream, int]]
    ) -> tuple[list[Tensor], list[CodecState]]:
        chunks = [(stream.passages[0], count) for stream, count in batch]
        return self.codec(
            [torch.tensor(passage.next_frames(count)) for passage, count in chunks],
            [passage.vocoder or self.codec.open() for passage, _ in chunks],
        )
