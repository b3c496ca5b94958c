"""ChatTTS's stream and runner. A frame is a hidden state: codes only feed back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from workbench.audio.chunk import Samples
from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.prompt import NO_ID, Prompt, id_rows
from workbench.models.decoder.runner import AnyDecoderRunner, Row
from workbench.models.decoder.sampling import (
    Sampling,
)
from workbench.models.families.chattts.config import ChatTtsConfig, ChatTtsOptions
from workbench.models.families.chattts.footprint import (
    MAX_FRAMES,
    MAX_PASSAGE_LENGTH,
    MAX_REFINED_TOKENS,
    MAX_TOKENS,
    estimate,
)
from workbench.models.families.chattts.heads import Heads
from workbench.models.families.chattts.text import (
    FRAMING_TOKENS,
    SPEAKER_ROW,
    PromptBuilder,
    simplify,
)
from workbench.models.families.chattts.vocoder import (
    LOOKAHEAD_FRAMES,
    SAMPLE_RATE,
    Vocoder,
    VocoderRunner,
    VocoderState,
)
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.transfers import Array
from workbench.text.segments import TextRules

LANGUAGES = ("en", "zh")
_SPEAKING, _REFINING = Sampling(0.3, 20, 0.7, 1.05), Sampling(0.7, 20, 0.7)
_SPARE_TOKENS = 16
_PENALISED_STEPS = 16
_TEXT_END = "[Ebreak]"


@dataclass(frozen=True, slots=True)
class Refinement:
    """A passage's `state` while it is refined. Afterwards `state` holds its latest codes."""

    limit: int  # of tokens
    written: tuple[int, ...] = ()


class ChatTtsStream(AutoregressiveStream[ChatTtsConfig, PromptBuilder]):
    """With refinement, a passage is two sequences: one rewrites it, and one speaks it."""

    max_length, target_length = MAX_PASSAGE_LENGTH, 40
    max_kv_tokens, max_passage_frames = MAX_TOKENS, MAX_FRAMES
    lookahead_frames = LOOKAHEAD_FRAMES

    def __init__(
        self, runner: AnyDecoderRunner, speaker: Tensor, language: str, options: ChatTtsOptions
    ) -> None:
        rules = TextRules(
            language or "en", MAX_PASSAGE_LENGTH // 3, by_word=True, also_reads=LANGUAGES
        )
        super().__init__(runner, rules, options)
        self.speaker, self._level = speaker, options.pace
        self._refines = bool(options.refine)
        self._settings = [s.overridden(options).settings() for s in (_SPEAKING, _REFINING)]

    @property
    def is_refining(self) -> bool:
        return isinstance(self.passages[0].state, Refinement)

    def tokenize(self, passage: Passage) -> None:
        if not passage.is_closed:
            return
        text = simplify(passage.text, self.text_rules.language)
        passage.tokens, passage.state = self.runner.tokenizer.encode(text), ()
        count = len(passage.tokens)
        self.text_tokens += count
        if not count:  # with no text, the model would invent speech
            self.passages.remove(passage)
        elif self._refines:
            limit = count if self.runner.is_dummy else 2 * count + _SPARE_TOKENS
            # Refinement's steps count against the cap on frames until it ends.
            passage.state = Refinement(min(limit, MAX_REFINED_TOKENS, self.cap(passage) - 1))

    def prompt_tokens(self, passage: Passage) -> list[int]:
        if isinstance(passage.state, Refinement):
            return self.runner.tokenizer.for_refinement(passage.tokens)
        return self.runner.tokenizer.for_speech(passage.tokens, self._level)

    def prompt_rows(self, passage: Passage) -> int:
        return len(self.prompt_tokens(passage))

    def prompt(self, passage: Passage) -> Prompt:
        ids = id_rows(1 + self.runner.config.num_vq, self.prompt_tokens(passage))
        if isinstance(passage.state, Refinement):
            return Prompt(ids)
        ids[SPEAKER_ROW] = NO_ID
        return Prompt(ids, self.speaker[None], SPEAKER_ROW)

    def next_ids(self, passage: Passage) -> list[int]:
        if isinstance(passage.state, Refinement):
            return [passage.state.written[-1], *[NO_ID] * self.runner.config.num_vq]
        return [NO_ID, *passage.state[-1]]

    def head_inputs(self, passage: Passage) -> Row:
        is_refining = isinstance(passage.state, Refinement)
        recent = np.full((_PENALISED_STEPS, self.runner.config.num_vq), NO_ID)
        if passage.state and not is_refining:
            recent[: len(passage.state)] = passage.state
        may_end = bool(is_refining or passage.frames) and not self.runner.is_dummy
        return self._settings[is_refining], self.step_key, may_end, is_refining, recent

    def step_output(
        self, passage: Passage, codes: Array, hidden: Array, token: Array
    ) -> StepOutput:
        state, tokenizer = passage.state, self.runner.tokenizer
        if isinstance(state, Refinement):
            if token != tokenizer.controls[_TEXT_END]:
                return StepOutput(None, replace(state, written=(*state.written, int(token))))
            written = tuple(tokenizer.retokenize(state.written))
            return StepOutput(None, replace(state, written=written), is_last=True)
        if self.runner.config.num_audio_tokens - 1 in codes:
            return StepOutput(None, is_last=True)
        # The frame is copied, or it would hold the whole batch's hidden states.
        return StepOutput(hidden.copy(), (*state, codes.tolist())[-_PENALISED_STEPS:])

    def accept(self, output: StepOutput) -> None:
        passage, draft = self.passages[0], output.state
        if not isinstance(draft, Refinement) or not (
            output.is_last or len(draft.written) > draft.limit
        ):
            super().accept(output)
            return
        # An empty or overlong rewrite would lose words, so the original text is then kept.
        if output.is_last and 0 < len(draft.written) <= draft.limit:
            passage.tokens = [*draft.written]
        assert passage.sequence
        self.runner.backend.release(passage.sequence)
        passage.sequence, passage.state, passage.steps = None, (), 0
        self.steps += 1

    @property
    def kv_needed(self) -> int:
        """Reserve the speech's tokens during refinement, so that it never queues a second time."""
        if not (self.passages and self.is_refining):
            return super().kv_needed
        passage = self.passages[0]
        rows = FRAMING_TOKENS + max(len(passage.tokens), passage.state.limit)
        return self.runner.backend.reservation(rows + self.cap(passage))

    def state_bytes(self, passage: Passage) -> int:
        on_host = 4 * self.runner.config.hidden_size * len(passage.frames)
        on_host += passage.vocoder.samples.nbytes if passage.vocoder else 0
        return super().state_bytes(passage) + (on_host if self.runner.placement.is_cpu else 0)


class ChatTtsRunner(AutoregressiveRunner[ChatTtsConfig, PromptBuilder, ChatTtsStream]):
    estimate, stream_type = staticmethod(estimate), ChatTtsStream
    codec: VocoderRunner

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config, self.sample_rate = self.config, SAMPLE_RATE
        path = locate("asset/tokenizer/tokenizer.json") if locate else None
        self.tokenizer = PromptBuilder(path, config.num_text_tokens)
        stems = "Embed", "Decoder", "Vocos", "gpt/model"
        embed, decoder, vocos, llama = (
            open_checkpoint(locate, self.device, f"asset/{s}") for s in stems
        )
        text_end = self.tokenizer.controls[_TEXT_END]
        heads = Heads(WeightReader(embed, "", self.dtype), config, text_end)
        self.vocoder = Vocoder(decoder, vocos, config.hidden_size)
        self.codec = VocoderRunner(self.vocoder, self.graphs, self.placement.sequences)
        llama.skip(["embed_tokens."])  # Llama's own table, which the model never uses
        self.load_backend(WeightReader(llama, "", self.dtype), config.shape(), heads, MAX_TOKENS)
        return [embed, decoder, vocos, llama]

    def dummy_stream(self) -> ChatTtsStream:
        speaker = torch.zeros(self.config.hidden_size, dtype=self.dtype, device=self.device)
        return ChatTtsStream(self, speaker, "en", ChatTtsOptions(top_k=0, seed=0, refine=True))

    def decode(
        self, batch: Sequence[tuple[ChatTtsStream, int]]
    ) -> tuple[list[Samples], list[VocoderState]]:
        return self.codec.decode_passages([(stream.passages[0], n) for stream, n in batch])
