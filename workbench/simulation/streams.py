"""Streams that count their frames and tokens as a model's would, and hold no tensors."""

from itertools import cycle

import numpy as np

from workbench.audio.chunk import AudioChunk, Samples
from workbench.models.autoregressive.passage import Passage, StepOutput, text_length
from workbench.models.autoregressive.passage_stream import PassageStream
from workbench.models.contract import Runner, Stream, Usage
from workbench.models.kernels.attention import PAGE
from workbench.models.layers.packing import round_up
from workbench.models.options import SpeechOptions
from workbench.scheduler.work import Phase
from workbench.simulation.description import ModelDescription
from workbench.text.segments import Segment, TextRules

_FILLER = "This is a simulated answer, and no language model wrote it."
_FRAME, _DELAY, _END = StepOutput(()), StepOutput(None), StepOutput(None, is_last=True)
_SILENCE = np.broadcast_to(np.float32(0), 1 << 40)

_AnyRunner = Runner[Stream]


def silence(runner: _AnyRunner, frames: int) -> Samples:
    """It takes no memory, and is read-only."""
    return _SILENCE[: round(frames * runner.spec.frame_s * runner.sample_rate)]


class SegmentCounter(Stream):
    """For a model that knows a segment's length once it has conditioned it."""

    def __init__(
        self, runner: _AnyRunner, model: ModelDescription, rules: TextRules, options: SpeechOptions
    ) -> None:
        self.runner, self.text_rules, self._generated_share = runner, rules, model.generated_share
        self._char_frames = 1 / (model.chars_per_s * runner.spec.frame_s * (options.speed or 1))
        self._fixed_chars = model.segment_s * model.chars_per_s
        self._limits = runner.footprint.limits[Phase.GENERATION]
        self._frames = self._generated = self._vocoded = 0

    def add(self, segment: Segment) -> None:
        self._frames = max(1, round((self._fixed_chars + len(segment.text)) * self._char_frames))

    def generate(self, frames: int) -> None:
        limits, self._generated = self._limits, self._generated + frames
        if not limits.is_divisible or self._generated + limits.context_units >= self._frames:
            self._generated = self._frames

    def vocode(self, frames: int) -> AudioChunk:
        self._vocoded += frames
        if self._vocoded == self._frames:
            self.close()
        return AudioChunk(silence(self.runner, frames), self.runner.sample_rate)

    @property
    def to_generate(self) -> int:
        left = self._frames - self._generated
        return left and max(1, round(left * self._generated_share))

    @property
    def to_vocode(self) -> int:
        return self._generated - self._vocoded

    @property
    def held_bytes(self) -> int:
        return self._frames * self.runner.footprint.frame_bytes

    def close(self) -> None:
        self._frames = self._generated = self._vocoded = 0


class PassageCounter(PassageStream):
    """For an autoregressive model. `voice` is whatever tells its prompt from other voices'."""

    def __init__(
        self,
        runner: _AnyRunner,
        model: ModelDescription,
        rules: TextRules,
        options: SpeechOptions,
        voice: str | None,
    ) -> None:
        assert model.prompt
        assert model.passages
        self._prompt, self._rules, self.voice = model.prompt, model.passages, voice
        super().__init__(runner, rules, options, self._rules.is_dummy)
        self.max_length, self.target_length = self._rules.max_length, self._rules.target_length
        self.max_kv_tokens, self.delay_steps = self._rules.max_kv_tokens, self._rules.delay_steps
        self.max_passage_frames = self._rules.max_passage_frames
        self.lookahead_frames = self._rules.lookahead_frames
        self._char_frames = 1 / (model.chars_per_s * runner.spec.frame_s * (options.speed or 1))
        self._lead_tokens = self._rules.lead_tokens  # None while its text goes in its prompts

    def expect_whole_text(self) -> None:
        if self._rules.prompts_whole_text:
            self._lead_tokens = None

    def tokenize(self, passage: Passage) -> None:
        if passage.is_closed or self._lead_tokens is not None:
            passage.tokens = [0] * self._prompt.text_tokens(text_length(passage.text))
            self.text_tokens += len(passage.tokens) if passage.is_closed else 0

    def prompt_rows(self, passage: Passage) -> int:
        return self._prompt.fixed_tokens + (len(passage.tokens) if self._lead_tokens is None else 0)

    def can_start(self, passage: Passage) -> bool:
        lead = self._lead_tokens
        return passage.is_closed or (lead is not None and len(passage.tokens) > lead)

    def steps_with_text(self, passage: Passage) -> int:
        return len(passage.tokens) - (self._lead_tokens or 0)

    def generate(self, frames: int) -> None:
        passage = self.passages[0]
        if passage.steps < self.delay_steps:
            self.accept(_DELAY)
        elif self.is_dummy or not passage.is_closed:
            self.accept(_FRAME)
        else:
            wanted = min(passage.closed_length * self._char_frames, self.max_passage_frames - 2)
            self.accept(_FRAME if len(passage.frames) < wanted else _END)

    def vocode(self, frames: int) -> AudioChunk:
        return self.accept_audio(frames, silence(self.runner, frames), None)


class AnswerCounter(Stream):
    """For a language model. It writes `max_tokens` words of filler."""

    def __init__(self, runner: _AnyRunner, prompt_tokens: int, max_tokens: int) -> None:
        self.runner, self._prompt_tokens, self._max_tokens = runner, prompt_tokens, max_tokens
        self._words, self._length, self._is_done = cycle(_FILLER.split()), 0, False
        self.pieces: list[str] = []
        self.tokens: list[int] = []

    def prefill(self, tokens: int) -> None:
        self._length += tokens

    def generate(self, frames: int) -> None:
        self._length += 1
        self.pieces.append(f" {next(self._words)}" if self.pieces else next(self._words))
        self.tokens.append(0)
        if len(self.tokens) == self._max_tokens:
            self.is_cut_short = True
            self.close()

    @property
    def to_prefill(self) -> int:
        return 0 if self._is_done else max(0, self._prompt_tokens - 1 - self._length)

    @property
    def to_generate(self) -> int:
        return 0 if self._is_done or self.to_prefill else self._max_tokens - len(self.tokens)

    @property
    def to_vocode(self) -> int:
        return 0

    @property
    def kv_tokens(self) -> int:
        return self._length

    @property
    def kv_needed(self) -> int:
        return 0 if self._is_done else self.kv_most

    @property
    def kv_most(self) -> int:
        return round_up(self._prompt_tokens + self._max_tokens, PAGE)

    @property
    def held_bytes(self) -> int:
        return self._length * self.runner.spec.token_bytes

    @property
    def usage(self) -> Usage:
        return Usage(self._prompt_tokens, len(self.tokens))

    def close(self) -> None:
        self._length, self._is_done = 0, True
