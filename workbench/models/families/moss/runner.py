"""MOSS-TTS's stream and runner."""

import numpy as np
import torch
from torch import Tensor

from workbench.models.autoregressive.passage import MAX_WORD_CHARS, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.runner import AnyDecoderRunner
from workbench.models.decoder.sampling import Sampling, draw_noise, to_ranks, to_settings
from workbench.models.families.moss.codec import Codec
from workbench.models.families.moss.config import CODEC_FOLDER, LANGUAGES, SAMPLE_RATE, MossConfig
from workbench.models.families.moss.delay import Codes, DelayState
from workbench.models.families.moss.footprint import (
    OWN_REFERENCE_FRAMES,
    estimate,
    max_reference_frames,
    max_tokens,
)
from workbench.models.families.moss.heads import Heads
from workbench.models.families.moss.prompt import PromptBuilder
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.tokenizer import qwen_encoder
from workbench.models.loading.weight_reader import WeightReader
from workbench.text.segments import TextRules

_CODES, _SLOT_TEMPERATURE = Sampling(temperature=1.7, top_k=25, top_p=0.8), 1.5
_EMBEDDED_ROWS = 16  # at a time, since each gathers a row of every codebook's table


class MossStream(AutoregressiveStream[MossConfig, PromptBuilder]):
    """Each passage has its own prompt, with the same reference audio."""

    target_length = 200  # nothing is spoken until a passage is closed

    def __init__(
        self,
        runner: AnyDecoderRunner,
        reference: Codes | None,
        language: str,
        options: SpeechOptions,
    ) -> None:
        rules = TextRules(
            language or "en",
            MAX_WORD_CHARS,
            spells_out=False,
            by_word=True,
            also_reads=tuple(LANGUAGES),
        )
        super().__init__(runner, rules, options)
        self._reference, self._language = reference, LANGUAGES.get(language)
        self._opening: list[list[int]] = []  # the request's first frames
        self._books = self.runner.config.model.n_vq
        self.delay_steps = self._books - 1
        frames = OWN_REFERENCE_FRAMES if reference is None else len(reference)
        self.max_kv_tokens = max_tokens(runner.config, frames)
        self.sampling = _CODES.overridden(options)
        self.slot_sampling = Sampling(_SLOT_TEMPERATURE if self.sampling.temperature else 0)

    def _reference_frames(self, passage: Passage) -> int:
        if self._reference is not None:
            return len(self._reference)
        return min(self.frames - len(passage.frames), OWN_REFERENCE_FRAMES)

    def reference(self, passage: Passage) -> Codes:
        """Give the voice's codes, or else the request's opening, to keep one made-up speaker."""
        if self._reference is not None:
            return self._reference
        frames = self._opening[: self._reference_frames(passage)]
        return np.array(frames, np.int64).reshape(-1, self._books)

    def accept(self, output: StepOutput) -> None:
        if output.frame is not None and len(self._opening) < OWN_REFERENCE_FRAMES:
            self._opening.append(output.frame)
        super().accept(output)

    def tokenize(self, passage: Passage) -> None:
        if passage.is_closed:
            passage.tokens = self.runner.tokenizer.request(passage.text, self._language)
            self.text_tokens += len(self.runner.tokenizer.encode(passage.text))

    def prompt_rows(self, passage: Passage) -> int:
        return self.runner.tokenizer.count_rows(self._reference_frames(passage), passage.tokens)

    def state_bytes(self, passage: Passage) -> int:
        prompt_bytes = passage.sequence.prompt.nbytes if passage.sequence else 0
        return super().state_bytes(passage) + prompt_bytes


class MossRunner(AutoregressiveRunner[MossConfig, PromptBuilder, MossStream]):
    estimate, stream_type = staticmethod(estimate), MossStream

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config, self.sample_rate = self.config.model, SAMPLE_RATE
        encode = qwen_encoder(locate, config.language_config.vocab_size)
        self.tokenizer, main = PromptBuilder(config, encode), open_checkpoint(locate, self.device)
        codec = open_checkpoint(locate, self.device, f"{CODEC_FOLDER}/model")
        self.heads: Heads = Heads(main, config, self.dtype)
        self.vocoder = Codec(codec, self.config.codec, self.dtype)
        read = WeightReader(main, "language_model.", self.dtype)
        longest = max_tokens(self.config, max_reference_frames(self.config))
        self.load_backend(read, config.backbone(), self.heads.step, longest)
        return [codec, main]

    def dummy_stream(self) -> MossStream:
        return MossStream(self, None, "", SpeechOptions(top_k=0, seed=0))

    def prompt(self, stream: MossStream, passage: Passage) -> Tensor:
        ids = self.tokenizer.ids(stream.reference(passage), passage.tokens)
        parts = torch.split(torch.tensor(ids, device=self.device), _EMBEDDED_ROWS)
        return torch.cat([*map(self.heads.embed, parts)])

    def step(self, streams: list[MossStream], x: Tensor) -> list[StepOutput]:
        config = self.config.model
        delays: list[DelayState] = [
            s.passages[0].state
            or DelayState.start(s.reference(s.passages[0]), config.audio_pad_code)
            for s in streams
        ]
        ids, rows = self.forward(streams, x, *self._head_inputs(streams, delays))
        results = []
        for before, made, row in zip(delays, ids.cpu().numpy(), rows, strict=True):
            delay = before.after(made[1:], made[0] == config.audio_assistant_delay_slot_token_id)
            results.append(StepOutput(delay.frame, row, delay, delay.is_over))
        return results

    def _head_inputs(
        self, streams: list[MossStream], delays: list[DelayState]
    ) -> tuple[Tensor, ...]:
        """Give the arguments of `Heads.step` that follow the hidden states."""
        count, size = len(streams), self.config.model.audio_vocab_size
        samplings = [each for s in streams for each in (s.slot_sampling, s.sampling)]
        seen = torch.from_numpy(np.stack([delay.seen[:, :size] for delay in delays]))
        penalties = torch.tensor([stream.sampling.repetition_penalty for stream in streams])
        slots = [[delay.length is None, delay.steps > 0 and not self.is_dummy] for delay in delays]
        noise_rows = 1 + self.config.model.n_vq
        return (
            to_settings(samplings, size).view(count, 2, -1),
            to_ranks([stream.sampling for stream in streams], size, count),
            torch.where(seen, penalties[:, None, None], 1.0),
            torch.tensor(slots),
            torch.from_numpy(np.stack([delay.speaking for delay in delays])),
            torch.stack([draw_noise([s.seed, s.steps], noise_rows, size) for s in streams]),
        )
